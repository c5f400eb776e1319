//! Samples the stacks of a command and its descendants from outside them, and keeps the stacks,
//! with their symbols, beside the run's journals. It serves `cargo rocinstr`, and may change in any
//! release.
//!
//! ```text
//! events (the kernel's) ─┐
//! waits (from /proc) ────┴─► tracker ─► space (unwinds) ─► save ─► symbols
//! ```
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod events;
mod image;
mod origin;
mod process;
mod save;
mod space;
mod symbols;
mod tracker;
mod waits;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;

use events::Events;
pub use tracker::Scope;
use tracker::Tracker;

/// Samples the commands that the thread which made it starts from then on.
pub struct Sampler {
    /// The thread ends when this is dropped.
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<Tracker>>,
    notes: Vec<String>,
    refusal: Option<String>,
}

impl Sampler {
    /// Takes `rate` samples for each second that a thread runs; with 0, none.
    pub fn start(rate: u32, scope: Scope) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let mut sampler = Self { stop, thread: None, notes: Vec::new(), refusal: None };
        if rate == 0 {
            return Ok(sampler);
        }
        let mut events = match Events::open(rate) {
            Ok(events) => events,
            Err(error) => return Ok(Self { refusal: Some(events::advice(&error)), ..sampler }),
        };
        sampler.notes.extend(events.limit());
        let follow = move || {
            let mut tracker = Tracker::new(scope, events.period_ns);
            while stopped.recv_timeout(waits::INTERVAL) == Err(RecvTimeoutError::Timeout) {
                events.drain(|event| tracker.apply(event));
                tracker.look_at_waits();
            }
            events.drain(|event| tracker.apply(event));
            tracker
        };
        sampler.thread = Some(std::thread::Builder::new().name("sampler".into()).spawn(follow)?);
        Ok(sampler)
    }

    /// If the kernel refused: why, and the fix.
    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    /// Stops, resolves symbols and writes the stacks into the run's folder. A process that wrote no
    /// journal is given one. The `earlier` journals there are not this command's. With a `rank`,
    /// other commands take care of the other ranks.
    pub fn finish(
        self,
        run: &Path,
        earlier: &BTreeSet<PathBuf>,
        rank: Option<u32>,
    ) -> io::Result<()> {
        let Self { stop, thread, mut notes, refusal } = self;
        drop(stop);
        let tracker = thread.map(JoinHandle::join).transpose();
        let tracker = tracker.map_err(|_| io::Error::other("the sampling thread failed"))?;
        notes.extend(refusal);
        let recorded = tracker.map(Tracker::finish).unwrap_or_default();
        save::save(recorded, notes, run, earlier, rank)
    }
}
