//! Percentiles of durations that are known only by the ranges they fall in.

use crate::results::Spread;
use rocinstr_core::reader::Bin;
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Binned {
    /// In each range of nanoseconds, both ends included.
    counts: BTreeMap<(u64, u64), u64>,
    /// How many of those only repeat a sample. They give it its weight, and add no certainty.
    pub untimed: u64,
}

impl Binned {
    pub fn add(&mut self, bins: &[Bin]) {
        self.add_between(bins, (0, u64::MAX));
    }

    /// For durations whose shortest and longest are known.
    pub fn add_between(&mut self, bins: &[Bin], (least, most): (u64, u64)) {
        let within = |ns: u64| ns.max(least).min(most);
        for bin in bins.iter().filter(|bin| bin.count > 0) {
            let count = self.counts.entry((within(bin.least_ns), within(bin.most_ns))).or_default();
            *count = count.saturating_add(bin.count);
        }
    }

    /// Durations are taken to be spread evenly in each range; in a lone range, to be their mean.
    pub fn spread(&self, mean_ns: Option<u64>) -> Option<Spread> {
        let middle = |(least, most): (u64, u64)| least.midpoint(most);
        let mut bins: Vec<_> = self.counts.iter().map(|(range, count)| (*range, *count)).collect();
        bins.sort_by_key(|(range, _)| middle(*range));
        let samples = bins.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
        let n = samples as f64;
        let (mut min, mut max) = (bins.first()?.0.0, bins.last()?.0.1);
        let only = mean_ns.filter(|mean| bins.len() == 1 && (min..=max).contains(mean));
        if let Some(only) = only.filter(|_| samples == 1) {
            (min, max, bins[0].0) = (only, only, (only, only));
        }
        // The range that has this share of the durations below it, and the duration in that.
        let at = |share: f64| {
            let (rank, mut below) = ((share * n).ceil().clamp(1.0, n), 0.0);
            let found = bins.iter().find_map(|&((least, most), count)| {
                let place = (rank - 0.5 - below) / count as f64;
                below += count as f64;
                let offset = (place * (most - least) as f64) as u64;
                (place < 1.0).then(|| ((least, most), least.saturating_add(offset)))
            });
            let (range, duration) = found.unwrap_or(((max, max), max));
            (range, only.unwrap_or(duration))
        };
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            let terms = bins.iter().map(|&(it, count)| term(middle(it) as f64) * count as f64);
            terms.sum::<f64>() / n
        };
        let samples = samples.saturating_sub(self.untimed).max(1);
        let (mean, reach) =
            (mean_of(&|duration| duration), Spread::reach_of_median(samples as f64));
        // Ranges of different widths may overlap, which must not put the percentiles out of order.
        let mut percentiles = [0.1, 0.5, 0.9, 0.99].map(|share| at(share).1.max(min).min(max));
        percentiles.sort_unstable();
        let [p10_ns, p50_ns, p90_ns, p99_ns] = percentiles;
        Some(Spread {
            samples,
            binned: samples,
            min_ns: min,
            p10_ns,
            p50_ns,
            p90_ns,
            p99_ns,
            max_ns: max,
            p50_low_ns: at(0.5 - reach).0.0.min(p50_ns),
            p50_high_ns: at(0.5 + reach).0.1.max(p50_ns),
            stddev_ns: mean_of(&|duration| (duration - mean).powi(2)).sqrt().round() as u64,
        })
    }
}
