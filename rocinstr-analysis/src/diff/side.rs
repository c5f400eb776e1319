//! One side of a diff: the rows of one or more reports.

use super::noise::{BUSY, Clock, Measurement, unrest};
use crate::results::{
    Card, Function, Kernel, Outcome, Preemption, Results, Spread, SteadyTime, Step,
};
use rocinstr_core::format::WHOLE_GRAPH;
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use crate::results::Measured as Subject;

/// What the steady state's step is called, whichever function marks it.
pub const STEP: &str = "(step)";

impl Subject {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::FunctionOnDevice => "function, on device",
            Self::Kernel => "kernel",
            Self::Step => "step",
        }
    }

    pub(super) fn clock(self) -> Clock {
        if matches!(self, Self::Function | Self::Step) { Clock::Host } else { Clock::Device }
    }
}

/// How far a run got. Helpers are apart, since many a program kills its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    /// The first process, or the worst of the ranks.
    pub program: Outcome,
    /// The worst of the other processes.
    pub helpers: Outcome,
}

impl Progress {
    fn of(run: &Results) -> Self {
        let mut progress = Self::default();
        for (index, process) in run.processes.iter().enumerate() {
            let is_program = index == 0 || process.rank.is_some();
            let worst = if is_program { &mut progress.program } else { &mut progress.helpers };
            *worst = process.outcome.max(*worst);
        }
        progress
    }
}

/// A function, a kernel or the step, in one run.
pub struct Row<'a> {
    pub whole: Measurement,
    /// There is none without a timeline, or in a report that release 0.1 saved.
    pub steady: Option<&'a SteadyTime>,
}

impl Row<'_> {
    /// Whether its steady times hold no wait for a core.
    pub fn is_net_of_delays(&self) -> bool {
        self.steady.is_some_and(|it| it.calls > 0 && it.core_wait_ns.is_some())
    }
}

pub struct Run<'a> {
    pub results: &'a Results,
    pub rows: BTreeMap<(Subject, &'a str), Row<'a>>,
    unrest: BTreeMap<Subject, f64>,
}

impl<'a> Run<'a> {
    fn new(results: &'a Results, by_outermost: bool) -> Self {
        let recursion = results.recursion.iter().flatten();
        let outer_spreads: HashMap<_, _> = recursion.map(|it| (&*it.name, it.spread)).collect();
        let outer_spreads = by_outermost.then_some(&outer_spreads);
        let steady = results.steady_times.iter().map(|it| ((it.kind, &*it.name), it));
        let steady = BTreeMap::from_iter(steady);
        let mut rows = BTreeMap::new();
        let mut add = |subject, name: &'a str, whole: Option<Measurement>| {
            let steady = steady.get(&(subject, name)).copied();
            let name = if subject == Subject::Step { STEP } else { name };
            rows.extend(whole.map(|whole| ((subject, name), Row { whole, steady })));
        };
        for it in &results.functions {
            add(Subject::Function, &it.name, on_host(it, outer_spreads));
            add(Subject::FunctionOnDevice, &it.name, on_device(it, by_outermost));
        }
        results.kernels.iter().for_each(|it| add(Subject::Kernel, &it.name, of_kernel(it)));
        // Steps that overlap have no row, and their function's says more.
        for it in
            results.steady().iter().filter(|it| steady.contains_key(&(Subject::Step, &*it.name)))
        {
            add(
                Subject::Step,
                &it.name,
                measurement(it.steps, it.step_ns.saturating_mul(it.steps), None),
            );
        }

        let subjects = BTreeSet::from_iter(rows.keys().map(|key| key.0));
        let unrest_of =
            |subject| unrest(rows.iter().filter(|it| it.0.0 == subject).map(|it| &it.1.whole));
        let unrest = subjects.into_iter().map(|subject| (subject, unrest_of(subject))).collect();
        Self { results, rows, unrest }
    }

    /// See [`unrest`].
    pub fn unrest(&self, subject: Subject) -> f64 {
        self.unrest.get(&subject).copied().unwrap_or(0.0)
    }

    pub fn preemption(&self) -> Option<Preemption> {
        let Results { preemption, wall_ns, cpu_ns, involuntary_switches, .. } = *self.results;
        preemption.or_else(|| {
            Some(Preemption { wall_ns, cpu_ns: cpu_ns?, switches: involuntary_switches? })
        })
    }

    pub fn is_on_busy_machine(&self) -> bool {
        self.preemption().is_some_and(|it| it.share() > BUSY)
    }

    /// Whether several of its kernels were interrupted far more often than in another run.
    pub fn shared_device_unlike(&self, other: &Self) -> bool {
        let rate = |it: &SteadyTime| it.interrupted_calls as f64 / it.calls.max(1) as f64;
        let pairs =
            self.rows.iter().filter_map(|(key, row)| row.steady.zip(other.rows.get(key)?.steady));
        pairs.filter(|(own, its)| rate(own) > 3.0 * rate(its)).count() >= 3
    }

    /// Whether one run timed graphs whole, where the other may have timed their kernels.
    pub fn times_graphs_unlike(&self, other: &Self) -> bool {
        let has_whole = |it: &Self| it.rows.contains_key(&(Subject::Kernel, WHOLE_GRAPH));
        let has_only_whole =
            |it: &Self| has_whole(it) && it.results.kernels.iter().all(|it| it.error_ns > 0);
        let runs = [self, other];
        runs.into_iter().any(has_whole) && !runs.into_iter().all(has_only_whole)
    }

    /// Whether the device works for most of the steady state, or else of the run.
    pub fn is_device_busy(&self) -> bool {
        match self.results.steady() {
            Some(step) => step.idle_share.is_some_and(|idle| idle < 0.25),
            None => self.results.device_ns > self.results.wall_ns / 2,
        }
    }

    /// A run with no steady state is one step.
    pub fn device_ns_per_step(&self) -> f64 {
        let of_step = |it: &Step| (1.0 - it.idle_share.unwrap_or(1.0)) * it.step_ns as f64;
        self.results.steady().map_or(self.results.device_ns as f64, of_step)
    }

    /// The lowest of its cards' clocks, and of their memories'.
    pub fn clocks(&self) -> [Option<f64>; 2] {
        let lowest = |of: fn(&Card) -> Option<f64>| {
            self.results.cards.iter().filter_map(of).filter(|it| *it > 0.0).reduce(f64::min)
        };
        [lowest(|it| it.clock_mhz), lowest(|it| it.memory_clock_mhz)]
    }
}

pub struct Side<'a> {
    pub runs: Vec<Run<'a>>,
    /// The mean of each row over the runs that have it.
    pub rows: BTreeMap<(Subject, &'a str), Measurement>,
    pub dropped: u64,
    /// The worst of its runs'.
    pub progress: Progress,
    /// The functions that had a call open at the end.
    pub unfinished: BTreeSet<&'a str>,
}

impl<'a> Side<'a> {
    /// A function is measured `by_outermost` calls, or else by all.
    pub fn new(reports: &'a [Results], by_outermost: bool) -> Self {
        let runs = Vec::from_iter(reports.iter().map(|it| Run::new(it, by_outermost)));
        let mut repeats = BTreeMap::<_, Vec<_>>::new();
        for (key, row) in runs.iter().flat_map(|run| &run.rows) {
            repeats.entry(*key).or_default().push(row.whole);
        }
        let mean = |all: Vec<Measurement>| {
            let mean =
                |of: fn(&Measurement) -> f64| all.iter().map(of).sum::<f64>() / all.len() as f64;
            let (calls, total, error) =
                (mean(|it| it.calls), mean(|it| it.total), mean(|it| it.error));
            Measurement { calls, total, error, spread: None }
        };
        let functions = reports.iter().flat_map(|it| &it.functions);
        Self {
            rows: repeats.into_iter().map(|(key, all)| (key, mean(all))).collect(),
            runs,
            dropped: reports.iter().map(|it| it.dropped).fold(0, u64::saturating_add),
            progress: reports.iter().map(Progress::of).max().unwrap_or_default(),
            unfinished: functions.filter(|it| it.unfinished > 0).map(|it| &*it.name).collect(),
        }
    }
}

fn measurement(calls: u64, total_ns: u64, spread: Option<Spread>) -> Option<Measurement> {
    // A histogram's bins are wider than the changes that matter here, and the mean is exact.
    let spread = spread.filter(|it| it.binned == 0);
    (calls > 0).then_some(Measurement {
        calls: calls as f64,
        total: total_ns as f64,
        error: 0.0,
        spread,
    })
}

/// Of finished calls alone, less their waits; given `outer_spreads`, of the outermost among those.
fn on_host(
    it: &Function,
    outer_spreads: Option<&HashMap<&str, Option<Spread>>>,
) -> Option<Measurement> {
    let whole = match outer_spreads {
        Some(spreads) => {
            let spread = spreads.get(&*it.name).copied().unwrap_or(it.spread);
            measurement(it.outer_calls?, it.outer_ns?, spread)
        }
        None if it.unfinished > 0 => None,
        None => measurement(it.calls, it.total_ns.saturating_add(it.waiting_ns), it.spread),
    }?;
    // The spread is of whole calls, so it says little of what is left without their waits.
    let total = (whole.total - it.blocked_ns as f64).max(0.0);
    Some(Measurement {
        total,
        error: it.error_ns as f64,
        spread: whole.spread.filter(|_| total >= 0.99 * whole.total),
        ..whole
    })
}

fn on_device(it: &Function, by_outermost: bool) -> Option<Measurement> {
    let calls = it.outer_calls.filter(|_| by_outermost).unwrap_or(it.calls);
    let whole = measurement(calls, it.device_ns, None)
        .filter(|_| it.unfinished == 0 && it.device_ns > 0)?;
    Some(Measurement { error: it.device_error_ns as f64, ..whole })
}

fn of_kernel(it: &Kernel) -> Option<Measurement> {
    let whole = measurement(it.launches.saturating_sub(it.counted), it.device_ns, it.spread)?;
    Some(Measurement { error: it.error_ns as f64, ..whole })
}
