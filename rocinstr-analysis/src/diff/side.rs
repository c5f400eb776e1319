//! One side of a diff: the rows of one or more reports.

use super::noise::{Clock, Conditions, Estimate, Measurement, unrest};
use crate::results::{Function, Kernel, Outcome, Results, Spread};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// About the longest that Linux lets another program run before it comes back.
const TIME_SLICE_NS: f64 = 20e6;

/// What a row measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Subject {
    /// The time of a function on the host.
    Function,
    /// The device time of all that a function launched.
    FunctionOnDevice,
    /// The device time of a kernel.
    Kernel,
}

impl Subject {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Function => "function",
            Self::FunctionOnDevice => "function, on device",
            Self::Kernel => "kernel",
        }
    }

    fn clock(self) -> Clock {
        if self == Self::Function { Clock::Host } else { Clock::Device }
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

/// The largest share of its time that a run can have lost to other programs.
fn preempted(run: &Results) -> f64 {
    let Some((cpu, switches)) = run.cpu_ns.zip(run.involuntary_switches) else { return 0.0 };
    let (wall, cpu, lost) = (run.wall_ns as f64, cpu as f64, switches as f64 * TIME_SLICE_NS);
    // One thread cannot have lost more than the time that it did not run.
    let lost = if cpu < 1.1 * wall { lost.min((wall - cpu).max(0.0)) } else { lost };
    lost / (cpu + lost).max(wall).max(1.0)
}

#[derive(Default)]
pub struct Side {
    pub rows: BTreeMap<(Subject, String), Estimate>,
    /// The mean of its runs' lengths.
    pub wall: f64,
    /// The mean of its runs' device times.
    pub device: f64,
    pub dropped: u64,
    /// The worst of its runs'.
    pub progress: Progress,
    /// The functions that had a call open at the end.
    pub unfinished: BTreeSet<String>,
    /// The most that one of its runs can have lost to other programs.
    pub preempted: f64,
}

impl Side {
    /// A function is measured `by_outermost` calls, or else by all.
    pub fn new(reports: &[Results], by_outermost: bool) -> Self {
        let mut side = Self::default();
        let mut runs: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for report in reports {
            side.progress = side.progress.max(Progress::of(report));
            let unfinished = report.functions.iter().filter(|row| row.unfinished > 0);
            side.unfinished.extend(unfinished.map(|row| row.name.clone()));
            let recursion = report.recursion.iter().flatten();
            let outer_spreads: HashMap<_, _> = recursion.map(|it| (&*it.name, it.spread)).collect();
            let outer_spreads = by_outermost.then_some(&outer_spreads);
            side.wall += report.wall_ns as f64 / reports.len() as f64;
            side.device += report.device_ns as f64 / reports.len() as f64;
            side.preempted = side.preempted.max(preempted(report));
            side.dropped = side.dropped.saturating_add(report.dropped);
            let functions = |measure: &dyn Fn(&Function) -> Option<Measurement>| -> Vec<_> {
                report.functions.iter().filter_map(|it| Some((&it.name, measure(it)?))).collect()
            };
            let kernels = report.kernels.iter().filter_map(|it| Some((&it.name, of_kernel(it)?)));
            for (subject, measured) in [
                (Subject::Function, functions(&|it| on_host(it, outer_spreads))),
                (Subject::FunctionOnDevice, functions(&|it| on_device(it, by_outermost))),
                (Subject::Kernel, kernels.collect()),
            ] {
                let conditions = Conditions {
                    unrest: unrest(measured.iter().map(|(_, measurement)| measurement)),
                    preempted: if subject == Subject::Function { preempted(report) } else { 0.0 },
                };
                for (name, measurement) in measured {
                    runs.entry((subject, name.clone()))
                        .or_default()
                        .push((measurement, conditions));
                }
            }
        }
        for ((subject, name), runs) in runs {
            side.rows.insert((subject, name), Estimate::new(&runs, subject.clock()));
        }
        side
    }
}

fn measurement(calls: u64, total_ns: u64, spread: Option<Spread>) -> Option<Measurement> {
    // A histogram's bins are wider than the changes that matter here, and the mean is exact.
    let spread = spread.filter(|it| it.binned == 0);
    (calls > 0).then_some(Measurement { calls: calls as f64, total: total_ns as f64, spread })
}

/// Of finished calls alone; given `outer_spreads`, of the outermost among those.
fn on_host(
    it: &Function,
    outer_spreads: Option<&HashMap<&str, Option<Spread>>>,
) -> Option<Measurement> {
    match outer_spreads {
        Some(spreads) => {
            let spread = spreads.get(&*it.name).copied().unwrap_or(it.spread);
            measurement(it.outer_calls?, it.outer_ns?, spread)
        }
        None if it.unfinished > 0 => None,
        None => measurement(it.calls, it.total_ns.saturating_add(it.waiting_ns), it.spread),
    }
}

fn on_device(it: &Function, by_outermost: bool) -> Option<Measurement> {
    let calls = it.outer_calls.filter(|_| by_outermost).unwrap_or(it.calls);
    measurement(calls, it.device_ns, None).filter(|_| it.unfinished == 0 && it.device_ns > 0)
}

fn of_kernel(it: &Kernel) -> Option<Measurement> {
    measurement(it.launches.saturating_sub(it.counted), it.device_ns, it.spread)
}
