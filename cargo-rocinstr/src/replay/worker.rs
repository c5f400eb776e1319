//! Each capture is replayed by a process of its own: this program again, with the same arguments.
//!
//! A kernel that faults takes only that process along, and where an address that the capture
//! needs is taken, the next process has another layout.

use super::{Args, results};
use anyhow::{Context, Result};
use rocinstr_backends::replay::{Capture, Error, Replay, Verdict};
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, io};

const CAPTURE: &str = "CARGO_ROCINSTR_WORKER_CAPTURE";
const REPORT: &str = "CARGO_ROCINSTR_WORKER_REPORT";
const COUNT_ON: &str = "CARGO_ROCINSTR_WORKER_COUNT_ON";
const TRIES: usize = 8;

#[derive(Serialize, Deserialize)]
pub enum Report {
    Ran(Ran),
    Counted(Vec<Value>),
    Exported(String),
    /// The kernel faulted or did not end.
    Failed(String),
    Refused(String),
    AddressTaken(String),
}

#[derive(Serialize, Deserialize)]
pub struct Ran {
    device: usize,
    /// The median, the shortest and the longest.
    pub times_ns: [u64; 3],
    pub repeats: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub verdict: String,
    pub mismatches: Vec<Difference>,
    pub notes: Vec<String>,
    pub counters: Vec<Value>,
}

/// A counter's name, value and unit.
pub type Value = (String, Option<f64>, String);

#[derive(Serialize, Deserialize)]
pub struct Difference {
    pub text: String,
    pub address: u64,
    pub first_offset: u64,
    pub count: u64,
}

impl Report {
    pub fn status(&self) -> u8 {
        match self {
            Self::Ran(ran) => u8::from(!ran.mismatches.is_empty()),
            Self::Counted(_) | Self::Exported(_) => 0,
            Self::Failed(_) => 1,
            Self::Refused(_) | Self::AddressTaken(_) => 2,
        }
    }
}

/// Counters get a process of their own, since merely arming them changes a kernel's time. It must
/// know its device before it opens any, so it comes second.
pub fn run(capture: &Path, has_counters: bool) -> Result<Report> {
    Ok(match spawn(capture, None)? {
        Report::Ran(ran) if has_counters => match spawn(capture, Some(ran.device))? {
            Report::Counted(counters) => Report::Ran(Ran { counters, ..ran }),
            failure => failure,
        },
        other => other,
    })
}

fn spawn(capture: &Path, count_on: Option<usize>) -> Result<Report> {
    let mut taken = String::new();
    for _ in 0..TRIES {
        let report = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        let mut worker = Command::new(env::current_exe()?);
        worker.args(env::args_os().skip(1)).env(CAPTURE, capture).env(REPORT, report.path());
        // A replay is not a run. What the kernel prints stays out of the results.
        worker.env("ROCINSTR_MODE", "off").stdout(io::stderr());
        worker.envs(count_on.map(|device| (COUNT_ON, device.to_string())));
        // Placing memory on AMD leaves room for this alignment, 2 MiB, and no more.
        worker.env("HSA_MAX_VA_ALIGN", "9");
        let status = worker.status().context("cannot start a process for the replay")?;
        match serde_json::from_slice(&fs::read(report.path())?) {
            Ok(Report::AddressTaken(reason)) => taken = reason,
            Ok(report) => return Ok(report),
            Err(_) => {
                return Ok(Report::Failed(format!("the replay's process ended with {status}")));
            }
        }
    }
    Ok(Report::Refused(format!("{taken}, as it was in each of {TRIES} new ones")))
}

/// Does the work, if this process is a worker.
pub fn serve(args: &Args) -> Option<Result<ExitCode>> {
    let (capture, destination) = env::var_os(CAPTURE).zip(env::var_os(REPORT))?;
    let report = replay(args, Path::new(&capture)).unwrap_or_else(|error| {
        let reason = format!("{error:#}");
        match error.downcast_ref() {
            Some(Error::Kernel(_)) => Report::Failed(reason),
            Some(Error::AddressTaken(_)) => Report::AddressTaken(reason),
            _ => Report::Refused(reason),
        }
    });
    let written = serde_json::to_vec(&report)
        .map_err(io::Error::from)
        .and_then(|json| fs::write(destination, json));
    if written.is_ok() && matches!(report, Report::Failed(_) | Report::Exported(_)) {
        // A kernel may still be running, and the driver's exit handlers would wait for it.
        signal_hook::low_level::exit(0);
    }
    Some(written.map(|()| ExitCode::SUCCESS).map_err(Into::into))
}

fn replay(args: &Args, path: &Path) -> Result<Report> {
    let (capture, options) = (Capture::open(path)?, args.options()?);
    if let (Some(list), Ok(device)) = (&args.counters, env::var(COUNT_ON)) {
        let device = device.parse()?;
        // SAFETY: as for the replay below.
        let counted = unsafe { capture.count(list, device, &options) }?;
        let values = counted.readings.iter().map(|reading| {
            let value = Some(reading.value()).filter(|value| value.is_finite());
            (reading.counter.name.clone(), value, reading.counter.unit.clone())
        });
        return Ok(Report::Counted(values.collect()));
    }
    // SAFETY: this process exists to run the user's capture, and no other thread of it allocates.
    let replay = unsafe { Replay::new(&capture, args.device) }?;
    if let Some(file) = &args.export {
        let exported = replay.export(file, &options)?;
        return Ok(Report::Exported(results::exported(file, exported.size, exported.untrimmed)));
    }
    // This process is about to end, and ROCm 5.2 now and then hangs as a queue is destroyed.
    let mut replay = std::mem::ManuallyDrop::new(replay);
    let outcome = match (replay.run(&options), &args.module) {
        (Err(error), Some(module)) => {
            return Err(error).context(format!("with the module {}", module.display()));
        }
        (outcome, _) => outcome?,
    };
    let mut notes: Vec<_> = outcome.notes.iter().map(|note| note.to_string()).collect();
    let (verdict, mismatches) = match &outcome.verdict {
        Verdict::Exact => ("bit-exact", &[][..]),
        Verdict::WithinTolerance => ("within tolerance", &[][..]),
        Verdict::Mismatch(mismatches) => ("mismatch", &mismatches[..]),
        Verdict::Unchecked(reason) => {
            notes.push(format!("the capture holds no output to compare with: {reason}"));
            ("unchecked", &[][..])
        }
    };
    let (times, summary) = (&outcome.times, capture.summary());
    let mismatches = mismatches.iter().map(|it| Difference {
        text: it.to_string(),
        address: it.address,
        first_offset: it.first_offset,
        count: it.count,
    });
    Ok(Report::Ran(Ran {
        device: replay.device(),
        times_ns: [outcome.median(), times[0], times[times.len() - 1]].map(|t| t.as_nanos() as u64),
        repeats: times.len(),
        grid: options.grid.unwrap_or(summary.grid),
        block: options.block.unwrap_or(summary.block),
        verdict: verdict.into(),
        mismatches: mismatches.collect(),
        notes,
        counters: Vec::new(),
    }))
}
