//! Launches that wait, by correlation id, for their device records.
//!
//! CUPTI never says that a call has had its last record, and a failed or captured launch has
//! none, so what is not claimed has to age out.

use std::mem;

use super::calls::Yields;
use crate::process::system_heap::{self, Map};

/// How many newer calls without a record a launch outlives, at least.
const UNCLAIMED: usize = 57_000;
/// How many newer graphs and copies may come between two records of one call.
const CLAIMED: usize = 14_000;

/// Whose a device record is.
#[derive(Debug, PartialEq)]
pub(super) enum Owner<L> {
    Launch(L),
    /// rocinstr's own work, such as the copies of a capture.
    Profiler,
    Unknown,
}

pub(super) struct Pending<L> {
    unclaimed: Recent<(L, Yields), UNCLAIMED>,
    claimed: Recent<L, CLAIMED>,
    quiet: Recent<(), CLAIMED>,
}

impl<L: Copy> Pending<L> {
    pub(super) fn new() -> Self {
        Self { unclaimed: Recent::new(), claimed: Recent::new(), quiet: Recent::new() }
    }

    pub(super) fn park(&mut self, id: u32, launch: L, yields: Yields) {
        self.unclaimed.insert(id, (launch, yields));
    }

    /// Notes that rocinstr gave the device work under this id, which it may share with a kernel
    /// launch of the program's.
    pub(super) fn park_quiet(&mut self, id: u32) {
        self.quiet.insert(id, ());
    }

    /// The owner of a record.
    pub(super) fn claim(&mut self, id: u32, is_programs_kernel: bool) -> Owner<L> {
        let is_shared = self.quiet.get(id).is_some();
        if is_shared && !is_programs_kernel {
            return Owner::Profiler;
        }
        let launch = match self.unclaimed.remove(id) {
            Some((launch, Yields::Kernel)) => {
                // A first launch also loads its module, which may copy or fill memory.
                if !is_programs_kernel {
                    self.park(id, launch, Yields::Kernel);
                }
                return Owner::Launch(launch);
            }
            Some((launch, Yields::Several)) => Some(launch),
            None => self.claimed.get(id),
        };
        match launch {
            Some(launch) => {
                self.claimed.insert(id, launch);
                Owner::Launch(launch)
            }
            None if is_shared => Owner::Profiler,
            None => Owner::Unknown,
        }
    }
}

/// A map that keeps at least its last `N` entries, and at most twice as many.
struct Recent<V, const N: usize> {
    young: Map<u32, V>,
    old: Map<u32, V>,
}

impl<V: Copy, const N: usize> Recent<V, N> {
    fn new() -> Self {
        Self { young: system_heap::map(), old: system_heap::map() }
    }

    fn insert(&mut self, id: u32, value: V) {
        if self.young.len() == N {
            mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(id, value);
    }

    fn get(&self, id: u32) -> Option<V> {
        self.young.get(&id).or_else(|| self.old.get(&id)).copied()
    }

    fn remove(&mut self, id: u32) -> Option<V> {
        self.young.remove(&id).or_else(|| self.old.remove(&id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_kernel_outlives_any_number_of_quick_ones() {
        let mut pending = Pending::new();
        pending.park(0, 0, Yields::Kernel);
        for id in 1..3 * UNCLAIMED as u32 {
            pending.park(id, id, Yields::Kernel);
            assert_eq!(pending.claim(id, true), Owner::Launch(id));
        }
        assert_eq!(pending.claim(0, true), Owner::Launch(0));
    }

    #[test]
    fn other_records_of_a_launch_leave_it_for_its_kernel() {
        let mut pending = Pending::new();
        pending.park(1, 'a', Yields::Kernel);
        assert_eq!(pending.claim(1, false), Owner::Launch('a'));
        assert_eq!(pending.claim(1, true), Owner::Launch('a'));
    }

    #[test]
    fn a_graph_stays_while_its_records_come() {
        let mut pending = Pending::new();
        pending.park(0, 0, Yields::Several);
        for id in 1..3 * CLAIMED as u32 {
            pending.park(id, id, Yields::Several);
            assert_eq!(pending.claim(id, false), Owner::Launch(id));
            assert_eq!(pending.claim(0, true), Owner::Launch(0));
        }
    }

    #[test]
    fn launches_without_a_record_age_out() {
        let mut pending = Pending::new();
        let count = 3 * UNCLAIMED as u32;
        (0..count).for_each(|id| pending.park(id, id, Yields::Kernel));
        assert_eq!(pending.claim(0, true), Owner::Unknown);
        let oldest_kept = count - UNCLAIMED as u32;
        assert_eq!(pending.claim(oldest_kept, true), Owner::Launch(oldest_kept));
    }

    #[test]
    fn own_work_is_told_from_the_launch_it_surrounds() {
        let mut pending = Pending::new();
        pending.park(1, 'a', Yields::Kernel);
        pending.park_quiet(1);
        pending.park_quiet(2);
        assert_eq!(pending.claim(1, false), Owner::Profiler);
        assert_eq!(pending.claim(1, true), Owner::Launch('a'));
        assert_eq!(pending.claim(1, false), Owner::Profiler);
        assert_eq!(pending.claim(2, true), Owner::Profiler);
    }
}
