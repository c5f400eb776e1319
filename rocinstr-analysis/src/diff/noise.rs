//! Tells a change from noise, where a row has too few calls or no timeline to be paired.
//!
//! Each side's cost per call is given a range that it probably lies in, and a change is real only
//! if the two ranges lie apart. The median ignores the calls that the scheduler interrupted; the
//! mean sees a change that only some calls have; and on a busy machine, where most calls are
//! delayed, the quickest tenth still shows what a call costs.

use crate::results::baseline::TIME_SLICE_NS;
use crate::results::{Preemption, Spread, SteadyTime};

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
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Host,
    Device,
}

impl Clock {
    /// Nanoseconds by which every call may be off.
    pub fn resolution(self) -> f64 {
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
    /// How far the total may be off, if it is from a sample.
    pub error: f64,
    pub spread: Option<Spread>,
}

impl Measurement {
    pub fn of(it: &SteadyTime) -> Self {
        Self { calls: it.calls as f64, total: it.total_ns as f64, error: 0.0, spread: it.spread }
    }

    pub fn mean(&self) -> f64 {
        self.total / self.calls
    }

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
    pub preemption: Option<Preemption>,
    /// How much the machine's speed varied, by the rows that can be paired.
    pub restlessness: f64,
}

#[derive(Clone, Copy)]
struct Range {
    low: f64,
    value: f64,
    high: f64,
}

/// The cost per call in one run.
struct Estimate {
    mean: Range,
    /// The median, and the quickest call.
    median: Option<(Range, f64)>,
    /// The quickest tenth of the calls, if they are many and all take about the same time.
    floor: Option<Range>,
    is_disturbed: bool,
}

impl Estimate {
    fn new((it, conditions): (Measurement, Conditions), clock: Clock) -> Self {
        let Conditions { unrest, preemption, restlessness } = conditions;
        let (preempted, lost_ns) = preemption.map_or((0.0, 0.0), |it| (it.share(), it.lost_ns()));
        let range = |low: f64, value: f64, high: f64| {
            let margin = (DRIFT + 2.0 * restlessness) * value + clock.resolution();
            Range { low: low - margin, value, high: high + margin }
        };
        let (mean, spread) = (it.mean(), it.usable_spread());
        let error = match spread {
            Some(it) => STANDARD_ERRORS * it.stddev_ns as f64 / (it.samples as f64).sqrt(),
            None => STANDARD_ERRORS * unrest * mean + clock.hiccup() / 2.0 / it.calls,
        } + it.error / it.calls;
        // A few calls may have lost far more than their share.
        let lost = (preempted * mean + 3.0 * TIME_SLICE_NS / it.calls).min(lost_ns / it.calls);
        let median = spread.map(|it| {
            // Most calls this long are interrupted, so their median is no cleaner than a mean.
            let is_long = it.p50_ns as f64 > clock.hiccup() / 3.0;
            let low = it.p50_low_ns as f64 * if is_long { 1.0 - preempted } else { 1.0 };
            (range(low, it.p50_ns as f64, it.p50_high_ns as f64), it.min_ns as f64)
        });
        let even =
            spread.filter(|it| it.samples >= 20 && it.p10_ns as f64 <= 1.05 * it.min_ns as f64);
        Self {
            mean: range(mean - lost - error, mean, mean + error),
            median,
            floor: even.map(|it| range(it.min_ns as f64, it.p10_ns as f64, it.p10_ns as f64)),
            is_disturbed: preempted > BUSY,
        }
    }
}

/// The cost per call before and after.
#[derive(Clone, Copy)]
pub struct Comparison {
    /// See [`Change::statistic`](super::Change::statistic).
    pub statistic: &'static str,
    pub old: f64,
    pub new: f64,
    /// The relative change that noise could explain.
    pub noise: f64,
    pub is_real: bool,
}

impl Comparison {
    pub fn new(statistic: &'static str, old: f64, new: f64, noise: f64) -> Self {
        Self { statistic, old, new, noise, is_real: (new - old).abs() > noise * old.max(1.0) }
    }

    pub fn of(
        old: (Measurement, Conditions),
        new: (Measurement, Conditions),
        clock: Clock,
    ) -> Self {
        let [old, new] = [old, new].map(|it| Estimate::new(it, clock));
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
        Self::new(statistic, old.value, new.value, noise)
    }

    /// With room for something else to have made the new time `factor` times as long.
    pub fn allowing(self, factor: f64) -> Self {
        let wider =
            Self::new(self.statistic, self.old, self.new, (1.0 + self.noise) * factor - 1.0);
        Self { is_real: self.is_real && wider.is_real, ..wider }
    }

    pub fn reversed(self) -> Self {
        Self {
            old: self.new,
            new: self.old,
            noise: self.noise * self.old / self.new.max(1.0),
            ..self
        }
    }

    pub fn is_slower(&self) -> bool {
        self.is_real && self.new > self.old
    }

    pub fn change(&self) -> f64 {
        (self.new - self.old) / self.old.max(1.0)
    }
}
