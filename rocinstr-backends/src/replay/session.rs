//! Runs a capture again: restore, launch, time and compare, as often as asked.

use super::compare::{Mismatch, Tolerance};
use super::stage::Stage;
use crate::counters::{self, Counted, Session};
use crate::gpu::backend::Backend;
use crate::gpu::capture::descriptor::{Kind, Launch};
use crate::gpu::capture::device::Request;
use crate::gpu::capture::digest::Digest;
use crate::gpu::capture::error::{Error, Result, refuse};
use crate::gpu::capture::file::Capture;
use crate::vendors::BACKENDS;
use std::time::Duration;

/// How to run a capture. The default repeats the recorded launch and compares bit for bit.
#[derive(Clone, Debug)]
pub struct Options {
    /// Timed launches, after one to warm up.
    pub repeat: u32,
    /// Another grid, in blocks.
    pub grid: Option<[u32; 3]>,
    /// Another block.
    pub block: Option<[u32; 3]>,
    /// Another amount of dynamic shared memory (LDS), in bytes.
    pub shared_memory: Option<u32>,
    /// A module in place of the recorded one: a cubin, fatbin or PTX, or an AMD code object.
    pub module: Option<Vec<u8>>,
    /// Compares within this, instead of bit for bit.
    pub tolerance: Option<Tolerance>,
    /// How long one launch may take.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            repeat: 10,
            grid: None,
            block: None,
            shared_memory: None,
            module: None,
            tolerance: None,
            timeout: Duration::from_secs(60),
        }
    }
}

/// How the output of every launch of a replay compares with the recorded one.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// All of memory is the same, bit for bit.
    Exact,
    /// Some bits differ, and every element is within the tolerance.
    WithinTolerance,
    /// What differed, in the first launch where anything did.
    Mismatch(Vec<Mismatch>),
    /// The capture holds no output, for this reason.
    Unchecked(String),
}

/// The result of a replay.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The device time of each timed launch, shortest first. Never empty.
    pub times: Vec<Duration>,
    /// Whether the output is right.
    pub verdict: Verdict,
    /// What to know before trusting the times or the verdict.
    pub notes: Vec<&'static str>,
}

impl Outcome {
    /// The median device time.
    pub fn median(&self) -> Duration {
        let times: Vec<_> = self.times.iter().map(|time| time.as_nanos() as f64).collect();
        Duration::from_nanos(rocinstr_core::quantile::interpolated(&times, 0.5) as u64)
    }

    /// Whether the output was compared and found right.
    pub fn verified(&self) -> bool {
        matches!(self.verdict, Verdict::Exact | Verdict::WithinTolerance)
    }
}

/// A capture's memory, mapped on a device at its original addresses. Keep one to try many
/// variants: each [`run`](Self::run) uploads only what the last one changed.
pub struct Replay<'a> {
    pub(super) stage: Stage<'a>,
    device: usize,
    loaded: Option<Digest>,
    /// After a fault or a time-out nothing on the device can be trusted.
    failed: bool,
}

fn backend_of(capture: &Capture) -> Result<&'static dyn Backend> {
    let name = &capture.descriptor.device.backend;
    match BACKENDS.iter().find(|backend| backend.about().feature == name) {
        Some(backend) => Ok(*backend),
        None => refuse!("the capture was made by the back end {name:?}, which this release lacks"),
    }
}

impl Capture {
    /// Runs the captured kernel on the first device that is the recorded chip.
    ///
    /// # Safety
    /// As for [`Replay::new`].
    pub unsafe fn replay(&self, options: &Options) -> Result<Outcome> {
        // SAFETY: as the caller says.
        unsafe { Replay::new(self, None) }?.run(options)
    }

    /// Reads hardware counters of the captured kernel on `device`, by a list such as
    /// `ROCINSTR_COUNTERS` takes. It is launched once for each pass, from the same input.
    ///
    /// On AMD, call it before anything else in the process uses the GPU.
    ///
    /// # Safety
    /// As for [`Replay::new`].
    pub unsafe fn count(&self, counters: &str, device: u32, options: &Options) -> Result<Counted> {
        let mut session = Session::new(counters::Device::of(backend_of(self)?, device)?, counters)?;
        // SAFETY: as the caller says.
        let mut replay = unsafe { Replay::new(self, Some(device as usize)) }?;
        let launch = replay.prepare(options)?;
        let mut kernels = session
            .measure(options.timeout, || replay.launch(&launch, options.timeout).map(drop))?;
        kernels.retain(|counted| counted.kernel.trim_end_matches(".kd") == launch.kernel);
        kernels.pop().ok_or_else(|| Error::Driver("the launch was not counted".into()))
    }
}

impl<'a> Replay<'a> {
    /// Maps the capture's memory on `device`, or on the first that is the recorded chip.
    ///
    /// # Safety
    /// The capture's kernel, and any module or launch shape that it is later run with, must be sound:
    /// GPU code can write this process's memory. On AMD no other thread may allocate during this
    /// call, which briefly fills the address space to steer the runtime to the recorded addresses.
    pub unsafe fn new(capture: &'a Capture, device: Option<usize>) -> Result<Self> {
        let descriptor = &capture.descriptor;
        let allocations = descriptor.regions.iter().filter(|r| !matches!(r.kind, Kind::Global(_)));
        let spans: Vec<_> = allocations.map(|region| region.span()).collect();
        let request = Request { chip: &descriptor.device, ordinal: device.into(), spans: &spans };
        let stage = Stage::new(capture, backend_of(capture)?.open_for_replay(&request)?)?;
        Ok(Self { stage, device: request.ordinal.get().unwrap_or(0), loaded: None, failed: false })
    }

    /// The index of the device that it runs on.
    pub fn device(&self) -> usize {
        self.device
    }

    /// Launches the kernel `repeat + 1` times, each from the recorded input, and checks each.
    pub fn run(&mut self, options: &Options) -> Result<Outcome> {
        let launch = self.prepare(options)?;
        let descriptor = &self.stage.capture.descriptor;
        let mut verdict = descriptor.no_output.clone().map_or(Verdict::Exact, Verdict::Unchecked);
        let mut times = Vec::new();
        for _ in 0..=options.repeat {
            let untimed = || Error::Driver("the driver gave no time for the launch".into());
            times.push(self.launch(&launch, options.timeout)?.ok_or_else(untimed)?);
            if matches!(verdict, Verdict::Exact | Verdict::WithinTolerance) && !self.stage.exact() {
                let mismatches = self.stage.mismatches(options.tolerance)?;
                verdict = match mismatches.is_empty() {
                    true => Verdict::WithinTolerance,
                    false => Verdict::Mismatch(mismatches),
                };
            }
        }
        times.remove(0);
        times.sort_unstable();
        Ok(Outcome { times, verdict, notes: self.notes() })
    }

    /// Loads the module if it is another, and returns the launch that `options` ask for.
    pub(super) fn prepare(&mut self, options: &Options) -> Result<Launch> {
        if self.failed {
            refuse!("an earlier launch failed, and left the device in an unknown state");
        }
        if options.repeat == 0 {
            refuse!("a replay needs at least one repeat");
        }
        if [options.grid, options.block].iter().flatten().any(|size| size.contains(&0)) {
            refuse!("a grid or block cannot have a side of 0");
        }
        let sound = |bound: f64| bound.is_finite() && bound >= 0.0;
        if options.tolerance.is_some_and(|t| !sound(t.relative) || !sound(t.absolute)) {
            refuse!("a tolerance must be a finite number, and not negative");
        }
        let image = options.module.clone().map_or_else(|| self.stage.capture.image(), Ok)?;
        let digest = Some(Digest::of(&image));
        if self.loaded != digest {
            self.loaded = None;
            self.stage.load(&image)?;
            self.loaded = digest;
        }
        let mut launch = self.stage.launch.clone();
        if options.grid.or(options.block).is_some() {
            launch.attributes.remove(Launch::WORK_ITEMS);
        }
        launch.grid = options.grid.unwrap_or(launch.grid);
        launch.block = options.block.unwrap_or(launch.block);
        launch.shared_memory = options.shared_memory.unwrap_or(launch.shared_memory);
        Ok(launch)
    }

    /// One launch from the recorded input, and a survey of what it left.
    pub(super) fn launch(
        &mut self,
        launch: &Launch,
        timeout: Duration,
    ) -> Result<Option<Duration>> {
        self.stage.restore()?;
        let time = self.stage.device.launch(launch, timeout);
        self.failed = matches!(time, Err(Error::Kernel(_)));
        if !self.failed {
            self.stage.survey(0)?;
        }
        time
    }

    fn notes(&self) -> Vec<&'static str> {
        let descriptor = &self.stage.capture.descriptor;
        let regions = || descriptor.regions.iter();
        let notes = [
            (
                regions().any(|region| region.kind == Kind::Host),
                "host or managed memory is replayed as device memory, which is faster",
            ),
            (
                descriptor.trimmed,
                "the capture is trimmed: memory that the recorded kernel did not need is zeros",
            ),
            (
                descriptor.no_output.is_none() && regions().all(|region| region.after.is_none()),
                "the recorded launch changed no memory, so a kernel that does nothing also passes",
            ),
        ];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }
}
