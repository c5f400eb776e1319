//! Knows whether any stream is being captured into a graph. Waiting for the device would then
//! end that capture with an error.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use rocinstr_core::sync::lock;

use super::subscriber::{self, Call, Listener};
use crate::nvidia::sys::{SUCCESS, Status};
use crate::process::Error;
use crate::process::system_heap::{self, List};

use crate::nvidia::sys::STREAM_PER_THREAD;
/// `CUDA_ERROR_STREAM_CAPTURE_UNMATCHED` and `…_WRONG_THREAD`, after which the capture goes on.
const NOT_ENDED: [Status; 2] = [903, 908];

/// The stream that began each open capture, and its thread if the handle is per thread.
static OPEN: Mutex<List<(u64, usize)>> = Mutex::new(system_heap::list());
/// Changed with that locked.
static ANY_OPEN: AtomicBool = AtomicBool::new(false);

/// Starts to watch. Call it before adding a listener that asks [`any_open`].
pub(crate) fn watch() -> Result<(), Error> {
    static WATCHING: OnceLock<Result<(), Error>> = OnceLock::new();
    WATCHING.get_or_init(|| subscriber::listen(&Captures)).clone()
}

#[inline]
pub(crate) fn any_open() -> bool {
    ANY_OPEN.load(Relaxed)
}

pub(crate) fn is_begun_by(name: &str) -> bool {
    name.starts_with("cuStreamBeginCapture") || name.starts_with("cuStreamBeginRecapture")
}

fn open() -> MutexGuard<'static, List<(u64, usize)>> {
    lock(&OPEN)
}

fn stream_of(call: &Call) -> (u64, usize) {
    // SAFETY: every function that changes a capture takes the stream first.
    match unsafe { call.parameter(0) } {
        // SAFETY: `pthread_self` has no preconditions.
        0 | STREAM_PER_THREAD => (STREAM_PER_THREAD, unsafe { libc::pthread_self() } as usize),
        stream => (stream, 0),
    }
}

/// Whether [`enter`] and [`exit`] must hear of this function.
pub(crate) fn is_changed_by(name: &str) -> bool {
    is_begun_by(name) || name.starts_with("cuStreamEndCapture") || name == "cuStreamDestroy"
}

pub(crate) fn enter(call: &Call) {
    if is_begun_by(call.name) {
        let mut open = open();
        open.push(stream_of(call));
        ANY_OPEN.store(true, Relaxed);
    }
}

pub(crate) fn exit(call: &Call) {
    let over = match call.status() {
        status if is_begun_by(call.name) => status != SUCCESS,
        status => !NOT_ENDED.contains(&status),
    };
    let (mut open, stream) = (open(), stream_of(call));
    if let Some(index) = open.iter().position(|other| over && *other == stream) {
        open.swap_remove(index);
        ANY_OPEN.store(!open.is_empty(), Relaxed);
    }
}

struct Captures;

impl Listener for Captures {
    fn wants(&self, name: &str) -> bool {
        is_changed_by(name) && !subscriber::is_wrapped()
    }

    fn enter(&self, call: &Call) {
        enter(call);
    }

    fn exit(&self, call: &Call) {
        exit(call);
    }
}
