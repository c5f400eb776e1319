//! When a device was busy: the union of its work over all queues, in bounded space.

use std::cmp::Reverse;
use std::ops::Range;

/// About this many gaps are kept. Past that the shortest are closed, and only their sum is remembered.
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
    #[inline(always)]
    fn absorb(&mut self, next: Self) {
        let mut idle = self.idle + next.idle;
        if next.start >= self.end {
            idle += next.start - self.end;
        } else if idle > 0 {
            idle = idle.saturating_sub(self.idle_filled_by(next));
        }
        (self.idle, self.end) = (idle, self.end.max(next.end));
    }

    /// Where closed gaps lie is forgotten, so they are taken to be spread evenly.
    fn idle_filled_by(self, next: Self) -> u64 {
        let overlap = self.end.min(next.end).saturating_sub(next.start) as f64;
        let [ours, theirs] =
            [self, next].map(|it| it.idle as f64 / (it.end - it.start).max(1) as f64);
        (overlap * (ours + theirs - ours * theirs)).round() as u64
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
    /// Whether any of them may overlap or precede the one before it.
    is_shuffled: bool,
    latest_end: u64,
    /// The longest gap that has been closed. Enough longer ones are kept to close its like at once.
    closed_ns: u64,
    /// How many of the first stretches have been held to that.
    sifted: usize,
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
    #[inline(always)]
    pub fn add(&mut self, start: u64, end: u64) {
        self.is_shuffled |= start <= self.latest_end;
        self.latest_end = self.latest_end.max(end);
        self.stretches.push(Stretch { start, end, idle: 0 });
        if self.stretches.len() >= 2 * MOST_GAPS {
            self.merge();
            self.close_short_gaps();
        }
    }

    fn merge(&mut self) {
        if !std::mem::take(&mut self.is_shuffled) {
            return;
        }
        let unsifted = self.stretches.get(self.sifted).map_or(0, |first| first.start);
        self.stretches.sort_by_key(|stretch| stretch.start);
        self.stretches
            .dedup_by(|next, kept| (next.start <= kept.end).then(|| kept.absorb(*next)).is_some());
        self.sifted = self.stretches.partition_point(|it| it.start < unsifted);
        // Late work has filled most of the long gaps, so shorter ones matter again.
        if self.sifted < MOST_GAPS / 4 {
            self.closed_ns = 0;
        }
    }

    /// Spares the latest gaps, which work that is reported late may yet fill.
    fn close_short_gaps(&mut self) {
        let aged = |busy: &Self| busy.stretches.len().saturating_sub(MOST_GAPS / 2);
        let closed_ns = self.closed_ns;
        self.close(self.sifted..aged(self), |length| length <= closed_ns);
        // With some slack, so that few rounds need the search for a new limit.
        if self.stretches.len() > MOST_GAPS + MOST_GAPS / 4 {
            let gaps = self.stretches[..aged(self)].windows(2);
            let mut lengths: Vec<_> = gaps.map(|pair| pair[1].start - pair[0].end).collect();
            let (shorter, &mut limit, _) =
                lengths.select_nth_unstable(self.stretches.len() - MOST_GAPS);
            let mut ties = shorter.iter().filter(|&&length| length == limit).count();
            self.closed_ns = limit;
            self.close(0..aged(self), |length| {
                let is_tie = length == limit && ties > 0;
                ties -= usize::from(is_tie);
                length < limit || is_tie
            });
        }
        self.sifted = aged(self);
    }

    /// Closes the gaps among some stretches, by their lengths.
    fn close(&mut self, among: Range<usize>, mut closes: impl FnMut(u64) -> bool) {
        let Some(stretches @ [_, ..]) = self.stretches.get_mut(among.clone()) else { return };
        let (mut kept, mut current) = (0, stretches[0]);
        for index in 1..stretches.len() {
            let next = stretches[index];
            if closes(next.start - current.end) {
                current.absorb(next);
            } else {
                (stretches[kept], current) = (current, next);
                kept += 1;
            }
        }
        stretches[kept] = current;
        self.stretches.drain(among.start + kept + 1..among.end);
    }

    pub fn usage(mut self) -> Option<Usage> {
        self.merge();
        let extent = self.stretches.first()?.start..self.stretches.last()?.end;
        let busy_ns =
            self.stretches.iter().map(|it| (it.end - it.start).saturating_sub(it.idle)).sum();
        let gaps =
            self.stretches.windows(2).map(|pair| Gap { start: pair[0].end, end: pair[1].start });
        let mut longest: Vec<_> = gaps.collect();
        let rank = |gap: &Gap| (Reverse(gap.end - gap.start), gap.start);
        if longest.len() > Usage::LONGEST_GAPS {
            longest.select_nth_unstable_by_key(Usage::LONGEST_GAPS, rank);
            longest.truncate(Usage::LONGEST_GAPS);
        }
        longest.sort_by_key(rank);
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
