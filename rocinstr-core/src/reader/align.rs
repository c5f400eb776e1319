//! Putting the journals of a run on one clock.
//!
//! Processes under one kernel share its raw clock exactly, so a host is placed as a whole: by
//! the best measurement that any of its processes made over MPI, or else by its wall clock.

use std::collections::HashMap;

use super::{JournalEntry, Nanos};
use crate::format::{ClockLine, ClockMatch, ProcessInfo};

/// How a process's clock was matched with the run's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Alignment {
    /// How far its wall clock was ahead of the run's as it started. This has been taken out.
    pub offset_ns: i64,
    /// The nanoseconds that its clock gains in each of the run's, if that was measured. This has
    /// been taken out too.
    pub drift: Option<f64>,
    /// The most that the measurement can be off; `None` if the wall clock was trusted instead.
    pub error_ns: Option<u64>,
}

/// A fork, seen from the process that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offspring {
    /// The thread that forked.
    pub tid: u32,
    /// When; 0 if that was before any process recorded.
    pub at: Nanos,
    /// The child's place in [`Run::journals`](super::Run::journals).
    pub child: usize,
}

#[derive(Clone, Copy)]
struct Placed {
    line: ClockLine,
    /// The measurements behind it: none, one at the start, or one at each end.
    matches: usize,
}

impl Placed {
    fn of(journal: &JournalEntry) -> Self {
        let (info, matches) = (&journal.info, &journal.clock_matches[..]);
        let wall =
            ClockMatch { raw_ns: info.start_raw_ns, job_ns: info.start_unix_ns, error_ns: 0 };
        let [first, last] = [matches.first(), matches.last()].map(|end| *end.unwrap_or(&wall));
        Self { line: ClockLine::through(first, last), matches: matches.len().min(2) }
    }

    fn allows(&self, other: &ClockMatch) -> bool {
        let slack = other.error_ns.saturating_add(self.line.anchor.error_ns);
        self.line.miss(*other).unsigned_abs() <= slack
    }
}

/// What processes with one raw clock have in common.
fn kernel(info: &ProcessInfo) -> Option<(&str, &str)> {
    (!info.boot_id.is_empty()).then_some((&info.host, &info.boot_id))
}

/// Sets each journal's start and alignment, and returns the earliest start, counted from 1970.
pub fn align(journals: &mut [JournalEntry]) -> u64 {
    let merit = |journal: &JournalEntry| {
        let Placed { line, matches } = Placed::of(journal);
        (std::cmp::Reverse(matches), line.anchor.error_ns, journal.info.start_unix_ns)
    };
    journals.sort_by_cached_key(merit);
    let mut best = HashMap::new();
    let placed = journals.iter().map(|journal| {
        let own = Placed::of(journal);
        let shared = kernel(&journal.info).map(|kernel| *best.entry(kernel).or_insert(own));
        // A measurement that contradicts the shared clock shows that it was not shared after all.
        shared.filter(|it| journal.clock_matches.iter().all(|own| it.allows(own))).unwrap_or(own)
    });
    let placed: Vec<Placed> = placed.collect();
    let start = |journal: &JournalEntry, placed: &Placed| placed.line.at(journal.info.start_raw_ns);
    let earliest = journals.iter().zip(&placed).map(|(j, p)| start(j, p)).min().unwrap_or(0);
    for (journal, placed) in journals.iter_mut().zip(&placed) {
        let start = start(journal, placed);
        journal.start = Nanos(start - earliest);
        journal.alignment = Alignment {
            offset_ns: journal.info.start_unix_ns.wrapping_sub(start) as i64,
            drift: (placed.matches == 2).then(|| 1.0 / (1.0 + placed.line.drift) - 1.0),
            error_ns: (placed.matches > 0).then_some(placed.line.anchor.error_ns),
        };
    }
    earliest
}

/// Tells each journal of the children that it forked. The journals must be in their final order.
pub fn link_forks(journals: &mut [JournalEntry]) {
    let mut by_pid: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, JournalEntry { info, .. }) in journals.iter().enumerate() {
        by_pid.entry((&info.host, &info.boot_id, info.pid)).or_default().push(index);
    }
    let links = journals.iter().enumerate().filter_map(|(child, journal)| {
        let fork = journal.info.fork?;
        // One id has several journals after an `exec`, or when the kernel has reused it.
        let namesakes = by_pid.get(&(&journal.info.host, &journal.info.boot_id, fork.pid))?;
        let parent = namesakes.iter().min_by_key(|index| {
            let start = journals[**index].info.start_raw_ns;
            (start > fork.raw_ns, start.abs_diff(fork.raw_ns))
        })?;
        let before = journal.info.start_raw_ns.saturating_sub(fork.raw_ns);
        let at = Nanos(journal.start.0.saturating_sub(before));
        Some((*parent, Offspring { tid: fork.tid, at, child }))
    });
    for (parent, offspring) in links.collect::<Vec<_>>() {
        journals[parent].offspring.push(offspring);
        journals[offspring.child].forked_at = Some(offspring.at);
    }
}
