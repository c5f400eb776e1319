//! One side of a diff: the rows of one or more reports.

use super::noise::{Clock, Conditions, Estimate, Measurement, Spread, unrest};
use crate::{input, report};
use anyhow::Context;
use rocinstr_core::reader::Cut;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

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
struct Report {
    wall_ns: f64,
    device_ns: f64,
    dropped: u64,
    cpu_ns: Option<f64>,
    involuntary_switches: Option<f64>,
    functions: Vec<Row>,
    kernels: Vec<Row>,
}

impl Report {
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
    /// The most that one of its runs can have lost to other programs.
    pub preempted: f64,
}

impl Side {
    pub fn load(paths: &[&PathBuf]) -> anyhow::Result<Self> {
        let mut side = Self::default();
        let mut runs: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for path in paths {
            let report = load_report(path)?;
            side.wall += report.wall_ns / paths.len() as f64;
            side.device += report.device_ns / paths.len() as f64;
            side.preempted = side.preempted.max(report.preempted());
            side.dropped = side.dropped.saturating_add(report.dropped);
            for (subject, rows) in [
                (Subject::Function, &report.functions),
                (Subject::FunctionOnDevice, &report.functions),
                (Subject::Kernel, &report.kernels),
            ] {
                let measured: Vec<_> =
                    rows.iter().filter_map(|row| Some((row, row.measurement(subject)?))).collect();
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
        Ok(side)
    }
}

impl Row {
    fn measurement(&self, subject: Subject) -> Option<Measurement> {
        let (total, spread) = match subject {
            Subject::Function => (self.total_ns? + self.waiting_ns, self.spread),
            Subject::FunctionOnDevice => (Some(self.device_ns).filter(|&time| time > 0.0)?, None),
            Subject::Kernel => (self.device_ns, self.spread),
        };
        let calls = self.calls - self.counted;
        (calls > 0.0).then_some(Measurement { calls, total, spread })
    }
}

/// A run's report, or one that was saved as JSON.
fn load_report(path: &Path) -> anyhow::Result<Report> {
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
