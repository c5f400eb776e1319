//! The thread that looks at completion signals and records the work that has finished.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rocinstr_core::format::Lost;
use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder;

use super::dispatch::PATIENCE;
use super::{borrowed_signals, held, managed, polled, queues, stuck, timebase};

/// The longest that finished work waits to be recorded, and so what a kill can lose.
const INTERVAL: Duration = Duration::from_millis(10);
/// How often it looks while it has copies to time from the host.
const POLLING_INTERVAL: Duration = Duration::from_micros(100);
/// How long an exit waits for the last look.
const LONGEST_LAST_LOOK: Duration = Duration::from_secs(5);

/// A message wakes the thread, and closing the channel stops it. It closes the other when done.
static THREAD: Mutex<Option<(Sender<()>, Receiver<()>)>> = Mutex::new(None);
/// Whether the last look is still to come.
static IS_RUNNING: Mutex<bool> = Mutex::new(false);

pub(super) fn start() {
    timebase::start();
    *held(IS_RUNNING.lock()) = true;
    let ((wake, woken), (done, is_done)) = (mpsc::channel(), mpsc::channel());
    let run = move || {
        run(&woken);
        drop(done);
    };
    let spawned =
        signal_mask::blocked(|| thread::Builder::new().name("rocinstr hsa".into()).spawn(run));
    // Without the thread, launchers and the exit handler still collect.
    polled::wake_with(Some(wake.clone()));
    *held(THREAD.lock()) = spawned.ok().map(|_| (wake, is_done));
}

fn run(woken: &Receiver<()>) {
    let (mut interval, mut looked) = (INTERVAL, Instant::now());
    while woken.recv_timeout(interval) != Err(RecvTimeoutError::Disconnected) {
        recorder::guard(|| {
            interval = if polled::collect() > 0 { POLLING_INTERVAL } else { INTERVAL };
            if looked.elapsed() >= INTERVAL {
                looked = Instant::now();
                collect(PATIENCE);
                stuck::note_running();
                managed::find_frees(managed::FEW);
            }
        });
    }
    recorder::guard(last_look);
}

/// Records what has finished; the rest stays in the ledger. It waits for no device. The thread does it, so
/// that a lock which is never released, ours or the runtime's, cannot hang the exit.
pub(super) fn stop() {
    let Some((wake, is_done)) = held(THREAD.lock()).take() else { return last_look() };
    polled::wake_with(None);
    drop(wake);
    if is_done.recv_timeout(LONGEST_LAST_LOOK) == Err(RecvTimeoutError::Timeout) {
        recorder::say(format_args!("the HSA runtime did not give its last times in time"));
        recorder::lose(Lost::HsaLastLook, 1);
    }
}

fn last_look() {
    *held(IS_RUNNING.lock()) = false;
    queues::enter_all_unsent();
    collect(usize::MAX);
    stuck::note_running();
    queues::count_uncovered();
    managed::find_frees(usize::MAX);
    borrowed_signals::forget();
    polled::forget();
}

/// Records what has finished now, and not at the thread's next look.
pub(crate) fn collect_if_running() {
    let is_running = held(IS_RUNNING.lock());
    if *is_running {
        collect(usize::MAX);
    }
}

/// Records the kernels and copies that have finished, and says how many have not.
pub(crate) fn collect(patience: usize) -> usize {
    let kernels: usize = queues::all().iter().map(|queue| queue.collect(patience)).sum();
    #[cfg(feature = "rocprofiler")]
    let kernels = kernels + super::router::ROUTER.get().map_or(0, |router| (router.unfinished)());
    borrowed_signals::collect();
    kernels + borrowed_signals::running(|_| true) + polled::collect()
}
