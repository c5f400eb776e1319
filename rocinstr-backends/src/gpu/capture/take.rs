//! Captures one launch: stop the world, store memory, let the launch run, store what changed.
//!
//! Nothing here can fail the program. A launch that cannot be captured runs as it would have,
//! and the reason goes to standard error and to the report.

use super::descriptor::{Descriptor, Image};
use super::device::Subject;
use super::error::{Error, Result, at, refuse};
use super::file::FOLDER;
use super::packs::Packs;
use super::select::{self, Instance, LIMITS};
use super::snapshot::{Archive, Snapshot};
use super::store::Keep;
use crate::gpu::launch_gate::{Closed, Gate};
use crate::process::fork::Birthplace;
use rocinstr_core::format::NotCaptured;
use rocinstr_core::recorder::{self, Launch};
use rocinstr_core::symbol;
use rocinstr_core::sync::lock;
use std::collections::HashSet;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::sync::{Once, OnceLock};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

/// Reasons said on standard error. The report has them all.
const MAX_MESSAGES: usize = 8;
/// A device that will not come to rest costs the time-out each time, so few tries are made.
const MAX_STALLS: u32 = 3;

/// Every call that submits work or changes the allocations holds a pass.
pub(crate) static GATE: Gate = Gate::new();

#[derive(Default)]
struct Progress {
    archive: Option<Archive>,
    captured: u64,
    stalls: u32,
    /// Why no more captures are made, and how many instances that has cost.
    stopped: Option<(String, u64)>,
    told: HashSet<String>,
}

static PROGRESS: LazyLock<Mutex<Progress>> = LazyLock::new(Mutex::default);

fn progress() -> MutexGuard<'static, Progress> {
    lock(&PROGRESS)
}

impl Progress {
    fn tell(&mut self, message: String) {
        if self.told.insert(message.clone()) {
            recorder::note("replay", &message);
            if self.told.len() <= MAX_MESSAGES {
                recorder::say(format_args!("{message}"));
            }
        }
    }

    fn decline(&mut self, instance: &Instance, reason: &dyn Display) {
        self.tell(format!("{instance} was not captured: {reason}"));
        select::settle(instance, Err(NotCaptured::because(reason)));
    }

    /// Whether an instance must be skipped, which is then counted.
    fn skips(&mut self, instance: &Instance) -> bool {
        if self.captured >= LIMITS.count {
            self.stop(format!("ROCINSTR_RECORD_MAX_COUNT ({}) is reached", LIMITS.count));
        }
        let Some((reason, skipped)) = &mut self.stopped else { return false };
        *skipped += 1;
        select::settle(instance, Err(NotCaptured::because(reason)));
        true
    }

    fn stop(&mut self, reason: String) {
        if self.stopped.is_none() {
            self.tell(format!("no more kernels are captured: {reason}"));
            self.stopped = Some((reason, 0));
        }
    }

    fn failed(&mut self, error: &Error) {
        match error {
            Error::Full(_) | Error::File { .. } => {
                self.archive.take().into_iter().for_each(|archive| archive.packs.abandon());
                self.stop(error.to_string());
            }
            Error::Busy(_) => {
                self.stalls += 1;
                if self.stalls == MAX_STALLS {
                    self.stop("the device does not come to rest".into());
                }
            }
            _ => {}
        }
    }
}

/// A capture whose launch is about to run. Other threads wait until it is finished or dropped.
pub(crate) struct Pending {
    instance: Instance,
    descriptor: Descriptor,
    snapshot: Snapshot,
    path: PathBuf,
    started: Instant,
    _closed: Closed<'static>,
}

/// Stores the state before a launch. The calling thread holds no pass of the [`GATE`].
pub(crate) fn begin(
    (instance, occurrence): (Instance, u64),
    by: &Launch,
    subject: &mut dyn Subject,
) -> Option<Pending> {
    let started = Instant::now();
    if progress().skips(&instance) {
        return None;
    }
    let closed = GATE.close(LIMITS.patience);
    let progress = &mut *progress();
    if progress.skips(&instance) {
        return None;
    }
    if let Some(obstacle) = subject.obstacle() {
        select::postpone(&instance);
        progress.decline(&instance, &obstacle);
        return None;
    }
    let stored = closed.ok_or(Error::Busy(LIMITS.patience)).and_then(|closed| {
        let store = || store_before(progress, &instance, occurrence, by, subject);
        Ok((closed, recorder::without_write_signals(store)?))
    });
    match stored {
        Ok((_closed, (descriptor, snapshot, path))) => {
            progress.captured += 1;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            select::settle(&instance, Ok(name.into()));
            Some(Pending { instance, descriptor, snapshot, path, started, _closed })
        }
        Err(error) => {
            progress.decline(&instance, &error);
            progress.failed(&error);
            None
        }
    }
}

/// States why a selected launch is not even tried.
pub(crate) fn decline(instance: &Instance, reason: &Error) {
    progress().decline(instance, reason);
}

fn store_before(
    progress: &mut Progress,
    instance: &Instance,
    occurrence: u64,
    by: &Launch,
    subject: &mut dyn Subject,
) -> Result<(Descriptor, Snapshot, PathBuf)> {
    let Some(folder) = recorder::run_dir().map(|run| run.join(FOLDER)) else {
        refuse!("the run has no folder");
    };
    subject.drain(LIMITS.patience).map_err(|error| match error {
        Error::Kernel(fault) => Error::Refused(format!("an earlier kernel failed: {fault}")),
        other => other,
    })?;
    let scene = subject.describe()?;
    let archive = match &mut progress.archive {
        Some(archive) => archive,
        empty => empty.insert(Archive::new(Packs::open(&folder, LIMITS.size)?)),
    };
    archive.packs.adopt()?;
    let (snapshot, regions) = archive.before(&scene, subject)?;
    let pages = archive.packs.keep_content(&scene.image)?;
    archive.packs.commit()?;
    let mut stack: Vec<_> = by.stack().map(|site| site.name().to_owned()).collect();
    stack.reverse();
    let descriptor = Descriptor {
        name: instance.name.to_string(),
        device: scene.chip,
        launch: scene.launch,
        occurrence,
        stack,
        device_ns: None,
        no_output: Some("the program ended during the launch".into()),
        trimmed: false,
        image: Image { size: scene.image.len() as u64, pages },
        regions,
    };
    descriptor.validate()?;
    // Published before the launch, so that a kernel which kills the program can be replayed.
    let path = publish(&descriptor, &folder, progress.captured + 1)?;
    Ok((descriptor, snapshot, path))
}

impl Pending {
    /// Waits for the launch, and stores what it did. `time` is asked once it has ended.
    pub fn finish(self, subject: &mut dyn Subject, time: impl FnOnce() -> Option<Duration>) {
        recorder::without_write_signals(|| self.store_after(subject, time));
    }

    fn store_after(self, subject: &mut dyn Subject, time: impl FnOnce() -> Option<Duration>) {
        let Self { instance, mut descriptor, snapshot, path, started, _closed } = self;
        let ended = subject.drain(LIMITS.patience);
        descriptor.device_ns = ended.is_ok().then(time).flatten().map(|t| t.as_nanos() as u64);
        let progress = &mut *progress();
        let mut regions = descriptor.regions.clone();
        let stored = ended.and_then(|()| match &mut progress.archive {
            Some(archive) if LIMITS.output => {
                archive.after(snapshot, &mut regions, subject.memory()?)?;
                archive.packs.commit().map(|()| None)
            }
            _ => Ok(Some("ROCINSTR_RECORD_OUTPUT was off".into())),
        });
        match stored {
            Ok(no_output) => (descriptor.regions, descriptor.no_output) = (regions, no_output),
            Err(error) => {
                progress.tell(format!("{instance} was captured without its output: {error}"));
                progress.failed(&error);
                descriptor.no_output = Some(error.to_string());
            }
        }
        let replaced = draft(&descriptor, path.parent().unwrap_or(&path))
            .and_then(|draft| draft.persist(&path).map_err(|failure| at(&path)(failure.error)));
        if let Err(error) = replaced {
            progress.tell(format!("{instance} was captured without its output: {error}"));
        }
        recorder::debug(format_args!("captured {instance} in {:.1?}", started.elapsed()));
    }

    /// The driver rejected the launch, so there is nothing to replay.
    pub fn cancel(self, reason: &str) {
        let progress = &mut *progress();
        progress.captured -= 1;
        drop(std::fs::remove_file(&self.path));
        progress.decline(&self.instance, &reason);
    }
}

/// A descriptor under a name that no reader takes for a capture.
fn draft(descriptor: &Descriptor, folder: &Path) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder).map_err(at(folder))?;
    file.write_all(descriptor.to_json()?.as_bytes()).map_err(at(folder))?;
    Ok(file)
}

/// Names the file after the kernel, with the first number from `number` on that is free.
fn publish(descriptor: &Descriptor, folder: &Path, mut number: u64) -> Result<PathBuf> {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let name: String = symbol::short_name(&descriptor.name).chars().map(plain).take(64).collect();
    let mut draft = draft(descriptor, folder)?;
    loop {
        let path = folder.join(format!("{number:04}-{name}.json"));
        match draft.persist_noclobber(&path) {
            Ok(_) => return Ok(path),
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                draft = failure.file
            }
            Err(failure) => return Err(at(&path)(failure.error)),
        }
        number += 1;
    }
}

/// Says what was asked for and not captured.
fn sum_up() {
    // Held by a capture in progress on another thread, which exit does not wait for.
    let Ok(mut progress) = PROGRESS.try_lock() else { return };
    let mut messages = select::conclude();
    if let Some((reason, skipped @ 1..)) = &progress.stopped {
        let noun = if *skipped == 1 { "instance was" } else { "instances were" };
        messages.push(format!("{skipped} more {noun} not captured: {reason}"));
    }
    if let more @ 1.. = progress.told.len().saturating_sub(MAX_MESSAGES) {
        messages.push(format!("the report has {more} more messages about captures"));
    }
    progress.told.clear();
    messages.into_iter().for_each(|message| progress.tell(message));
}

/// The process that capture was switched on in.
static SWITCHED_ON: OnceLock<Birthplace> = OnceLock::new();

/// Call it before a vendor passes launches to [`begin`].
pub(crate) fn switch_on() {
    SWITCHED_ON.get_or_init(Birthplace::here);
}

/// Says what was asked for and not captured. Called at exit.
pub(crate) fn finish() {
    // A forked child may have inherited a held lock.
    if SWITCHED_ON.get().is_some_and(|it| it.is_here()) && recorder::journal_path().is_some() {
        static ONCE: Once = Once::new();
        ONCE.call_once(sum_up);
    }
}
