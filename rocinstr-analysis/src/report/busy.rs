//! When a device was busy: the union of its work over all queues, in bounded space.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// This many gaps are kept. Past that the shortest are closed, and only their sum and a sample
/// of them are remembered.
const MOST_GAPS: usize = 1 << 17;
const SAMPLED_GAPS: usize = 1 << 15;

/// A stretch of work with no gap that is worth keeping.
#[derive(Clone, Copy)]
struct Stretch {
    start: u64,
    end: u64,
    /// The time in gaps that were closed.
    idle: u64,
    /// The thread that launched its first work.
    tid: u32,
}

impl Stretch {
    fn gap_to(&self, next: &Self) -> Gap {
        Gap { start: self.end, end: next.start, tid: next.tid }
    }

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
    /// The thread whose launch ended it.
    pub tid: u32,
}

#[derive(Default)]
pub struct Busy {
    stretches: Vec<Stretch>,
    /// A uniform sample of the gaps that were closed, and how many those were.
    sample: Vec<Gap>,
    closed: u64,
}

/// A device's time, from the start of its first work to the end of its last.
pub struct Usage {
    pub busy_ns: u64,
    pub idle_ns: u64,
    /// In order. If there were very many, the shortest are missing.
    pub gaps: Vec<Gap>,
    /// A sample of the missing ones.
    pub sample: Vec<Gap>,
}

impl Busy {
    /// Adds work, in any order.
    pub fn add(&mut self, start: u64, end: u64, tid: u32) {
        self.stretches.push(Stretch { start, end, idle: 0, tid });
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
                // Reservoir sampling, with a fixed hash for chance so that a report is repeatable.
                self.closed += 1;
                let place = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.closed)
                    % self.closed;
                match self.sample.len() < SAMPLED_GAPS {
                    true => self.sample.push(kept.gap_to(next)),
                    false => self
                        .sample
                        .get_mut(place as usize)
                        .into_iter()
                        .for_each(|it| *it = kept.gap_to(next)),
                }
                kept.absorb(*next);
            }
            closes
        });
        self.stretches.extend(latest);
    }

    pub fn usage(mut self) -> Option<Usage> {
        self.merge();
        let length = self.stretches.last()?.end - self.stretches.first()?.start;
        let busy_ns =
            self.stretches.iter().map(|it| (it.end - it.start).saturating_sub(it.idle)).sum();
        let gaps = self.stretches.windows(2).map(|pair| pair[0].gap_to(&pair[1])).collect();
        Some(Usage { busy_ns, idle_ns: length - busy_ns, gaps, sample: self.sample })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn many_short_kernels() -> Busy {
        let mut busy = Busy::default();
        for index in 0..600_000 {
            let start = 10 * index + if index > 1000 { 500 } else { 0 };
            busy.add(start, start + 7, 1);
            assert!(busy.stretches.len() < 2 * MOST_GAPS);
        }
        busy
    }

    #[test]
    fn busy_time_and_the_longest_gap_outlive_the_limit_on_gaps() {
        let usage = many_short_kernels().usage().unwrap();
        assert_eq!((usage.busy_ns, usage.idle_ns), (600_000 * 7, 599_999 * 3 + 500));
        assert!(usage.gaps.contains(&Gap { start: 10_007, end: 10_510, tid: 1 }));
    }

    #[test]
    fn a_long_kernel_that_is_reported_last_fills_closed_gaps() {
        let mut busy = many_short_kernels();
        busy.add(0, 7_000_000, 2);
        let usage = busy.usage().unwrap();
        assert_eq!((usage.busy_ns, usage.idle_ns), (7_000_000, 0));
    }
}
