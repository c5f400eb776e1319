//! When a process ran, and so which of its rows have impossible times.
//!
//! A profiler writes 0 for a timestamp that it did not get, and a driver may give one on another
//! clock. A single such row would make the run last for days.

use super::source::{Entities, Event, Link, follow};
use crate::rocpd::Error;
use crate::rocpd::v3::reader::TableSet;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const SECOND_NS: u64 = 1_000_000_000;
const HOUR_NS: u64 = 3600 * SECOND_NS;
const YEAR_NS: u64 = 365 * 24 * HOUR_NS;
const MOST_SAMPLES: usize = 1024;

/// When a process ran.
#[derive(Clone)]
pub struct Lifetime {
    /// The times that its rows can have.
    possible: RangeInclusive<u64>,
    pub start: u64,
    pub end: u64,
    /// From its first row to its last.
    pub traced_ns: Option<u64>,
}

impl Lifetime {
    pub const UNKNOWN: Self = Self { possible: 0..=u64::MAX, start: 0, end: 0, traced_ns: None };

    pub fn admits(&self, start: u64, end: u64) -> bool {
        self.possible.contains(&start) && self.possible.contains(&end)
    }
}

/// The times in each process's rows.
#[derive(Default)]
pub struct Survey(BTreeMap<Link, Times>);

impl Survey {
    pub fn add(&mut self, event: &Event) {
        self.0.entry(event.process).or_default().add(event.start, event.end);
    }
}

/// The lifetime of each process that is listed or has a row. If some rows have impossible times,
/// `tables` is read again without them.
pub fn of_processes(
    Survey(mut times): Survey,
    tables: &TableSet,
    entities: &Entities,
) -> Result<BTreeMap<Link, Lifetime>, Error> {
    for &id in entities.processes.keys() {
        times.entry(Some(id)).or_default();
    }
    let possible = |(&link, times): (&Link, &Times)| {
        let process = follow(&entities.processes, link);
        let (start, end) = process.map_or((None, None), |it| (it.start, it.end));
        // A cut starts later than the launches of its first kernels.
        let uncut = process.and_then(|it| Some(it.provenance.as_ref()?.clock?.start_ns));
        let possible = match uncut.zip(end) {
            Some((start, end)) => around(start, end.max(start.saturating_add(SECOND_NS))),
            None => times.possible(start, end),
        };
        (link, Lifetime { possible, ..Lifetime::UNKNOWN })
    };
    let mut lifetimes: BTreeMap<_, _> = times.iter().map(possible).collect();
    let is_sound = |(times, lifetime): (&Times, &Lifetime)| {
        times.extent.is_none_or(|(first, last)| lifetime.admits(first, last))
    };
    if !times.values().zip(lifetimes.values()).all(is_sound) {
        times.values_mut().for_each(|times| *times = Times::default());
        tables.times(|process, start, end| {
            if lifetimes.get(&process).is_some_and(|it| it.admits(start, end)) {
                times.entry(process).or_default().add(start, end);
            }
        })?;
    }
    for ((&link, lifetime), times) in lifetimes.iter_mut().zip(times.values()) {
        let stated = follow(&entities.processes, link).map_or([None; 2], |it| [it.start, it.end]);
        let [start, end] = stated.map(|at| at.filter(|at| lifetime.possible.contains(at)));
        let (first, last) = times.extent.unzip();
        lifetime.start = start.into_iter().chain(first).min().or(end).unwrap_or(0);
        lifetime.end = end.max(last).unwrap_or(0).max(lifetime.start);
        lifetime.traced_ns = times.extent.map(|(first, last)| last - first);
    }
    Ok(lifetimes)
}

/// A process's life, and as much again on either side: a device's clock may be a little off, and
/// work may outlast the process. It never reaches back to 0, which is no time at all.
fn around(start: u64, end: u64) -> RangeInclusive<u64> {
    let length = end - start;
    start.saturating_sub(length).max(start.div_ceil(2))..=end.saturating_add(length)
}

/// The times in a process's rows.
#[derive(Default)]
struct Times {
    /// The first and the last.
    extent: Option<(u64, u64)>,
    /// An even sample of those that are not 0: one in every `2^thinnings`.
    sample: Vec<u64>,
    thinnings: u32,
    count: u64,
}

impl Times {
    fn add(&mut self, start: u64, end: u64) {
        let (first, last) = self.extent.unwrap_or((u64::MAX, 0));
        self.extent = Some((first.min(start).min(end), last.max(start).max(end)));
        if start == 0 {
            return;
        }
        if self.count.trailing_zeros() >= self.thinnings {
            self.sample.push(start);
        }
        self.count += 1;
        if self.sample.len() == MOST_SAMPLES {
            self.sample = self.sample.iter().copied().step_by(2).collect();
            self.thinnings += 1;
        }
    }

    /// The times that are possible, going by the rows alone. A program may well be quiet for
    /// long, so this rules out only what is far off.
    fn near_most(&self) -> RangeInclusive<u64> {
        let mut sorted = self.sample.clone();
        sorted.sort_unstable();
        let Some(&median) = sorted.get(sorted.len().saturating_sub(1) / 2) else {
            return 0..=u64::MAX;
        };
        // Then the clock counts from the machine's boot, and a time near its 0 is not the run's.
        let spread = median - sorted[sorted.len() / 4];
        let is_far_from_zero = median > HOUR_NS.max(spread.saturating_mul(100));
        let earliest = if is_far_from_zero { median / 2 } else { 0 };
        earliest.max(median.saturating_sub(YEAR_NS))..=median.saturating_add(YEAR_NS)
    }

    /// The times that a row can have, given the process's `start` and `end` if they are stated.
    fn possible(&self, start: Option<u64>, end: Option<u64>) -> RangeInclusive<u64> {
        let near = self.near_most();
        let Some(start) = start.filter(|start| *start > 0 || near.contains(start)) else {
            return near;
        };
        let end = end.filter(|end| *end > start && end - start < YEAR_NS);
        let stated = around(start, end.unwrap_or(start.saturating_add(YEAR_NS)));
        // With no row inside it, it is the process's own times that are wrong.
        let is_borne_out =
            self.sample.is_empty() || self.sample.iter().any(|at| stated.contains(at));
        if is_borne_out { stated } else { near }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOT: u64 = 35 * HOUR_NS;

    fn a_second_of_rows(from: u64) -> Times {
        let mut times = Times::default();
        (0..5000).map(|row| from + row * 200_000).for_each(|at| times.add(at, at + 100));
        [0, 7, 1 << 62].into_iter().for_each(|at| times.add(at, at));
        times
    }

    #[test]
    fn wild_times_are_ruled_out_whatever_the_process_states() {
        let starts = [None, Some(0), Some(BOOT), Some(1 << 61)];
        let ends = [None, Some(0), Some(BOOT + SECOND_NS), Some(1 << 62)];
        for (start, end) in starts.into_iter().flat_map(|start| ends.map(|end| (start, end))) {
            let possible = a_second_of_rows(BOOT).possible(start, end);
            let kept = [0, 7, BOOT, BOOT + SECOND_NS, 1 << 62].map(|at| possible.contains(&at));
            assert_eq!(kept, [false, false, true, true, false], "{start:?} {end:?}");
        }
    }

    #[test]
    fn a_run_may_start_at_zero_and_be_quiet_for_long() {
        for start in [None, Some(0)] {
            let possible = a_second_of_rows(600 * SECOND_NS).possible(start, None);
            assert!(possible.contains(&0) && possible.contains(&(100 * HOUR_NS)));
        }
    }
}
