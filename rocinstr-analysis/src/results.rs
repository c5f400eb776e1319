//! A report's figures, as types. Each field has the name and meaning that it has in JSON.

pub(crate) mod baseline;

pub use baseline::{Measured, Part, Preemption, SteadyTime};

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
    /// How far that may be off, 19 times in 20. It is 0 unless mode `light` timed only a sample.
    #[serde(default)]
    pub device_error_ns: u64,
    /// The launches that it did not time.
    #[serde(default)]
    pub estimated_launches: u64,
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
    /// The native functions, by self time, if the run was sampled.
    #[serde(default)]
    pub samples: Vec<Sampled>,
    /// By rank, then by start.
    #[serde(default)]
    pub processes: Vec<Process>,
    /// The steady state of each process that has one. That which did most of the work comes first.
    #[serde(default)]
    pub steps: Vec<Step>,
    /// What each function of that process takes in one steady step.
    #[serde(default)]
    pub step_functions: Vec<StepFunction>,
    /// Likewise for each kernel.
    #[serde(default)]
    pub step_kernels: Vec<StepKernel>,
    /// What `diff` compares, for all that the timeline has enough of.
    #[serde(default)]
    pub steady_times: Vec<SteadyTime>,
    /// The process that may have waited longest for a core. A cut to some calls keeps this.
    #[serde(flatten)]
    pub preemption: Option<Preemption>,
    /// The physical GPUs.
    #[serde(default)]
    pub cards: Vec<Card>,
}

impl Results {
    /// Reads what `report --format json` wrote.
    pub fn from_json(json: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Split {
            split_by: String,
        }
        if let Ok(Split { split_by }) = serde_json::from_slice(json) {
            return Err(Error::NotAReport(format!(
                "its rows are split by {split_by:?}; save it without --by"
            )));
        }
        serde_json::from_slice(json).map_err(|error| Error::NotAReport(error.to_string()))
    }

    /// The steady state of the process that did most of the work, if it repeats a step.
    pub fn steady(&self) -> Option<&Step> {
        self.steps
            .first()
            .filter(|_| !self.step_functions.is_empty() || !self.step_kernels.is_empty())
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

/// A native function, over all its callers. Its times on the host are estimated from samples.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Sampled {
    /// Demangled.
    pub name: String,
    /// Running its own code, and that which is inlined into it.
    pub self_ns: u64,
    /// Running, with its callees.
    pub total_ns: u64,
    /// Blocked, with its callees.
    pub blocked_ns: u64,
    /// The device time of all that it launched, with its callees.
    pub device_ns: u64,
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
    /// The calls that mode `light` did not time. Those times include an estimate of theirs.
    #[serde(default)]
    pub estimated_calls: u64,
    /// How far that may put them off, 19 times in 20.
    #[serde(default)]
    pub error_ns: u64,
    /// The device time of all that it and its callees launched.
    pub device_ns: u64,
    /// How far that may be off, as [`Kernel::error_ns`].
    #[serde(default)]
    pub device_error_ns: u64,
    /// The part of that time which another thread launched while it waited, and is its by inference.
    #[serde(default)]
    pub inferred_ns: u64,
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
    /// The lengths of the finished calls.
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
    /// Its demangled name; or `(graph)`, for the launches of graphs that `light` timed whole.
    pub name: String,
    /// How often it ran.
    pub launches: u64,
    /// The launches that counters or a capture slowed. No time here includes theirs.
    pub counted: u64,
    /// The sum of its times on the device.
    pub device_ns: u64,
    /// The launches that mode `light` did not time. That sum includes an estimate of theirs.
    #[serde(default)]
    pub estimated_launches: u64,
    /// How far the sum may be off, 19 times in 20. It is 0 unless `light` sampled this kernel.
    #[serde(default)]
    pub error_ns: u64,
    /// The times of those of its launches that were timed.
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

/// A process's steady state: its repeating step, after the warm-up.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The function or kernel that marks it. A step runs from one of its calls to the next.
    pub name: String,
    /// As [`Process::name`].
    pub process: String,
    /// How many steady steps there are.
    pub steps: u64,
    /// How many slower ones came before them.
    pub warm_up_steps: u64,
    /// When the first steady step began.
    pub from_ns: u64,
    /// When the device had finished the last.
    pub to_ns: u64,
    /// The mean time for a step, with stretched launches counted as usual ones.
    pub step_ns: u64,
    /// What limits it, if one thing does.
    pub limit: Option<Limit>,
    /// The most that a step would save without that limit.
    pub gain_ns: Option<u64>,
    /// The share of the time that its busiest device is idle.
    pub idle_share: Option<f64>,
    /// Whether the shares and the times by function come from every event, and not from a sample.
    #[serde(deserialize_with = "one_is_true")]
    pub is_exact: bool,
    /// The time from each of the first 4,096 steps to the next on the host; or the length of each,
    /// if they overlap.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

fn one_is_true<'de, D: serde::Deserializer<'de>>(number: D) -> Result<bool, D::Error> {
    Ok(u8::deserialize(number)? == 1)
}

/// What limits a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// Kernels keep the device busy.
    Gpu,
    /// The device idles between many short launches.
    Launching,
    /// Copies run with no kernel beside them.
    Copies,
    /// The program's own code on the host.
    HostWork,
    /// Another thread or process, I/O, a lock or an `.await`.
    Waiting,
}

impl Limit {
    /// As a report's JSON has it.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Gpu => "gpu",
            Self::Launching => "launching",
            Self::Copies => "copies",
            Self::HostWork => "host_work",
            Self::Waiting => "waiting",
        }
    }
}

/// A function in one steady step. It dereferences to its [`OwnTime`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct StepFunction {
    /// As [`Function::name`].
    pub name: String,
    /// Its calls in a step.
    pub calls: f64,
    /// Where its time went.
    #[serde(flatten)]
    pub time: OwnTime,
    /// The lengths of its calls in the steady state, with their callees.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

impl std::ops::Deref for StepFunction {
    type Target = OwnTime;

    fn deref(&self) -> &OwnTime {
        &self.time
    }
}

/// A function's own time, without annotated callees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct OwnTime {
    /// In its own code, as far as is known. A sleep or a lock looks the same.
    pub running_ns: u64,
    /// In calls into runtimes that do not block.
    pub runtime_ns: u64,
    /// In calls that wait for a device or another process.
    pub blocked_ns: u64,
    /// Blocked on a full launch queue, as inferred from the timing.
    pub queue_full_ns: u64,
    /// Waiting for another thread, as inferred from contexts and the timing.
    pub joining_ns: u64,
    /// A future's time between polls, less that of the annotated futures that it awaits.
    pub awaiting_ns: u64,
    /// The device time of what it launched itself.
    pub device_ns: u64,
}

impl OwnTime {
    /// In the order of the table `step_functions`.
    pub(crate) fn parts_mut(&mut self) -> [&mut u64; 7] {
        let Self {
            running_ns,
            runtime_ns,
            blocked_ns,
            queue_full_ns,
            joining_ns,
            awaiting_ns,
            device_ns,
        } = self;
        [running_ns, runtime_ns, blocked_ns, queue_full_ns, joining_ns, awaiting_ns, device_ns]
    }

    pub(crate) fn parts(mut self) -> [u64; 7] {
        self.parts_mut().map(|ns| *ns)
    }

    pub(crate) fn divided_by(mut self, count: u64) -> Self {
        self.parts_mut().into_iter().for_each(|ns| *ns /= count);
        self
    }
}

/// A kernel in one steady step.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct StepKernel {
    /// As [`Kernel::name`].
    pub name: String,
    /// Its launches in a step.
    pub launches: f64,
    /// Their time, with stretched launches counted as usual ones.
    pub device_ns: u64,
    /// The times of its launches in the steady state.
    #[serde(flatten)]
    pub spread: Option<Spread>,
}

/// A physical GPU, over all the processes that used it. Its sensors see other programs' work too.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Card {
    /// Its number; in a run of several processes, its bus address and host.
    pub name: String,
    /// The product's name.
    pub model: String,
    /// The name of its host.
    pub host: String,
    /// Its PCI address.
    pub bus_id: Option<String>,
    /// Its vendor's id for it.
    pub uuid: Option<String>,
    /// The joules that it used, from the run's first use of it to the last exit.
    pub energy_j: Option<f64>,
    /// The mean of its power in that time.
    pub power_w: Option<f64>,
    /// The mean clock of its compute units: in the steady state, if it was read there.
    pub clock_mhz: Option<f64>,
    /// The same of its memory.
    pub memory_clock_mhz: Option<f64>,
}

/// How some durations are spread: exact for up to 512 of them, and within 0.8% for more.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Spread {
    /// How many there are.
    pub samples: u64,
    /// How many of them come from the journal's histograms, and not from its timeline: all or none.
    /// Those are within 6%, or below 4 µs from a sample.
    #[serde(default)]
    pub binned: u64,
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
