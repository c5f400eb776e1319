//! Tells a change from noise, part by part.
//!
//! Both runs did the same work in each part, so the ratio of their times would be the same in all
//! parts on a quiet machine. How much it varies says how far the machine's speed moves, and a whole
//! run may be off by as much: so that noise is not divided by the number of parts.

use super::noise::{Clock, Comparison};
use crate::results::{Part, Spread, SteadyTime};

/// With fewer parts in common, their ratios' spread says nothing.
const ENOUGH_PARTS: usize = 5;
/// How far the layout of memory and the state of caches move a whole run.
const HOST_DRIFT: f64 = 0.04;
const DEVICE_DRIFT: f64 = 0.03;
/// Where the ratios vary more than this, most calls were delayed, and maybe all of them.
const RESTLESS: f64 = 0.1;
/// About the least time for which another program takes a core.
pub const SHORTEST_DELAY_NS: f64 = 500e3;

/// What a kernel may lose to caches that another program has emptied.
const COLD_START_NS: f64 = 2e3;
/// How much a program on a core's other hardware thread can slow this one.
const SHARED_CORE: f64 = 2.0;

/// One row in two runs, the one that may be slower second.
#[derive(Clone, Copy)]
pub struct Pair<'a>(pub &'a SteadyTime, pub &'a SteadyTime);

/// The ratios of the parts.
#[derive(Clone, Copy)]
struct Ratios {
    median: f64,
    /// Of their logarithms.
    deviation: f64,
    count: usize,
}

fn median(values: &[f64]) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] + values[(values.len() - 1) / 2]) / 2.0
}

impl Ratios {
    fn of(ratios: impl Iterator<Item = Option<f64>>) -> Option<Self> {
        let ratios =
            Some(Vec::from_iter(ratios.flatten())).filter(|it| it.len() >= ENOUGH_PARTS)?;
        let (median, count) = (median(&ratios), ratios.len());
        let mut squares = Vec::from_iter(ratios.iter().map(|it| (it / median).ln().powi(2)));
        // The furthest eighth are left out, and the factor makes up for that.
        squares.sort_by(f64::total_cmp);
        let kept = &squares[..count - count / 8];
        let deviation = 1.3 * (kept.iter().sum::<f64>() / kept.len() as f64).sqrt();
        Some(Self { median, deviation, count })
    }

    /// The relative change that `deviations` of them could explain. A few parts need more.
    fn noise(&self, drift: f64, deviations: f64) -> f64 {
        (drift + (deviations - 0.5 + 8.0 / self.count as f64) * self.deviation).exp_m1()
    }
}

type Statistic = fn(&Part) -> u64;
const QUICK: Statistic = |part| part.quick_ns;
const MEAN: Statistic = |part| part.mean_ns;

impl Pair<'_> {
    pub fn reversed(self) -> Self {
        Self(self.1, self.0)
    }

    fn times(&self, of: Statistic) -> impl Iterator<Item = Option<[f64; 2]>> {
        let both = self.0.parts.iter().zip(&self.1.parts);
        both.map(move |(old, new)| {
            Some([of(old.as_ref()?), of(new.as_ref()?)].map(|ns| ns.max(1) as f64))
        })
    }

    fn ratios(&self, of: Statistic) -> impl Iterator<Item = Option<f64>> {
        self.times(of).map(|it| it.map(|[old, new]| new / old))
    }

    /// How much the speed of its quick calls varies from part to part; `None` if it has too few.
    pub fn deviation(&self) -> Option<f64> {
        Some(Ratios::of(self.ratios(QUICK))?.deviation)
    }

    fn by(
        &self,
        statistic: &'static str,
        of: Statistic,
        drift: f64,
        clock: Clock,
    ) -> Option<Comparison> {
        let ratios = Ratios::of(self.ratios(of))?;
        let old = median(&Vec::from_iter(self.times(of).flatten().map(|it| it[0])));
        let noise = ratios.noise(drift, 2.5) + 2.0 * clock.resolution() / old;
        Some(Comparison::new(statistic, old, old * ratios.median, noise))
    }

    /// The ratios of the quickest calls, and of the 10th percentiles.
    fn floors(&self) -> Option<[f64; 2]> {
        let (old, new) = self.0.spread.zip(self.1.spread)?;
        let ratio = |of: fn(Spread) -> u64| of(new).max(1) as f64 / of(old).max(1) as f64;
        Some([ratio(|it| it.min_ns), ratio(|it| it.p10_ns)])
    }

    /// Other programs only ever add time, so the quickest calls show what a call costs, if they agree.
    fn by_floor(&self) -> Option<Comparison> {
        let (old, new) =
            self.0.spread.zip(self.1.spread).filter(|it| it.0.samples.min(it.1.samples) >= 20)?;
        let width = |it: Spread| (it.p10_ns.max(1) as f64 / it.min_ns.max(1) as f64).ln();
        let noise = (HOST_DRIFT + 2.0 * (width(old) + width(new))).exp_m1();
        let noise = noise + 2.0 * Clock::Host.resolution() / old.p10_ns.max(1) as f64;
        let mut it =
            Comparison::new("10th percentile", old.p10_ns as f64, new.p10_ns as f64, noise);
        it.is_real &= self.floors()?[0] > 1.0 + noise;
        Some(it)
    }

    /// Against another function whose speed rose and fell with this one's, and so with the machine's.
    fn beside(&self, other: &Self) -> Option<Comparison> {
        let relative =
            self.ratios(QUICK).zip(other.ratios(QUICK)).map(|(own, its)| Some(own? / its?));
        let (relative, alone) = (Ratios::of(relative)?, Ratios::of(self.ratios(QUICK))?);
        let ([least, low], [its_least, its_low]) = (self.floors()?, other.floors()?);
        let old = self.0.spread?.p10_ns as f64;
        let noise = relative.noise(HOST_DRIFT, 0.5).max(0.1)
            + 2.0 * Clock::Host.resolution() / old.max(1.0);
        // A slower machine does not slow all code alike.
        let unlike = (alone.median / relative.median).max(1.0).powf(0.75);
        let it = Comparison::new("time beside the others", old, old * relative.median, noise);
        let mut it = it.allowing(unlike);
        it.is_real &= relative.deviation < 0.75 * alone.deviation
            && it.noise < 0.5
            // It is this one that moved, and its quickest calls agree.
            && low > its_low.max(1.0 / its_low)
            && (low / its_low).min(least / its_least) > 1.0 + noise / 2.0
            && least / its_least > 1.1;
        Some(it)
    }

    /// The comparison that shows it to be slower on the host, or else the usual one. `delays` are
    /// the factors by which waiting for a core may have slowed its quick calls, and its mean.
    pub fn on_host(&self, others: &[Pair], delays: [f64; 2], is_busy: bool) -> Option<Comparison> {
        let allow_for_delay = |it: Comparison| match it.new - it.old > SHORTEST_DELAY_NS {
            true => it.allowing(delays[0]),
            false => it,
        };
        let quick = self.by("lower quartile", QUICK, HOST_DRIFT, Clock::Host)?;
        let [least, low] = self.floors().unwrap_or([f64::MAX; 2]);
        let is_restless = self.deviation()? > RESTLESS;
        // Quickest calls that kept their time show a machine that was slow for all the others.
        let is_mostly_slow = low / least > 1.3;
        let mut quick =
            quick.allowing(if is_restless || is_mostly_slow { SHARED_CORE } else { 1.0 });
        quick.is_real &= least > 1.02 && low > 1.0 + HOST_DRIFT;
        let mean = self.by("mean", MEAN, 2.0 * HOST_DRIFT, Clock::Host)?;
        let mean = mean.allowing(delays[1] * if is_restless { SHARED_CORE } else { 1.0 });
        let rest = others.iter().filter(|it| it.0.name != self.0.name);
        let least_rise = rest.clone().filter_map(Pair::floors).flatten().reduce(f64::min);
        let common = least_rise.filter(|_| is_restless).unwrap_or(1.0).clamp(1.0, SHARED_CORE);
        // Other programs can slow a whole run evenly, through its caches. One other function may just
        // be this one's caller.
        let rises = rest.filter_map(|it| Some(Ratios::of(it.ratios(QUICK))?.median));
        let is_comparable = is_busy && rises.clone().count() >= 2;
        let even = rises.reduce(f64::min).filter(|_| is_comparable).unwrap_or(1.0);
        let even = even.clamp(1.0, SHARED_CORE);
        let (quick, mean) = (quick.allowing(even), mean.allowing(even));
        let floor = self.by_floor().map(|it| it.allowing(common.max(even)));
        let besides = others.iter().filter_map(|other| self.beside(other));
        // Shorter calls escape the delays that long ones suffer.
        let besides = besides.filter(|it| it.new - it.old <= SHORTEST_DELAY_NS || delays[0] == 1.0);
        let mut all = [quick].into_iter().chain(floor).chain(besides).map(allow_for_delay);
        Some(match all.find(Comparison::is_slower) {
            // Some calls got far slower than the rest.
            found
                if mean.is_slower() && found.is_none_or(|it| mean.change() > 2.0 * it.change()) =>
            {
                mean
            }
            found => found.unwrap_or(allow_for_delay(quick)),
        })
    }

    /// On a device. One that other programs share stretches some launches, but not the quickest.
    pub fn on_device(&self, is_shared: bool) -> Option<Comparison> {
        match is_shared {
            true => (self.by("lower quartile", QUICK, DEVICE_DRIFT, Clock::Device))
                .map(|it| it.allowing(1.0 + COLD_START_NS / it.old)),
            false => self.by("mean", MEAN, DEVICE_DRIFT, Clock::Device),
        }
    }
}
