//! Launches that wait, by correlation id, for their device records.
//!
//! CUPTI never says that a call has had its last record. But it puts them in a buffer before the
//! call returns, so none can come once every buffer given out by then is back.

use std::mem;

use rocinstr_core::clock::Ticks;

use super::calls::Yields;
use crate::process::system_heap::{self, Map};

/// How many newer calls of rocinstr's own may come between two records of one.
const QUIET: usize = 14_000;
/// With more launches than this waiting, the older half is given up.
const MOST_WAITING: usize = 1 << 19;

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Launched,
    /// It may have no record: it failed, or it is a graph that may have no work.
    MayBeEmpty,
    /// It will have none: it was captured into a graph, or counters record it.
    Diverted,
}

/// Whose a device record is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Owner<L> {
    Launch(L),
    /// rocinstr's own work, such as the copies of a capture.
    Profiler,
    Unknown,
}

struct Waiting<L, F> {
    launch: L,
    yields: Yields,
    /// Its entry in the ledger, until its records stand for it.
    flight: Option<F>,
    /// The turn in which it began.
    turn: u64,
    returned: Option<Returned>,
    has_records: bool,
    /// How many of its records are in a buffer that CUPTI holds back.
    held: u32,
}

#[derive(Clone, Copy)]
struct Returned {
    outcome: Outcome,
    turn: u64,
    /// When we learnt of it.
    at: Ticks,
}

/// A *turn* numbers the calls' starts and ends, and the buffers, in the order that they came.
pub(super) struct Pending<L, F> {
    waiting: Map<u32, Waiting<L, F>>,
    /// The ids of rocinstr's own calls: the latest, and those before.
    quiet: [Map<u32, ()>; 2],
}

impl<L: Copy, F> Pending<L, F> {
    pub const fn new() -> Self {
        Self { waiting: system_heap::map(), quiet: [system_heap::map(), system_heap::map()] }
    }

    pub fn park(&mut self, id: u32, turn: u64, launch: L, yields: Yields, flight: Option<F>) {
        let (returned, has_records) = (None, false);
        self.waiting
            .insert(id, Waiting { launch, yields, flight, turn, returned, has_records, held: 0 });
    }

    /// Notes that rocinstr gave the device work under this id, which it may share with a kernel
    /// launch of the program's.
    pub fn park_quiet(&mut self, id: u32) {
        let [young, old] = &mut self.quiet;
        if young.len() == QUIET {
            mem::swap(young, old);
            young.clear();
        }
        young.insert(id, ());
    }

    /// Gives the call's flight, if that is over.
    pub fn note_return(&mut self, id: u32, outcome: Outcome, turn: u64, at: Ticks) -> Option<F> {
        let waiting = self.waiting.get_mut(&id)?;
        waiting.returned = Some(Returned { outcome, turn, at });
        waiting.flight.take_if(|_| outcome == Outcome::Diverted)
    }

    /// For when no call's return will be heard any more.
    pub fn assume_returned(&mut self, turn: u64, at: Ticks) {
        let returned = Returned { outcome: Outcome::Launched, turn, at };
        self.waiting.values_mut().for_each(|it| _ = it.returned.get_or_insert(returned));
    }

    fn is_quiet(&self, id: u32) -> bool {
        self.quiet.iter().any(|ids| ids.contains_key(&id))
    }

    pub fn knows(&self, id: u32) -> bool {
        self.waiting.contains_key(&id) || self.is_quiet(id)
    }

    /// A launch whose call has not returned.
    pub fn in_call(&self, id: u32) -> Option<L> {
        self.waiting.get(&id).filter(|it| it.returned.is_none()).map(|it| it.launch)
    }

    pub fn launches(&self) -> impl Iterator<Item = (L, Yields)> {
        self.waiting.values().map(|it| (it.launch, it.yields))
    }

    /// The owner of a finished record, and the flight that it ends. A graph's lasts until all of
    /// its records have come.
    pub fn claim(&mut self, id: u32, is_programs_kernel: bool) -> (Owner<L>, Option<F>) {
        let (owner, waiting) = self.find(id, is_programs_kernel);
        let Some(waiting) = waiting else { return (owner, None) };
        let flight = match waiting.yields {
            Yields::Kernel => self.waiting.remove(&id).and_then(|it| it.flight),
            Yields::Transfers => waiting.flight.take(),
            Yields::Graph => None,
        };
        (owner, flight)
    }

    /// The owner of an unfinished record, which is kept until [`Self::release`]; and the flight
    /// that the record's own takes the place of.
    pub fn hold(&mut self, id: u32, is_programs_kernel: bool) -> (Owner<L>, Option<F>) {
        let (owner, waiting) = self.find(id, is_programs_kernel);
        let flight = waiting.and_then(|waiting| waiting.flight.take());
        self.waiting.entry(id).and_modify(|waiting| waiting.held += 1);
        (owner, flight)
    }

    pub fn release(&mut self, id: u32) {
        self.waiting.entry(id).and_modify(|it| it.held = it.held.saturating_sub(1));
    }

    /// Also gives the launch's entry, if the record is of the work that it asked for.
    fn find(
        &mut self,
        id: u32,
        is_programs_kernel: bool,
    ) -> (Owner<L>, Option<&mut Waiting<L, F>>) {
        let is_shared = self.is_quiet(id);
        match self.waiting.get_mut(&id).filter(|_| is_programs_kernel || !is_shared) {
            // A first launch also loads its module, which may copy or fill memory.
            Some(it) if it.yields == Yields::Kernel && !is_programs_kernel => {
                (Owner::Launch(it.launch), None)
            }
            Some(waiting) => {
                waiting.has_records = true;
                (Owner::Launch(waiting.launch), Some(waiting))
            }
            None if is_shared => (Owner::Profiler, None),
            None => (Owner::Unknown, None),
        }
    }

    /// Forgets the calls that returned before `turn`, and says how many lack a record that they
    /// should have. One with no record stays unless it also returned before `patience`.
    pub fn sweep(&mut self, turn: u64, patience: Ticks, mut land: impl FnMut(F)) -> u64 {
        let overflow = (self.waiting.len() > MOST_WAITING).then(|| {
            let sum: u128 = self.waiting.values().map(|it| u128::from(it.turn)).sum();
            (sum / self.waiting.len() as u128) as u64
        });
        let is_over = |it: &Waiting<L, F>| {
            let is_due = |end: Returned| {
                // The records of a graph's conditional nodes come only when those have run.
                let is_awaited = end.outcome == Outcome::Launched || it.yields == Yields::Graph;
                end.turn < turn && (it.has_records || !is_awaited || end.at < patience)
            };
            it.held == 0 && it.returned.is_some_and(is_due) || Some(it.turn) < overflow
        };
        let (mut missing, mut missing_transfers) = (0, 0);
        for (_, over) in self.waiting.extract_if(|_, it| is_over(it)) {
            let outcome = over.returned.map_or(Outcome::Launched, |it| it.outcome);
            let is_missing = u64::from(!over.has_records && outcome == Outcome::Launched);
            *(if over.yields == Yields::Transfers {
                &mut missing_transfers
            } else {
                &mut missing
            }) += is_missing;
            over.flight.map(&mut land);
        }
        // An empty copy has no record, so copies are missed only beside kernels.
        if missing > 0 { missing + missing_transfers } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LATE: Ticks = Ticks(100);

    /// Each call's id is its launch and its flight, and it returns in the turn of that number.
    fn with(calls: &[(Yields, Option<Outcome>)]) -> Pending<u32, u32> {
        let mut pending = Pending::new();
        for (id, &(yields, outcome)) in (0..).zip(calls) {
            pending.park(id, id.into(), id, yields, Some(id));
            outcome.map(|outcome| pending.note_return(id, outcome, id.into(), Ticks(1)));
        }
        pending
    }

    fn sweep(pending: &mut Pending<u32, u32>, turn: u64, patience: Ticks) -> (u64, Vec<u32>) {
        let mut landed = Vec::new();
        let missing = pending.sweep(turn, patience, |flight| landed.push(flight));
        landed.sort_unstable();
        (missing, landed)
    }

    const KERNEL: (Yields, Option<Outcome>) = (Yields::Kernel, Some(Outcome::Launched));
    const COPY: (Yields, Option<Outcome>) = (Yields::Transfers, Some(Outcome::Launched));

    #[test]
    fn other_records_of_a_launch_leave_it_for_its_kernel() {
        let mut pending = with(&[KERNEL]);
        assert_eq!(pending.claim(0, false), (Owner::Launch(0), None));
        assert_eq!(pending.claim(0, true), (Owner::Launch(0), Some(0)));
        assert_eq!(pending.claim(0, true), (Owner::Unknown, None));
    }

    #[test]
    fn a_graph_is_in_flight_until_its_buffers_are_back() {
        let mut pending = with(&[(Yields::Graph, Some(Outcome::Launched))]);
        for _ in 0..3 {
            assert_eq!(pending.claim(0, true), (Owner::Launch(0), None));
            assert_eq!(sweep(&mut pending, 0, LATE), (0, vec![]));
        }
        assert_eq!(sweep(&mut pending, 1, Ticks(0)), (0, vec![0]));
    }

    #[test]
    fn only_calls_that_should_have_had_a_record_are_missed() {
        let (failed, captured) = (Some(Outcome::MayBeEmpty), Some(Outcome::Diverted));
        let kernel = Yields::Kernel;
        let mut pending = with(&[
            COPY,
            KERNEL,
            COPY,
            (kernel, failed),
            (kernel, captured),
            (kernel, None),
            KERNEL,
        ]);
        assert_eq!(sweep(&mut pending, 6, Ticks(0)), (0, vec![3]));
        assert_eq!(sweep(&mut pending, 1, LATE), (0, vec![0]));
        assert_eq!(sweep(&mut pending, 6, LATE), (2, vec![1, 2]));
        assert_eq!(pending.launches().count(), 2);
    }

    #[test]
    fn a_held_launch_outlives_any_sweep() {
        let mut pending = with(&[KERNEL]);
        assert_eq!(pending.hold(0, true), (Owner::Launch(0), Some(0)));
        assert_eq!(sweep(&mut pending, u64::MAX, LATE), (0, vec![]));
        pending.release(0);
        assert_eq!(pending.claim(0, true), (Owner::Launch(0), None));
    }

    #[test]
    fn past_the_limit_the_older_half_is_missed() {
        let mut pending = with(&vec![KERNEL; MOST_WAITING + 1]);
        assert_eq!(sweep(&mut pending, 0, LATE).0, MOST_WAITING as u64 / 2);
    }

    #[test]
    fn own_work_is_told_from_the_launch_it_surrounds() {
        let mut pending = with(&[KERNEL]);
        pending.park_quiet(0);
        pending.park_quiet(2);
        assert_eq!(pending.claim(0, false).0, Owner::Profiler);
        assert_eq!(pending.claim(0, true).0, Owner::Launch(0));
        assert_eq!(pending.claim(0, false).0, Owner::Profiler);
        assert_eq!(pending.claim(2, true).0, Owner::Profiler);
    }
}
