//! AMD GPUs, through the HSA runtime that HIP and every ROCm library run on.
//!
//! The runtime lets tools replace the entries of its API table. `tool` is given that table, and
//! `table` puts the wrappers of `api` into it. Some wrappers follow what a call does (`memory`,
//! `code`, `create`, `queues`, `copy`). A queue's packets pass through `batch` and `dispatch`, and
//! `collector` records the device work that has finished. `sdk` loads rocprofiler-sdk on demand.

pub(crate) mod agents;
mod api;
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
#[cfg(all(test, not(loom)))]
mod layout;
#[cfg(feature = "replay")]
pub(crate) mod listener;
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
mod subscribers;
mod table;
pub(crate) mod timebase;
pub(crate) mod tool;
mod wrap;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock};

use rocinstr_core::recorder;
use rocinstr_core::sync::held;

pub(crate) use api::original;

use super::sys;
use crate::process::library::{Library, functions};

/// The runtime's soname, the same in every release.
pub(crate) const RUNTIME: &str = "libhsa-runtime64.so.1";

static HOOKED: AtomicBool = AtomicBool::new(false);
/// Recording has ended, but the program still holds the queues that we gave it.
static EXITING: AtomicBool = AtomicBool::new(false);
/// A runtime has been hooked, now or earlier.
static CALLED: AtomicBool = AtomicBool::new(false);
/// Why none will be, once the user has been told.
static FAILURE: OnceLock<String> = OnceLock::new();
static SLOTS: Mutex<Option<table::Slots>> = Mutex::new(None);

/// Arranges to be called when the runtime starts. Call it before that does; a second call does
/// nothing.
pub fn attach() {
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
pub fn finish() {
    at_exit();
    if CALLED.load(Ordering::Relaxed) || recorder::journal_path().is_none() {
        return;
    }
    if Path::new("/dev/kfd").exists() {
        give_up(match Library::loaded(RUNTIME) {
            Some(_) => "the HSA runtime did not start, or another profiler kept it from us",
            None => "the program did not load the HSA runtime",
        });
    } else if !(cfg!(feature = "cuda") && Path::new("/dev/nvidiactl").exists()) {
        give_up("this machine has no ROCm driver (/dev/kfd)");
    }
    if let Some(failure) = FAILURE.get() {
        recorder::note("hsa", failure);
    }
}

fn give_up(reason: &str) {
    FAILURE.get_or_init(|| {
        let message = format!("AMD GPU work is not recorded: {reason}");
        recorder::say(format_args!("{message}; see `cargo rocinstr doctor`"));
        message
    });
}

fn runtime_is_up() -> bool {
    functions! {
        struct System {
            fn hsa_system_get_info(attribute: u32, value: sys::Pointer) -> sys::Status;
        }
    }
    let Some(Ok(system)) = Library::loaded(RUNTIME).map(|it| System::load(&it)) else {
        return false;
    };
    // SAFETY: the attribute is a `u64`. A runtime that is not up only answers with an error.
    sys::query::<u64>(|it| unsafe {
        system.hsa_system_get_info(sys::SYSTEM_INFO_TIMESTAMP_FREQUENCY, it)
    })
    .is_some()
}

/// Whether HIP has been told to submit work from threads of its own.
pub(crate) fn hip_submits_indirectly() -> bool {
    // As HIP reads it: anything but `true` or a number other than zero is off.
    let is_on =
        |value: &str| value == "true" || value.trim().parse().is_ok_and(|number: i64| number != 0);
    std::env::var("AMD_DIRECT_DISPATCH").is_ok_and(|value| !is_on(&value))
}

/// Whether wrappers do more than pass calls on.
#[inline]
pub(crate) fn is_hooked() -> bool {
    HOOKED.load(Ordering::Acquire)
}

/// Whether the wrappers that take back a queue must still do so.
fn is_exiting() -> bool {
    EXITING.load(Ordering::Acquire)
}

/// Hooks a runtime that is starting, unless that is done.
///
/// # Safety
/// `table` is the runtime's `HsaApiTable`.
unsafe fn install(table: sys::Pointer) {
    let mut installed = held(SLOTS.lock());
    let is_wanted =
        recorder::settings().is_some() || callback::has_subscribers() || sdk::has_client();
    if installed.is_some() || !is_wanted {
        return;
    }
    // SAFETY: the table is a static of the runtime, and we let go of it at shutdown.
    let found = unsafe { table::Slots::find(table.cast()) };
    let is_newer = found.as_ref().map_or(true, |slots| slots.has_more);
    let covers_unseen = is_newer && sdk::trace_unknown_queues(table);
    let slots = match found {
        Ok(slots) => slots,
        Err(reason) if covers_unseen => return record_kernels_only(&reason),
        Err(reason) => return give_up(&format!("this ROCm is not one of 5.2 to 10: {reason}")),
    };
    CALLED.store(true, Ordering::Relaxed);
    slots.save();
    observe::choose();
    agents::discover();
    queues::prepare(&slots, covers_unseen);
    create::prepare(&slots);
    copy::prepare(&slots);
    collector::start();
    static ONCE: Once = Once::new();
    // SAFETY: both handlers are plain functions. Registered this late, the exit handler runs
    // before the runtime's own destructors.
    ONCE.call_once(|| unsafe {
        libc::atexit(at_exit);
        libc::pthread_atfork(None, None, Some(in_forked_child));
    });
    HOOKED.store(true, Ordering::Release);
    slots.hook();
    recorder::debug(format_args!("hsa: hooked {} functions", slots.len()));
    *installed = Some(slots);
}

fn record_kernels_only(reason: &str) {
    CALLED.store(true, Ordering::Relaxed);
    let message = format!(
        "this ROCm is newer than rocinstr ({reason}), so its calls, copies and allocations are not \
         recorded"
    );
    recorder::say(format_args!("{message}"));
    recorder::note("hsa", &message);
}

/// The runtime's `HsaApiTable`, while it is hooked.
fn table() -> Option<sys::Pointer> {
    held(SLOTS.lock()).as_ref().map(|slots| slots.root as sys::Pointer)
}

/// Takes back the slots that a library has written to since.
fn rehook() {
    if let Some(slots) = &*held(SLOTS.lock()) {
        slots.hook();
    }
}

/// Lets go of a runtime that is shutting down.
fn uninstall() {
    if !HOOKED.swap(false, Ordering::AcqRel) {
        return;
    }
    collector::stop();
    queues::forget();
    cooperative::forget();
    pooled_queues::forget();
    dispatch::forget();
    code::forget();
    memory::forget();
    managed::forget();
    places::forget();
    if let Some(slots) = held(SLOTS.lock()).take() {
        slots.unhook();
    }
}

extern "C" fn at_exit() {
    if is_hooked() {
        EXITING.store(true, Ordering::Release);
    }
    if HOOKED.swap(false, Ordering::AcqRel) {
        recorder::guard(collector::stop);
    }
}

/// The runtime does not work in a child, and a thread that is not there may hold our locks.
extern "C" fn in_forked_child() {
    EXITING.store(false, Ordering::Release);
    HOOKED.store(false, Ordering::Release);
}
