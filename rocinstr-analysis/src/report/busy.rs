//! When a device was busy: the union of its work over all queues, in bounded space.

use std::cmp::Reverse;
use std::ops::Range;

/// This many gaps are kept. Past that the shortest are closed, and only their sum is remembered.
const MOST_GAPS: usize = 1 << 17;

/// A stretch of work with no gap that is worth keeping.
#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    /// The time in gaps that were closed.
    idle: u64,
}

impl Stretch {
    /// Takes in a stretch that starts no earlier.
    fn absorb(&mut self, next: Self) {
        let overlap = self.end.min(next.end).saturating_sub(next.start) as f64;
        // Where closed gaps lie is forgotten, so they are taken to be spread evenly.
        let [ours, theirs] =
            [*self, next].map(|it| it.idle as f64 / (it.end - it.start).max(1) as f64);
        let filled = (overlap * (ours + theirs - ours * theirs)).round() as u64;
        self.idle =
            (self.idle + next.idle + next.start.saturating_sub(self.end)).saturating_sub(filled);
        self.end = self.end.max(next.end);
    }
}

/// A time when the device had nothing to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gap {
    pub start: u64,
    pub end: u64,
}

#[derive(Default)]
pub struct Busy {
    stretches: Vec<Stretch>,
}

/// A device's time, from the start of its first work to the end of its last.
pub struct Usage {
    pub busy_ns: u64,
    pub idle_ns: u64,
    pub extent: Range<u64>,
    /// Longest first.
    pub longest: Vec<Gap>,
}

impl Usage {
    pub const LONGEST_GAPS: usize = 10;
}

impl Busy {
    /// Adds work, in any order.
    pub fn add(&mut self, start: u64, end: u64) {
        self.stretches.push(Stretch { start, end, idle: 0 });
        if self.stretches.len() >= 2 * MOST_GAPS {
            self.merge();
            self.close_short_gaps();
        }
    }

    fn merge(&mut self) {
        self.stretches.sort_by_key(|stretch| stretch.start);
        self.stretches
            .dedup_by(|next, kept| (next.start <= kept.end).then(|| kept.absorb(*next)).is_some());
    }

    /// Spares the latest gaps, which work that is reported late may yet fill.
    fn close_short_gaps(&mut self) {
        let Some(mut surplus) = self.stretches.len().checked_sub(MOST_GAPS) else { return };
        let latest = self.stretches.split_off(self.stretches.len() - MOST_GAPS / 2);
        let mut lengths: Vec<_> =
            self.stretches.windows(2).map(|pair| pair[1].start - pair[0].end).collect();
        let (shorter, &mut limit, _) = lengths.select_nth_unstable(surplus);
        surplus = shorter.iter().filter(|&&length| length == limit).count();
        self.stretches.dedup_by(|next, kept| {
            let length = next.start - kept.end;
            let closes = length < limit || length == limit && surplus > 0;
            surplus -= usize::from(closes && length == limit);
            if closes {
                kept.absorb(*next);
            }
            closes
        });
        self.stretches.extend(latest);
    }

    pub fn usage(mut self) -> Option<Usage> {
        self.merge();
        let extent = self.stretches.first()?.start..self.stretches.last()?.end;
        let busy_ns =
            self.stretches.iter().map(|it| (it.end - it.start).saturating_sub(it.idle)).sum();
        let gaps =
            self.stretches.windows(2).map(|pair| Gap { start: pair[0].end, end: pair[1].start });
        let mut longest: Vec<_> = gaps.collect();
        longest.sort_by_key(|gap| Reverse(gap.end - gap.start));
        longest.truncate(Usage::LONGEST_GAPS);
        Some(Usage { busy_ns, idle_ns: extent.end - extent.start - busy_ns, extent, longest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn many_short_kernels() -> Busy {
        let mut busy = Busy::default();
        for index in 0..600_000 {
            let start = 10 * index + if index > 1000 { 500 } else { 0 };
            busy.add(start, start + 7);
            assert!(busy.stretches.len() < 2 * MOST_GAPS);
        }
        busy
    }

    #[test]
    fn busy_time_and_the_longest_gap_outlive_the_limit_on_gaps() {
        let usage = many_short_kernels().usage().unwrap();
        assert_eq!((usage.busy_ns, usage.idle_ns), (600_000 * 7, 599_999 * 3 + 500));
        assert_eq!(usage.longest[0], Gap { start: 10_007, end: 10_510 });
    }

    #[test]
    fn a_long_kernel_that_is_reported_last_fills_closed_gaps() {
        let mut busy = many_short_kernels();
        busy.add(0, 7_000_000);
        let usage = busy.usage().unwrap();
        assert_eq!((usage.busy_ns, usage.idle_ns), (7_000_000, 0));
    }
}
