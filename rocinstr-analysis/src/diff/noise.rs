//! Tells a change from noise.
//!
//! Each side's cost per call is given a range that it probably lies in, and a change is real only
//! if the two ranges lie apart. The median ignores the calls that the scheduler interrupted; the
//! mean sees a change that only some calls have; and on a busy machine, where most calls are
//! delayed, the quickest tenth still shows what a call costs.

use crate::results::Spread;

/// With fewer calls than this, their spread says nothing.
const ENOUGH_SAMPLES: u64 = 5;
/// How far a clock's speed and a cache's state move a whole run, either way.
const DRIFT: f64 = 0.02;
/// The standard errors that a mean may be off by. Generous, since times have long tails and a
/// report has many rows.
const STANDARD_ERRORS: f64 = 3.5;

/// A run that may have lost more than this share of its time was on a busy machine.
pub const BUSY: f64 = 0.1;

/// Where a time was measured.
#[derive(Clone, Copy)]
pub enum Clock {
    Host,
    Device,
}

impl Clock {
    /// Nanoseconds by which every call may be off.
    fn resolution(self) -> f64 {
        match self {
            Self::Host => 15.0,
            Self::Device => 100.0,
        }
    }

    /// Nanoseconds that one stroke of bad luck, such as a lost time slice, adds to a total.
    fn hiccup(self) -> f64 {
        match self {
            Self::Host => 3e6,
            Self::Device => 1e4,
        }
    }
}

/// A function or a kernel in one run.
#[derive(Clone, Copy)]
pub struct Measurement {
    pub calls: f64,
    pub total: f64,
    pub spread: Option<Spread>,
}

impl Measurement {
    fn usable_spread(&self) -> Option<Spread> {
        self.spread.filter(|spread| spread.samples >= ENOUGH_SAMPLES)
    }
}

/// The relative standard error of a run's well-sampled work: the best guess at how disturbed the
/// calls were that are too few to say for themselves.
pub fn unrest<'a>(run: impl Iterator<Item = &'a Measurement>) -> f64 {
    let sampled = run.filter_map(|it| {
        Some((it.calls * (it.usable_spread()?.stddev_ns as f64).powi(2), it.total))
    });
    let (variance, total) = sampled.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    variance.sqrt() / f64::max(total, 1.0)
}

/// How disturbed a run was.
#[derive(Clone, Copy)]
pub struct Conditions {
    /// See [`unrest`].
    pub unrest: f64,
    /// The share of its time that it may have spent waiting for a core.
    pub preempted: f64,
}

#[derive(Clone, Copy)]
struct Range {
    low: f64,
    value: f64,
    high: f64,
}

impl Range {
    fn new(low: f64, value: f64, high: f64, clock: Clock) -> Self {
        let margin = DRIFT * value + clock.resolution();
        Self { low: low - margin, value, high: high + margin }
    }

    /// The range that covers several runs'.
    fn covering(ranges: &[Self]) -> Self {
        Self {
            low: ranges.iter().map(|range| range.low).fold(f64::MAX, f64::min),
            value: ranges.iter().map(|range| range.value).sum::<f64>() / ranges.len() as f64,
            high: ranges.iter().map(|range| range.high).fold(f64::MIN, f64::max),
        }
    }
}

/// The cost per call on one side of a diff.
pub struct Estimate {
    pub calls: f64,
    pub total: f64,
    mean: Range,
    /// The median, and the quickest call.
    median: Option<(Range, f64)>,
    /// The quickest tenth of the calls, if they are many and all take about the same time.
    floor: Option<Range>,
    is_disturbed: bool,
}

impl Estimate {
    /// From one or more runs.
    pub fn new(runs: &[(Measurement, Conditions)], clock: Clock) -> Self {
        let mean = |&(it, Conditions { unrest, preempted }): &(Measurement, Conditions)| {
            let mean = it.total / it.calls;
            let error = match it.usable_spread() {
                Some(spread) => {
                    STANDARD_ERRORS * spread.stddev_ns as f64 / (spread.samples as f64).sqrt()
                }
                None => STANDARD_ERRORS * unrest * mean + clock.hiccup() / 2.0 / it.calls,
            };
            Range::new(mean * (1.0 - preempted) - error, mean, mean + error, clock)
        };
        let spreads: Option<Vec<_>> = runs.iter().map(|(it, _)| it.usable_spread()).collect();
        let median = spreads.map(|spreads| {
            let range = |(it, (_, conditions)): (&Spread, &(Measurement, Conditions))| {
                // Most calls this long are interrupted, so their median is no cleaner than a mean.
                let preempted = if it.p50_ns as f64 > clock.hiccup() / 3.0 {
                    conditions.preempted
                } else {
                    0.0
                };
                Range::new(
                    it.p50_low_ns as f64 * (1.0 - preempted),
                    it.p50_ns as f64,
                    it.p50_high_ns as f64,
                    clock,
                )
            };
            let quickest = spreads.iter().map(|it| it.min_ns as f64).fold(f64::MAX, f64::min);
            (Range::covering(&spreads.iter().zip(runs).map(range).collect::<Vec<_>>()), quickest)
        });
        let floor = |(it, _): &(Measurement, Conditions)| {
            let it = it
                .spread
                .filter(|it| it.samples >= 20 && it.p10_ns as f64 <= 1.05 * it.min_ns as f64)?;
            Some(Range::new(it.min_ns as f64, it.p10_ns as f64, it.p10_ns as f64, clock))
        };
        let floors: Option<Vec<_>> = runs.iter().map(floor).collect();
        let average = |of: fn(&Measurement) -> f64| {
            runs.iter().map(|(it, _)| of(it)).sum::<f64>() / runs.len() as f64
        };
        Self {
            calls: average(|it| it.calls),
            total: average(|it| it.total),
            mean: Range::covering(&runs.iter().map(mean).collect::<Vec<_>>()),
            median,
            floor: floors.map(|floors| Range::covering(&floors)),
            is_disturbed: runs.iter().any(|(_, conditions)| conditions.preempted > BUSY),
        }
    }

    pub fn mean(&self) -> f64 {
        self.mean.value
    }
}

/// The cost per call before and after.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// `median`, `mean` or `10th percentile`.
    pub statistic: &'static str,
    pub old: f64,
    pub new: f64,
    /// The relative change that noise could explain.
    pub noise: f64,
    pub is_real: bool,
}

impl Comparison {
    pub fn of(old: &Estimate, new: &Estimate) -> Self {
        let mean = Self::between("mean", old.mean, new.mean);
        let floors = old.floor.zip(new.floor).filter(|_| old.is_disturbed || new.is_disturbed);
        let floor = floors.map(|(old, new)| Self::between("10th percentile", old, new));
        let (Some((old, old_quickest)), Some((new, new_quickest))) = (old.median, new.median)
        else {
            return mean;
        };
        let mut median = Self::between("median", old, new);
        // A busy machine can delay most calls, but hardly every one.
        median.is_real &=
            (new_quickest - old_quickest) * (new.value - old.value).signum() > DRIFT * old_quickest;
        let mean_says_more = mean.is_real && (!median.is_real || mean.change() > median.change());
        match floor {
            _ if mean_says_more => mean,
            Some(floor) if floor.is_real && !median.is_real => floor,
            _ => median,
        }
    }

    fn between(statistic: &'static str, old: Range, new: Range) -> Self {
        let (below, above) = if new.value > old.value { (old, new) } else { (new, old) };
        let noise = (below.high - below.value + above.value - above.low) / old.value.max(1.0);
        Self { statistic, old: old.value, new: new.value, noise, is_real: above.low > below.high }
    }

    pub fn change(&self) -> f64 {
        (self.new - self.old) / self.old.max(1.0)
    }
}
