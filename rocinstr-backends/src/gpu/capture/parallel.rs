//! Spreads one batch of hashing or file I/O over a few short-lived threads.

use std::sync::{Mutex, OnceLock};
use std::thread;

use rocinstr_core::os::signal_mask;
use rocinstr_core::sync::lock;

/// Chunks that repay the start of a thread.
const WORTH_A_THREAD: usize = 16;

/// The most threads that work on a batch.
pub(crate) fn lanes() -> usize {
    static LANES: OnceLock<usize> = OnceLock::new();
    *LANES.get_or_init(|| thread::available_parallelism().map_or(1, |cores| cores.get().min(8)))
}

/// How many of a batch's `chunks` each lane takes.
pub(crate) fn share(chunks: usize) -> usize {
    chunks.div_ceil(lanes()).max(WORTH_A_THREAD)
}

/// Runs `work` on every job, and returns the results in order. The caller works too, so a
/// process that may start no more threads still gets its answer.
pub(crate) fn map<J: Send, R: Send>(jobs: Vec<J>, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let mut results: Vec<Option<R>> = jobs.iter().map(|_| None).collect();
    let helpers = jobs.len().saturating_sub(1);
    let queue = Mutex::new(jobs.into_iter().zip(&mut results));
    let next = || lock(&queue).next();
    let serve = || {
        while let Some((job, result)) = next() {
            *result = Some(work(job));
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            let helper = thread::Builder::new().name("rocinstr-replay".into());
            drop(signal_mask::blocked(|| helper.spawn_scoped(scope, serve)));
        }
        serve();
    });
    results.into_iter().flatten().collect()
}
