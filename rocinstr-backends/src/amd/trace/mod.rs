//! Tracing through the HSA runtime.
//!
//! The runtime lets tools replace the entries of its API table. `tool` is given that table, and
//! `hook` puts our `wrappers` into it, one for each function in `api`. Some wrappers follow what a
//! call does (`memory`, `code`, `create`, `queues`, `copy`). A queue's packets pass through `batch`
//! and `dispatch`, and `collector` records the device work that has finished. `sdk` loads
//! rocprofiler-sdk on demand. `graphs` finds the callers of HIP graphs' nodes, and `stuck` the work
//! that hangs or that `faults` hears has failed.

pub(crate) mod agents;
mod allocation;
pub(crate) mod batch;
mod blit;
mod borrowed_signals;
pub mod callback;
pub(crate) mod code;
pub(crate) mod collector;
mod cooperative;
mod copy;
mod create;
pub(crate) mod dispatch;
mod events;
mod faults;
mod field;
pub(crate) mod finished;
mod functions;
mod graphs;
mod hook;
pub(crate) mod launcher;
#[cfg(all(test, not(loom)))]
pub(super) mod layout;
pub(crate) mod loader;
mod managed;
mod memory;
mod numbering;
mod observe;
mod own_signals;
mod pace;
pub(crate) mod places;
mod polled;
mod pooled_queues;
pub(crate) mod queues;
#[cfg(feature = "rocprofiler")]
pub(crate) mod router;
pub(crate) mod sdk;
mod signal;
mod state;
mod stuck;
mod subscribers;
mod table;
pub(crate) mod timebase;
pub(crate) mod tool;
mod transfers;
mod wrappers;

use std::path::Path;
use std::sync::Once;
use std::sync::atomic::Ordering;

use rocinstr_core::recorder;
use rocinstr_core::sync::held;

pub(crate) use functions::original;
use hook::{CALLED, FAILURE, give_up};
pub(crate) use state::RUNTIME;

use super::sys;
use crate::process::library::Library;

/// Arranges to be called when the runtime starts. Call it before that does; a second call does
/// nothing.
pub(crate) fn attach() {
    static ONCE: Once = Once::new();
    ONCE.call_once(offer);
}

fn offer() {
    if runtime_is_up() {
        return give_up("the HSA runtime started before rocinstr was loaded");
    }
    if let Err(reason) = tool::offer() {
        return give_up(&format!("cannot register with the HSA runtime: {reason}"));
    }
    sdk::offer();
}

/// Collects the last device work, or says why there is none.
pub(crate) fn finish(has_other_gpu: bool) {
    hook::at_exit();
    if CALLED.load(Ordering::Relaxed) || recorder::journal_path().is_none() {
        return;
    }
    if has_driver() {
        give_up(match Library::loaded(RUNTIME) {
            Some(_) => "the HSA runtime did not start, or another profiler kept it from us",
            None => "the program did not load the HSA runtime",
        });
    } else if !has_other_gpu {
        give_up("this machine has no ROCm driver (/dev/kfd)");
    }
    if let Some(failure) = FAILURE.get() {
        recorder::note("hsa", failure);
    }
}

pub(crate) fn has_driver() -> bool {
    Path::new("/dev/kfd").exists()
}

fn runtime_is_up() -> bool {
    let Some(Ok(system)) = Library::loaded(RUNTIME).map(|it| sys::signatures::Runtime::load(&it))
    else {
        return false;
    };
    // SAFETY: the attribute is a `u64`. A runtime that is not up only answers with an error.
    sys::query::<u64>(|it| unsafe {
        (system.hsa_system_get_info)(sys::SYSTEM_INFO_TIMESTAMP_FREQUENCY, it)
    })
    .is_some()
}
