//! Percentiles of durations, in bounded space.

use crate::document::{Cell, Column};
use crate::results::Spread;
use rocinstr_core::quantile::nearest_rank;

/// Up to this many durations are kept as they are, so a short run's percentiles are exact.
const KEPT_EXACTLY: usize = 512;
/// Past that, each doubling is cut into 2^6 buckets: a percentile is then within 0.8%.
const PRECISION_BITS: u32 = 6;

/// The durations of one function's calls, or one kernel's launches.
#[derive(Clone, Default)]
pub struct Distribution {
    exact: Exact,
    buckets: Vec<u64>,
    /// Those that turned out to be only a part of a call, and are left out.
    withdrawn: Option<Box<Self>>,
}

#[inline(always)]
fn bucket_of(duration: u64) -> usize {
    let shift = (duration | 1 << PRECISION_BITS).ilog2() - PRECISION_BITS;
    ((shift as usize) << PRECISION_BITS) + (duration >> shift) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    (((bucket - (shift << PRECISION_BITS)) as u64) << shift) + (1 << shift >> 1)
}

/// Durations as they are. Nearly all fit in 32 bits, which halves the memory of a report with
/// thousands of functions.
#[derive(Clone, Default)]
struct Exact {
    short: Vec<u32>,
    long: Vec<u64>,
}

impl Exact {
    #[inline(always)]
    fn len(&self) -> usize {
        self.short.len() + self.long.len()
    }

    fn iter(&self) -> impl Iterator<Item = u64> + Clone {
        self.short.iter().map(|&duration| duration.into()).chain(self.long.iter().copied())
    }

    #[inline(always)]
    fn push(&mut self, duration: u64) {
        let Ok(short) = u32::try_from(duration) else { return self.long.push(duration) };
        if self.short.len() == self.short.capacity() {
            // In few steps, since thousands of functions may be growing side by side.
            self.short.reserve_exact((7 * self.short.len()).clamp(8, KEPT_EXACTLY));
        }
        self.short.push(short);
    }

    /// Whether it had the duration.
    fn remove(&mut self, duration: u64) -> bool {
        fn remove<T: PartialEq>(all: &mut Vec<T>, one: T) -> bool {
            all.iter().rposition(|known| *known == one).map(|at| all.swap_remove(at)).is_some()
        }
        match u32::try_from(duration) {
            Ok(short) => remove(&mut self.short, short),
            Err(_) => remove(&mut self.long, duration),
        }
    }
}

impl Distribution {
    #[inline(always)]
    pub fn add(&mut self, duration: u64) {
        if let Some(count) = self.buckets.get_mut(bucket_of(duration)) {
            *count += 1;
            return;
        }
        std::hint::cold_path();
        if self.exact.len() < KEPT_EXACTLY && self.buckets.is_empty() {
            self.exact.push(duration);
        } else {
            self.add_with_more_buckets(duration);
        }
    }

    #[inline(never)]
    fn add_with_more_buckets(&mut self, duration: u64) {
        let exact = std::mem::take(&mut self.exact);
        let durations = exact.iter().chain([duration]);
        let highest = bucket_of(durations.clone().max().unwrap_or(0));
        self.buckets.resize(self.buckets.len().max(highest + 1), 0);
        durations.for_each(|duration| self.buckets[bucket_of(duration)] += 1);
    }

    /// Adds a duration from a sample, which stands for `count` of them.
    pub fn add_many(&mut self, duration: u64, count: f64) {
        // `round` would be a call into the C library.
        match (count + 0.5) as u64 {
            0 => {}
            1 => self.add(duration),
            count => {
                self.buckets.resize(self.buckets.len().max(bucket_of(duration) + 1), 0);
                self.buckets[bucket_of(duration)] += count;
            }
        }
    }

    /// Adds the durations of another.
    pub fn merge(&mut self, other: &Self) {
        self.buckets.resize(self.buckets.len().max(other.buckets.len()), 0);
        self.buckets.iter_mut().zip(&other.buckets).for_each(|(count, more)| *count += more);
        other.exact.iter().for_each(|duration| self.add(duration));
        if let Some(withdrawn) = &other.withdrawn {
            self.withdrawn.get_or_insert_default().merge(withdrawn);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.exact.len() == 0 && self.buckets.is_empty()
    }

    /// Takes back a duration that has been added, or will be.
    pub fn withdraw(&mut self, duration: u64) {
        if !self.exact.remove(duration) {
            self.withdrawn.get_or_insert_default().add(duration);
        }
    }

    /// Each duration with its count, shortest first.
    fn counts(&self) -> Vec<(u64, u64)> {
        let used = self.buckets.iter().enumerate().filter(|(_, count)| **count > 0);
        let bucketed = used.map(|(bucket, &count)| (middle_of(bucket), count));
        let exact = self.exact.iter().map(|duration| (duration, 1));
        let mut counts: Vec<_> = exact.chain(bucketed).collect();
        counts.sort_unstable();
        let Some(withdrawn) = &self.withdrawn else { return counts };
        let is_exact = self.buckets.is_empty() && withdrawn.buckets.is_empty();
        let key = |duration| if is_exact { duration } else { bucket_of(duration) as u64 };
        for (duration, mut left) in withdrawn.counts() {
            let first = counts.partition_point(|&(known, _)| key(known) < key(duration));
            for (_, count) in counts[first..].iter_mut().take_while(|it| key(it.0) == key(duration))
            {
                (*count, left) = (count.saturating_sub(left), left.saturating_sub(*count));
            }
        }
        counts.retain(|&(_, count)| count > 0);
        counts
    }

    pub fn spread(&self) -> Option<Spread> {
        let counts = self.counts();
        let (min, max) = (counts.first()?.0, counts.last()?.0);
        let samples: u64 = counts.iter().map(|&(_, count)| count).sum();
        let n = samples as f64;
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            counts
                .iter()
                .map(|&(duration, count)| term(duration as f64) * count as f64)
                .sum::<f64>()
                / n
        };
        let mean = mean_of(&|duration| duration);
        let at = |share| nearest_rank(counts.iter().copied(), share).unwrap_or(max);
        let reach = Spread::reach_of_median(n);
        Some(Spread {
            samples,
            binned: 0,
            min_ns: min,
            p10_ns: at(0.1),
            p50_ns: at(0.5),
            p90_ns: at(0.9),
            p99_ns: at(0.99),
            max_ns: max,
            p50_low_ns: at(0.5 - reach),
            p50_high_ns: at(0.5 + reach),
            stddev_ns: mean_of(&|duration| (duration - mean).powi(2)).sqrt().round() as u64,
        })
    }
}

impl Spread {
    /// The rank of the true median is binomial; this share reaches 2.6 deviations (99%) either way.
    pub(crate) fn reach_of_median(samples: f64) -> f64 {
        1.3 / samples.sqrt()
    }

    pub(crate) fn columns() -> [Column; 10] {
        [
            Column::time("p50_ns", "p50").if_room(),
            Column::time("p90_ns", "p90").if_room(),
            Column::time("p99_ns", "p99").if_room(),
            Column::time("max_ns", "max").if_room(),
            Column::time("min_ns", "min").data_only(),
            Column::time("p10_ns", "p10").data_only(),
            Column::time("p50_low_ns", "p50 at least").data_only(),
            Column::time("p50_high_ns", "p50 at most").data_only(),
            Column::time("stddev_ns", "deviation").data_only(),
            Column::count("samples", "samples").data_only(),
        ]
    }

    pub(crate) fn cells(spread: Option<Self>) -> Vec<Cell> {
        let Some(it) = spread else { return vec![Cell::Empty; Self::columns().len()] };
        let shown = [it.p50_ns, it.p90_ns, it.p99_ns, it.max_ns];
        let rest = [it.min_ns, it.p10_ns, it.p50_low_ns, it.p50_high_ns, it.stddev_ns, it.samples];
        shown.into_iter().chain(rest).map(Cell::from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percentiles(durations: impl Iterator<Item = u64>) -> [u64; 5] {
        let mut distribution = Distribution::default();
        durations.for_each(|duration| distribution.add(duration));
        let it = distribution.spread().unwrap();
        [it.p50_ns, it.p90_ns, it.p99_ns, it.max_ns, it.min_ns]
    }

    #[test]
    fn few_durations_give_exact_percentiles() {
        assert_eq!(
            percentiles((1..=200).rev().map(|n| n * 1001)),
            [100_100, 180_180, 198_198, 200_200, 1001]
        );
    }

    #[test]
    fn durations_of_many_seconds_are_exact_too() {
        let mut distribution = Distribution::default();
        [7, 1 << 40 | 1, 9, 1 << 41].into_iter().for_each(|duration| distribution.add(duration));
        [7, 1 << 41].into_iter().for_each(|duration| distribution.withdraw(duration));
        let it = distribution.spread().unwrap();
        assert_eq!((it.samples, it.min_ns, it.max_ns), (2, 9, 1 << 40 | 1));
    }

    #[test]
    fn many_durations_give_percentiles_within_a_hundredth() {
        let found = percentiles((1..=100_000).map(|n| n * 1001));
        for (found, rank) in found.into_iter().zip([50_000, 90_000, 99_000, 100_000, 1]) {
            assert!(found.abs_diff(rank * 1001) * 125 <= rank * 1001, "{found} for rank {rank}");
        }
    }

    #[test]
    fn withdrawn_durations_are_left_out_whichever_came_first() {
        for (calls, withdraws_first) in [(9, false), (9, true), (2000, false), (2000, true)] {
            let mut distribution = Distribution::default();
            for withdraws in [withdraws_first, !withdraws_first] {
                let change = if withdraws { Distribution::withdraw } else { Distribution::add };
                (0..calls).for_each(|call| change(&mut distribution, 1000 + call));
            }
            (0..calls).for_each(|_| distribution.add(7));
            let it = distribution.spread().unwrap();
            assert_eq!((it.samples, it.min_ns, it.max_ns), (calls, 7, 7));
        }
    }

    #[test]
    fn every_size_of_duration_is_near_its_buckets_middle() {
        for duration in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            assert!(middle_of(bucket_of(duration)).abs_diff(duration) <= duration / 128);
        }
    }
}
