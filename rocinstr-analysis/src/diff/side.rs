//! One side of a diff: the rows of one or more reports.

use super::noise::{Clock, Conditions, Estimate, Measurement, Spread, unrest};
use crate::input;
use crate::report::{self, Outcome};
use anyhow::Context;
use rocinstr_core::reader::Cut;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::path::Path;

/// About the longest that Linux lets another program run before it comes back.
const TIME_SLICE_NS: f64 = 20e6;

/// What a row measures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Function,
    /// The device time of all that a function launched.
    FunctionOnDevice,
    Kernel,
}

impl Subject {
    pub fn label(self) -> &'static str {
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

#[derive(Deserialize)]
pub struct Report {
    wall_ns: f64,
    device_ns: f64,
    dropped: u64,
    cpu_ns: Option<f64>,
    involuntary_switches: Option<f64>,
    functions: Vec<Row>,
    kernels: Vec<Row>,
    /// `None` in a report of 0.1, which did not tell a function's outermost calls from the others.
    recursion: Option<Vec<Recursive>>,
    #[serde(default)]
    processes: Vec<Process>,
}

#[derive(Deserialize)]
struct Recursive {
    name: String,
    /// Of its outermost calls.
    #[serde(flatten)]
    spread: Option<Spread>,
}

#[derive(Deserialize)]
struct Process {
    exit: String,
    outcome: Option<Outcome>,
    rank: Option<u32>,
}

/// How far a run got. Helpers are apart, since many a program kills its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Progress {
    /// The first process, or the worst of the ranks.
    pub program: Outcome,
    /// The worst of the other processes.
    pub helpers: Outcome,
}

impl Report {
    pub fn knows_recursion(&self) -> bool {
        self.recursion.is_some()
    }

    fn progress(&self) -> Progress {
        let mut progress = Progress::default();
        for (index, process) in self.processes.iter().enumerate() {
            let by_exit =
                if process.exit == "normal" { Outcome::Finished } else { Outcome::CutOff };
            let is_program = index == 0 || process.rank.is_some();
            let worst = if is_program { &mut progress.program } else { &mut progress.helpers };
            *worst = process.outcome.unwrap_or(by_exit).max(*worst);
        }
        progress
    }

    /// The largest share of its time that the run can have lost to other programs.
    fn preempted(&self) -> f64 {
        let Some((cpu, switches)) = self.cpu_ns.zip(self.involuntary_switches) else { return 0.0 };
        let lost = switches * TIME_SLICE_NS;
        // One thread cannot have lost more than the time that it did not run.
        let lost =
            if cpu < 1.1 * self.wall_ns { lost.min((self.wall_ns - cpu).max(0.0)) } else { lost };
        lost / (cpu + lost).max(self.wall_ns).max(1.0)
    }
}

#[derive(Deserialize)]
struct Row {
    name: String,
    #[serde(alias = "launches")]
    calls: f64,
    #[serde(default)]
    counted: f64,
    #[serde(default)]
    unfinished: f64,
    outer_calls: Option<f64>,
    outer_ns: Option<f64>,
    total_ns: Option<f64>,
    #[serde(default)]
    waiting_ns: f64,
    device_ns: f64,
    #[serde(flatten)]
    spread: Option<Spread>,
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
    pub fn new(reports: &[Report], by_outermost: bool) -> Self {
        let mut side = Self::default();
        let mut runs: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for report in reports {
            side.progress = side.progress.max(report.progress());
            let unfinished = report.functions.iter().filter(|row| row.unfinished > 0.0);
            side.unfinished.extend(unfinished.map(|row| row.name.clone()));
            let recursion = report.recursion.iter().flatten();
            let outer_spreads: HashMap<_, _> = recursion.map(|it| (&*it.name, it.spread)).collect();
            let outer_spreads = by_outermost.then_some(&outer_spreads);
            side.wall += report.wall_ns / reports.len() as f64;
            side.device += report.device_ns / reports.len() as f64;
            side.preempted = side.preempted.max(report.preempted());
            side.dropped = side.dropped.saturating_add(report.dropped);
            for (subject, rows) in [
                (Subject::Function, &report.functions),
                (Subject::FunctionOnDevice, &report.functions),
                (Subject::Kernel, &report.kernels),
            ] {
                let measured: Vec<_> = rows
                    .iter()
                    .filter_map(|row| Some((row, row.measurement(subject, outer_spreads)?)))
                    .collect();
                let conditions = Conditions {
                    unrest: unrest(measured.iter().map(|(_, measurement)| measurement)),
                    preempted: if subject == Subject::Function { report.preempted() } else { 0.0 },
                };
                for (row, measurement) in measured {
                    runs.entry((subject, row.name.clone()))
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

impl Row {
    /// Of finished calls alone; given `outer_spreads`, of the outermost among those.
    fn measurement(
        &self,
        subject: Subject,
        outer_spreads: Option<&HashMap<&str, Option<Spread>>>,
    ) -> Option<Measurement> {
        let is_all_finished = self.unfinished == 0.0;
        let calls = outer_spreads.and(self.outer_calls).unwrap_or(self.calls) - self.counted;
        let (total, spread) = match (subject, outer_spreads) {
            (Subject::Function, Some(spreads)) => {
                (self.outer_ns?, spreads.get(&*self.name).copied().unwrap_or(self.spread))
            }
            (Subject::Function, None) if is_all_finished => {
                (self.total_ns? + self.waiting_ns, self.spread)
            }
            (Subject::FunctionOnDevice, _) if is_all_finished && self.device_ns > 0.0 => {
                (self.device_ns, None)
            }
            (Subject::Kernel, _) => (self.device_ns, self.spread),
            _ => return None,
        };
        (calls > 0.0).then_some(Measurement { calls, total, spread })
    }
}

/// A run's report, or one that was saved as JSON.
pub fn load_report(path: &Path) -> anyhow::Result<Report> {
    let mut json = Vec::new();
    if path.is_file()
        && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    {
        let file = std::fs::File::open(path).map(encoding_rs_io::DecodeReaderBytes::new);
        file.and_then(|mut file| file.read_to_end(&mut json))
            .with_context(|| format!("cannot read {}", path.display()))?;
    } else {
        json = report::build(&*input::open(Some(path))?, &Cut::default())?.to_json();
    }
    serde_json::from_slice(&json)
        .with_context(|| format!("{} is not the output of `report --format json`", path.display()))
}
