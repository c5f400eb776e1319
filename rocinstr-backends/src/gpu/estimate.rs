//! Device time from a sample of launches: which to time, and what the rest are taken to have cost.
//!
//! A *stratum* is the launches of one operation, of about one size, by one caller. Each sample
//! stands for those that were skipped since the one before. How many that will be is drawn before
//! its length is known, so the sum has no bias.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rocinstr_core::recorder::Estimate;

/// A sample costs the host about 10 µs. So a device gets one for this much time, and can save up a
/// number of them, besides those that [`Pace::claim`] always gives.
const BUDGET: (f64, f64) = (2.5e6, 64.0);
const LONGEST_STRIDE: u64 = 1024;
const RETRY_STRIDE: u64 = 16;
/// A sample costs the device up to 5 µs, so a stratum gets one for this much of its work. Whatever
/// takes over half as long is timed every time.
const WORK_PER_SAMPLE_NS: f64 = 2e6;
/// From this length on, one launch in that many is timed however alike the samples are, since a few
/// longer ones among them would hold much time.
const WEIGHTY: (f64, f64) = (20e3, 16.0);
/// The standard error that is aimed at, for each launch: this part of its length, or else this time.
const TOLERANCE: (f64, f64) = (0.02, 400.0);
/// For that, a stratum gets up to this many samples as its launches grow by a factor of e.
const MOST_SAMPLES: f64 = 256.0;
/// As far as the budget goes, a stratum's first launches are all timed.
const FIRST_TIMED: u64 = 4;
/// Whatever the budget, it gets another after this many launches, if their count has also grown by
/// that factor. So a first sample, which is often a rough one, never stands for thousands.
const OVERDUE: (u64, u64) = (32, 4);

/// What the samples so far suggest of a stratum's next launches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Outlook {
    /// The longest of the recent samples.
    pub length_ns: f64,
    /// How many samples it needs, in the sense of [`MOST_SAMPLES`].
    samples: f64,
}

/// Bounds what a device's samples cost, however many strata there are.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    /// The time up to which it has been spent.
    spent_ns: f64,
}

impl Budget {
    /// Half of the savings are kept for launches that are rare or weighty.
    fn spend(&mut self, now_ns: f64, is_preferred: bool) -> bool {
        let kept_ns = if is_preferred { 0.0 } else { BUDGET.0 * BUDGET.1 / 2.0 };
        let spent_ns = self.spent_ns.max(now_ns - BUDGET.0 * BUDGET.1) + BUDGET.0;
        (spent_ns + kept_ns <= now_ns).then(|| self.spent_ns = spent_ns).is_some()
    }
}

/// How many more of a stratum's launches to skip. Threads that race for it only move a sample.
#[derive(Debug, Default)]
pub(crate) struct Countdown(AtomicU64);

impl Countdown {
    /// False if a sample is due, which holds until [`Pace::claim`].
    #[inline]
    pub fn skip(&self) -> bool {
        self.0.load(Relaxed).checked_sub(1).map(|left| self.0.store(left, Relaxed)).is_some()
    }
}

/// Chooses a stratum's samples, as it is launched.
#[derive(Debug)]
pub(crate) struct Pace {
    countdown: &'static Countdown,
    /// How many launches there will have been when that runs out.
    launches: u64,
    /// Their count at the latest sample.
    sampled_at: u64,
    /// There is no sample yet, or the latest was spoilt.
    is_wanting: bool,
    outlook: Option<Outlook>,
}

impl Pace {
    pub fn new(countdown: &'static Countdown) -> Self {
        countdown.0.store(0, Relaxed);
        Self { countdown, launches: 0, sampled_at: 0, is_wanting: true, outlook: None }
    }

    pub fn countdown(&self) -> &'static Countdown {
        self.countdown
    }

    /// Whether to take the sample that is due. The first needs no budget, nor does one after much
    /// work or one that is [`OVERDUE`]. The distance to the next is random, so as to meet every
    /// phase of a loop.
    pub fn claim(&mut self, budget: &mut Budget, now_ns: f64) -> bool {
        self.launches += 1;
        let length_ns = self.outlook.map_or(0.0, |it| it.length_ns);
        let unsampled = self.launches - self.sampled_at;
        let work_ns = unsampled.max(2) as f64 * length_ns;
        let is_overdue = unsampled >= OVERDUE.0 && self.launches / OVERDUE.1 >= self.sampled_at;
        let is_owed = self.is_wanting || is_overdue || work_ns > WORK_PER_SAMPLE_NS;
        let is_preferred = self.launches <= 2 * FIRST_TIMED || length_ns >= WEIGHTY.0;
        let is_taken = budget.spend(now_ns, is_preferred && !is_owed) || is_owed;
        if is_taken {
            (self.sampled_at, self.is_wanting) = (self.launches, false);
        }
        // To ask at every launch would favour the one after a pause.
        let stride = if is_taken { self.stride() } else { self.stride().max(RETRY_STRIDE) };
        let noise = now_ns.to_bits() ^ self.launches << 32;
        self.skip_next((noise.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % (2 * stride - 1));
        is_taken
    }

    /// Takes in what a sample has shown, which may be long after its launch.
    pub fn learn(&mut self, outlook: Outlook) {
        self.outlook = Some(outlook);
        let left = self.stop_skipping();
        self.skip_next(left % (2 * self.stride() - 1));
    }

    /// Has the next launch timed too, so that a rough sample stands for no other.
    pub fn retry(&mut self) {
        self.stop_skipping();
        self.is_wanting = true;
    }

    /// How many more would have been skipped.
    fn stop_skipping(&mut self) -> u64 {
        let left = self.countdown.0.load(Relaxed);
        self.countdown.0.store(0, Relaxed);
        self.launches = self.launches.saturating_sub(left).max(self.sampled_at);
        left
    }

    fn skip_next(&mut self, count: u64) {
        self.countdown.0.store(count, Relaxed);
        self.launches += count;
    }

    pub fn outlook(&self) -> Option<Outlook> {
        self.outlook
    }

    /// A sample stands for a bounded share of the launches so far, so rare ones are all timed.
    fn stride(&self) -> u64 {
        let unknown = Outlook { length_ns: 0.0, samples: FIRST_TIMED as f64 };
        let Outlook { length_ns, samples } =
            self.outlook.filter(|_| self.launches >= FIRST_TIMED).unwrap_or(unknown);
        let stride = (self.launches as f64 / samples).min(WORK_PER_SAMPLE_NS / length_ns);
        (stride as u64).clamp(1, LONGEST_STRIDE)
    }
}

/// One launch's length, and how far the way of timing may have put that off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Measured {
    pub ns: f64,
    pub doubt_ns: f64,
}

impl Measured {
    /// Whether it is much the better of the two, and `other` agrees with it.
    fn refines(self, other: Self) -> bool {
        other.doubt_ns > 2.0 * self.doubt_ns && (other.ns - self.ns).abs() <= other.doubt_ns
    }
}

/// Gives a stratum's launches their times, in the order that they end.
#[derive(Debug)]
pub(crate) struct Estimator {
    latest: Measured,
    /// The last three lengths, oldest first. A skipped launch is given their median, which one
    /// stretched sample does not move.
    recent_ns: [f64; 3],
    /// The launches since the latest.
    skipped: f64,
    /// A moving mean of the squared differences between one sample and the next.
    spread: f64,
    samples: u64,
    longest_ns: f64,
    /// What was given too much. Totals only grow, so later launches pay it back.
    excess_ns: f64,
    /// The sum of the shifts from sample to sample, and the furthest that has been from 0.
    drift_ns: (f64, f64),
}

impl Estimator {
    /// Give the first sample to [`Estimator::timed`] too.
    pub fn new(first: Measured) -> Self {
        Self {
            latest: first,
            recent_ns: [0.0, first.ns, 0.0],
            skipped: 0.0,
            // Until there is a second, and a first launch is often a slow one.
            spread: (first.ns / 2.0).powi(2),
            samples: 0,
            longest_ns: 0.0,
            excess_ns: 0.0,
            drift_ns: (0.0, 0.0),
        }
    }

    /// For a launch that was not timed.
    pub fn skipped(&mut self, tick_ns: f64) -> Estimate {
        // The skipped launches share one error, so their variance is the square of their count.
        let variance = (2.0 * self.skipped + 1.0) * self.spread;
        self.skipped += 1.0;
        self.estimate(self.usual_ns(), variance, tick_ns)
    }

    /// For a sample, `elapsed_ns` after the launch of the one before.
    pub fn timed(&mut self, sample: Measured, elapsed_ns: f64, tick_ns: f64) -> Estimate {
        let is_no_news = self.latest.refines(sample);
        let surprise = if is_no_news { 0.0 } else { sample.ns - self.latest.ns };
        let skipped = std::mem::take(&mut self.skipped);
        // Another process can stretch one sample to more than all of them had time for.
        let for_skipped = |ns: f64| (ns * skipped).min(elapsed_ns);
        let (ns, shift) = (self.latest.ns + surprise, for_skipped(surprise));
        let owed_ns = ns + for_skipped(ns - self.usual_ns());
        let [_, older, old] = self.recent_ns;
        let is_refinement = sample.refines(self.latest);
        self.recent_ns = if is_refinement { [ns; 3] } else { [older, old, ns] };
        let variance = (shift.powi(2) - skipped.powi(2) * self.spread).max(0.0);
        // Where lengths grow or shrink steadily, a sample is off by half of each shift from those
        // that it stands for, and those errors do not cancel.
        let (drift, furthest) = (self.drift_ns.0 + shift, self.drift_ns.1);
        self.drift_ns = (drift, furthest.max(drift.abs()));
        let variance = variance + (self.drift_ns.1.powi(2) - furthest.powi(2)) / 9.0;
        // How far a rough sample was off says nothing of how lengths differ.
        if self.samples > 0 && !is_refinement {
            self.spread += (surprise.powi(2) - self.spread) / self.samples.min(8) as f64;
        }
        self.samples += u64::from(!is_refinement);
        self.longest_ns = ns.max(self.longest_ns * 0.9);
        if !is_no_news {
            self.latest = sample;
        }
        Estimate { is_timed: true, ..self.estimate(owed_ns, variance, tick_ns) }
    }

    pub fn outlook(&self) -> Outlook {
        let tolerance = (self.latest.ns * TOLERANCE.0).max(TOLERANCE.1);
        let fewest = if self.longest_ns >= WEIGHTY.0 { WEIGHTY.1 } else { 1.0 };
        // Two samples differ by twice the variance of one.
        let samples = (self.spread / 2.0 / tolerance.powi(2)).clamp(fewest, MOST_SAMPLES);
        Outlook { length_ns: self.longest_ns, samples }
    }

    fn usual_ns(&self) -> f64 {
        let [a, b, c] = self.recent_ns;
        a.min(b).max(a.max(b).min(c))
    }

    fn estimate(&mut self, owed_ns: f64, variance: f64, tick_ns: f64) -> Estimate {
        let owed = owed_ns - self.excess_ns;
        self.excess_ns = (-owed).max(0.0);
        let ticks = |ns: f64| (ns / tick_ns).round() as u64;
        Estimate {
            length: ticks(self.latest.ns),
            share: ticks(owed),
            is_timed: false,
            variance: variance / tick_ns.powi(2),
            doubt: ticks(self.latest.doubt_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Total {
        truth: f64,
        sum: f64,
        variance: f64,
        samples: u64,
    }

    impl Total {
        fn add(&mut self, truth_ns: f64, estimate: Estimate) {
            self.truth += truth_ns;
            self.sum += estimate.share as f64;
            self.variance += estimate.variance;
            self.samples += u64::from(estimate.is_timed);
        }
    }

    /// `length` gives a launch's nanoseconds from its number and a random one in `0..1`.
    fn run(seed: u64, launches: u64, length: impl Fn(u64, f64) -> f64) -> Total {
        let mut state = seed.wrapping_mul(0x2545_f491_4f6c_dd1d) | 1;
        let mut random = || {
            state ^= state << 13;
            state ^= state >> 7;
            state ^= state << 17;
            state
        };
        let (mut pace, mut estimator, mut total) =
            (Pace::new(Box::leak(Box::default())), None, Total::default());
        let (mut budget, mut now_ns) = (Budget::default(), 1e12);
        for launch in 0..launches {
            let ns = length(launch, (random() >> 11) as f64 / (1u64 << 53) as f64);
            let measured = Measured { ns, doubt_ns: 0.0 };
            let estimator = estimator.get_or_insert(Estimator::new(measured));
            let estimate = if !pace.countdown.skip() && pace.claim(&mut budget, now_ns) {
                let estimate = estimator.timed(measured, f64::MAX, 1.0);
                pace.learn(estimator.outlook());
                estimate
            } else {
                estimator.skipped(1.0)
            };
            // The host takes 4 µs to launch, and does not run far ahead.
            now_ns += ns.max(4e3) + (random() % 100) as f64;
            total.add(ns, estimate);
        }
        total
    }

    #[test]
    fn the_sum_is_unbiased_and_within_its_bound_19_times_in_20() {
        type Length = fn(u64, f64) -> f64;
        let cases: [(&str, Length); 5] = [
            ("spread", |_, random| 2e3 + 8e3 * random),
            ("growing", |launch, _| 30e3 + 10.0 * launch as f64),
            ("in phases", |launch, _| [25e3, 25e3, 90e3, 40e3][launch as usize % 4]),
            ("one in ten is long", |_, random| if random < 0.1 { 300e3 } else { 30e3 }),
            ("short and skewed", |_, random| 1e3 - 2e3 * random.ln()),
        ];
        for (name, length) in cases {
            let runs = Vec::from_iter((1..=200).map(|seed| run(seed, 10_000, length)));
            let is_within = |it: &&Total| (it.sum - it.truth).abs() <= 2.0 * it.variance.sqrt();
            let within = runs.iter().filter(is_within).count();
            let bias = runs.iter().map(|it| it.sum / it.truth - 1.0).sum::<f64>() / 200.0;
            assert!(within >= 190 && bias.abs() < 0.025, "{name}: {within} of 200, {bias}");
        }
    }

    #[test]
    fn long_and_rare_launches_are_all_timed_and_hot_short_ones_seldom() {
        assert_eq!(run(1, 1000, |_, _| 1.1e6).samples, 1000);
        assert_eq!(run(1, 32, |_, _| 20e3).samples, 32);
        assert_eq!(run(1, 4, |_, _| 1e3).samples, 4);
        assert!((90..130).contains(&run(1, 100_000, |_, _| 1e3).samples));
        // 0.4 s, however much the lengths differ.
        assert!((100..230).contains(&run(1, 100_000, |_, random| 4e3 * random).samples));
    }

    /// The host is a queue ahead of the device, so no length is known yet.
    #[test]
    fn with_the_budget_spent_a_rough_first_sample_stands_for_few() {
        let (mut pace, now_ns) = (Pace::new(Box::leak(Box::default())), 1e12);
        let mut budget = Budget { spent_ns: now_ns };
        let rough = Measured { ns: 22e3, doubt_ns: 23e3 };
        let (mut estimator, mut total) = (Estimator::new(rough), Total::default());
        for launch in 0..8000 {
            let sample = if launch == 0 { rough } else { Measured { ns: 11e3, doubt_ns: 1e3 } };
            let is_due = !pace.countdown.skip();
            let estimate = match is_due && pace.claim(&mut budget, now_ns + launch as f64) {
                true => estimator.timed(sample, f64::MAX, 1.0),
                false => estimator.skipped(1.0),
            };
            total.add(11e3, estimate);
        }
        let (truth, bound) = (total.truth, 2.0 * total.variance.sqrt());
        assert!((total.sum - truth).abs() < truth / 100.0, "{}", total.sum);
        assert!(bound < truth / 10.0 && total.samples < 10, "{bound} {}", total.samples);
    }

    #[test]
    fn a_stretched_or_rough_sample_does_not_spoil_the_sum() {
        let exact = |ns| Measured { ns, doubt_ns: 1e3 };
        let mut estimator = Estimator::new(exact(5e3));
        let rough = Measured { ns: 9e3, doubt_ns: 8e3 };
        assert_eq!(estimator.timed(rough, 0.0, 1.0).share, 5000);
        (0..500).for_each(|_| _ = estimator.skipped(1.0));
        assert_eq!(estimator.timed(exact(120e6), 125e6, 1.0).share, 245_000_000);
        assert_eq!(estimator.skipped(1.0).share, 5000);
    }
}
