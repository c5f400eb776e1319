//! The thread that looks at completion signals and records the work that has finished.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rocinstr_core::recorder::{self, Work};

use super::sys::Times;
use super::{held, queues, timebase, watched};
use crate::signals;

/// How far past a queue's oldest running kernel to look for ones that overtook it.
pub(super) const PATIENCE: usize = 64;
/// The longest that finished work waits to be recorded, and so what a kill can lose.
const INTERVAL: Duration = Duration::from_millis(10);

static THREAD: Mutex<Option<(Sender<()>, JoinHandle<()>)>> = Mutex::new(None);

pub(super) fn start() {
    timebase::start();
    let (stop, stopped) = mpsc::channel();
    let run = move || {
        while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            collect(PATIENCE);
        }
    };
    let spawned =
        signals::blocked(|| thread::Builder::new().name("rocinstr hsa".into()).spawn(run));
    // Without the thread, launchers and the exit handler still collect.
    *held(THREAD.lock()) = spawned.ok().map(|thread| (stop, thread));
}

/// Records what has finished and counts the rest. It waits for no device.
pub(super) fn stop() {
    if let Some((stop, thread)) = held(THREAD.lock()).take() {
        drop(stop);
        let _ = thread.join();
    }
    recorder::lose("kernels and copies unfinished at exit", collect(usize::MAX) as u64);
    watched::forget();
}

/// Records what has finished now, and not at the thread's next look.
#[cfg(feature = "perfetto-live")]
pub(crate) fn collect_if_running() {
    held(THREAD.lock()).as_ref().inspect(|_| _ = collect(usize::MAX));
}

/// Records the kernels and copies that have finished, and says how many have not.
pub(crate) fn collect(patience: usize) -> usize {
    queues::all().iter().map(|queue| queue.collect(patience)).sum::<usize>() + watched::collect()
}

pub(crate) fn record(work: &Work, times: Option<Times>) {
    #[cfg(feature = "replay")]
    if let Some(listener) = super::listener::LISTENER.get() {
        (listener.on_finished)(times);
    }
    match times.filter(|times| times.start <= times.end).and_then(timebase::to_ticks) {
        Some((start, end)) => recorder::device_work(&Work { start, end, ..*work }),
        None => recorder::lose("kernels and copies without device timestamps", 1),
    }
}
