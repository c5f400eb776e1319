//! NVIDIA GPUs, through CUPTI.
//!
//! A callback on the launching thread notes the open call stack under the call's correlation id
//! (`tracer`). Later CUPTI hands over buffers of records with the device's timestamps
//! (`activity`), and each record picks its launch up again (`ledger`).

pub(crate) mod activity;
mod allocations;
mod buffers;
pub(crate) mod calls;
pub(crate) mod catalog;
pub(crate) mod chores;
mod correlate;
pub(crate) mod graph_capture;
pub(crate) mod launch;
mod pending_launches;
pub(crate) mod subscriber;
mod trace_setting;
pub(crate) mod tracer;

use super::{counters, libraries};
use std::sync::OnceLock;

use rocinstr_core::recorder;

/// Why GPU work is not recorded, where that was known before the journal started.
static FAILURE: OnceLock<String> = OnceLock::new();

/// What [`attach`] calls between the tracer and the counters, so that it listens in that place.
#[cfg(feature = "replay")]
pub(crate) static AFTER_TRACER: OnceLock<fn()> = OnceLock::new();

/// Shown every kernel record, with the kernel's name.
#[cfg(feature = "replay")]
pub(crate) static ON_KERNEL: OnceLock<fn(&super::sys::Kernel, &std::ffi::CStr)> = OnceLock::new();

/// Subscribes to CUPTI. Recording starts when the program initialises CUDA, which this does not.
pub fn attach() {
    let attached = tracer::attach();
    #[cfg(feature = "replay")]
    if let (Ok(()), Some(attach_capture)) = (&attached, AFTER_TRACER.get()) {
        attach_capture();
    }
    if let Err(cause) =
        attached.and_then(|()| counters::listen().map_err(|cause| cause.to_string()))
    {
        // Without a driver the machine has no NVIDIA GPU, and the news can wait for the exit.
        if libraries::driver().is_ok() {
            say_not_recorded(&cause);
        }
        FAILURE.get_or_init(|| cause);
    }
}

/// Collects the last device records, or notes in the journal why there are none.
pub fn finish() {
    activity::stop();
    tracer::count_untraced();
    if let Some(cause) = FAILURE.get().filter(|_| recorder::journal_path().is_some()) {
        if libraries::driver().is_err() {
            say_not_recorded(cause);
        }
        note_not_recorded(cause);
    }
}

fn say_not_recorded(cause: &str) {
    recorder::say(format_args!("CUDA work is not recorded: {cause}"));
}

fn note_not_recorded(cause: &str) {
    recorder::note("cuda", &format!("CUDA work is not recorded: {cause}"));
}
