//! A report's figures, as types. Each field has the name and meaning that it has in JSON.

use crate::Error;
use rocinstr_core::Filter;
use rocinstr_core::symbol::short_name;
use serde::Deserialize;
use std::time::Duration;

/// The figures of a run, summed over its processes by name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// From the first process's start to the last one's end.
    pub wall_ns: u64,
    /// The sum of all device work.
    pub device_ns: u64,
    /// How many things are missing from the recording.
    pub dropped: u64,
    /// The CPU time, if the processes exited normally and the run is not cut.
    pub cpu_ns: Option<u64>,
    /// How often the system took the CPU from one of its threads; known as `cpu_ns` is.
    pub involuntary_switches: Option<u64>,
    /// The annotated functions, by self time.
    pub functions: Vec<Function>,
    /// The kernels, by device time.
    pub kernels: Vec<Kernel>,
    /// The functions that call themselves. `None` in a report that release 0.1 saved.
    pub recursion: Option<Vec<Recursive>>,
    /// By rank, then by start.
    #[serde(default)]
    pub processes: Vec<Process>,
}

impl Results {
    /// Reads what `report --format json` wrote.
    pub fn from_json(json: &[u8]) -> Result<Self, Error> {
        serde_json::from_slice(json).map_err(|error| Error::NotAReport(error.to_string()))
    }

    /// The function with this name, or else the only one that it matches as a filter's pattern:
    /// `decode` finds `app::model::decode`.
    pub fn function(&self, name: &str) -> Result<&Function, Error> {
        find("function", name, &self.functions, |it| &it.name)
    }

    /// Likewise for a kernel: `gemm` finds `gemm<float>(float*, int)`.
    pub fn kernel(&self, name: &str) -> Result<&Kernel, Error> {
        find("kernel", name, &self.kernels, |it| &it.name)
    }
}

fn find<'a, Row>(
    kind: &'static str,
    name: &str,
    rows: &'a [Row],
    name_of: fn(&Row) -> &String,
) -> Result<&'a Row, Error> {
    if let Some(exact) = rows.iter().find(|row| name_of(row) == name) {
        return Ok(exact);
    }
    let filter = Filter::new(name);
    let is_match = |full: &str| filter.asks_for(full, "") || filter.asks_for(short_name(full), "");
    let matches: Vec<_> = rows.iter().filter(|row| is_match(name_of(row))).collect();
    let name = name.to_owned();
    match matches[..] {
        [only] => Ok(only),
        [] => Err(Error::NotFound { kind, name }),
        _ => {
            let matches = matches.into_iter().map(name_of).cloned().collect();
            Err(Error::Ambiguous { name, matches })
        }
    }
}

/// An annotated function, over all its callers.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Function {
    /// Its path, or the name that its annotation gives.
    pub name: String,
    /// The calls that began.
    pub calls: u64,
    /// Those that had not ended when the recording did.
    pub unfinished: u64,
    /// Its time on a thread, with callees. Recursion counts once.
    pub total_ns: u64,
    /// The same without callees.
    pub self_ns: u64,
    /// The device time of all that it and its callees launched.
    pub device_ns: u64,
    /// A future's time between polls.
    pub waiting_ns: u64,
    /// Its and its callees' time in calls that wait for a device or another process.
    pub blocked_ns: u64,
    /// The mean length of its finished calls.
    pub mean_ns: Option<u64>,
    /// The finished calls that were not inside another of its calls.
    pub outer_calls: Option<u64>,
    /// The sum of their lengths.
    pub outer_ns: Option<u64>,
    /// The lengths of the finished calls that the timeline has.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

impl Function {
    /// The median length of a call. A future's runs from its first poll to its end.
    pub fn median(&self) -> Result<Duration, Error> {
        median(&self.name, self.spread)
    }
}

/// A kernel, over all its launches.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Kernel {
    /// Its demangled name.
    pub name: String,
    /// How often it ran.
    pub launches: u64,
    /// The launches that counters or a capture slowed. No time here includes theirs.
    pub counted: u64,
    /// The sum of its times on the device.
    pub device_ns: u64,
    /// The times of the launches that the timeline has.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

impl Kernel {
    /// The median time of a launch on the device.
    pub fn median(&self) -> Result<Duration, Error> {
        median(&self.name, self.spread)
    }
}

fn median(name: &str, spread: Option<Spread>) -> Result<Duration, Error> {
    let spread = spread.ok_or_else(|| Error::NoTimes(name.to_owned()))?;
    Ok(Duration::from_nanos(spread.p50_ns))
}

/// A function that calls itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Recursive {
    /// As [`Function::name`].
    pub name: String,
    /// The lengths of its outermost calls.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

/// How some durations are spread: exact for up to 512 of them, and within 0.8% for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Spread {
    /// How many there are.
    pub samples: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The 10th percentile.
    pub p10_ns: u64,
    /// The median.
    pub p50_ns: u64,
    /// The 90th percentile.
    pub p90_ns: u64,
    /// The 99th percentile.
    pub p99_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The low end of the median's 99% confidence interval.
    pub p50_low_ns: u64,
    /// Its high end.
    pub p50_high_ns: u64,
    /// The standard deviation.
    pub stddev_ns: u64,
}

/// One process of the run.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "SavedProcess")]
#[non_exhaustive]
pub struct Process {
    /// Its rank, or its program and id.
    pub name: String,
    /// Its rank in a parallel job.
    pub rank: Option<u32>,
    /// How far it got.
    pub outcome: Outcome,
}

/// A report that release 0.1 saved has `exit` alone.
#[derive(Deserialize)]
struct SavedProcess {
    name: String,
    rank: Option<u32>,
    exit: String,
    outcome: Option<Outcome>,
}

impl From<SavedProcess> for Process {
    fn from(SavedProcess { name, rank, exit, outcome }: SavedProcess) -> Self {
        let by_exit = if exit == "normal" { Outcome::Finished } else { Outcome::CutOff };
        Self { name, rank, outcome: outcome.unwrap_or(by_exit) }
    }
}

/// How far a process got, from best to worst. Runs that differ in this did not do the same work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Other threads may have been parked inside spans.
    #[default]
    Finished,
    /// Its status was 0, but its main thread was inside a span, as after `process::exit`.
    ExitedInSpan,
    /// Its status was not 0, as after a panic.
    Failed,
    /// It was killed, crashed or is still running.
    CutOff,
}
