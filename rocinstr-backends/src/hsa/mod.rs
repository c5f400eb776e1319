//! AMD GPUs, through the HSA runtime that HIP and every ROCm library run on.
//!
//! The runtime lets tools replace the entries of its API table. `tool` and `sdk` are the two ways
//! to be given that table, and `table` puts the wrappers of `api` into it. Some wrappers follow
//! what a call does (`memory`, `code`, `queues`, `copy`); `collector` records finished device work.

pub(crate) mod agents;
mod api;
pub mod callback;
pub(crate) mod code;
pub(crate) mod collector;
mod copy;
pub(crate) mod dispatch;
mod events;
#[doc(hidden)]
pub mod hip;
#[cfg(all(test, not(loom)))]
mod layout;
#[cfg(feature = "replay")]
pub(crate) mod listener;
pub(crate) mod loader;
mod loans;
mod memory;
mod observe;
mod pace;
mod pool;
mod queues;
pub(crate) mod sdk;
mod signal;
mod subscribers;
pub(crate) mod sys;
mod table;
pub(crate) mod timebase;
pub(crate) mod tool;
mod watched;
mod wrap;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock};

use rocinstr_core::recorder;
use rocinstr_core::sync::held;

pub(crate) use api::original;

use crate::library::{Library, functions};

/// The runtime's soname, the same in every release.
pub(crate) const RUNTIME: &str = "libhsa-runtime64.so.1";

static HOOKED: AtomicBool = AtomicBool::new(false);
/// A runtime has been hooked, now or earlier.
static CALLED: AtomicBool = AtomicBool::new(false);
/// Why none will be, once the user has been told.
static FAILURE: OnceLock<String> = OnceLock::new();
static SLOTS: Mutex<Option<table::Slots>> = Mutex::new(None);

/// Arranges to be called when the runtime starts. Call it before `main`.
pub fn attach() {
    if runtime_is_up() {
        return give_up("the HSA runtime started before rocinstr was loaded");
    }
    if let Err(reason) = tool::offer() {
        return give_up(&format!("cannot register with the HSA runtime: {reason}"));
    }
    if let Err(reason) = sdk::offer() {
        give_up(&format!("cannot register with rocprofiler-sdk: {reason}"));
    }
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
fn is_hooked() -> bool {
    HOOKED.load(Ordering::Acquire)
}

/// Hooks a runtime that is starting, unless that is done.
///
/// # Safety
/// `table` is the runtime's `HsaApiTable`.
unsafe fn install(table: sys::Pointer, way: &str) {
    let mut installed = held(SLOTS.lock());
    if installed.is_some() || (recorder::settings().is_none() && !callback::has_subscribers()) {
        return;
    }
    // SAFETY: the table is a static of the runtime, and we let go of it at shutdown.
    let slots = match unsafe { table::Slots::find(table.cast()) } {
        Ok(slots) => slots,
        Err(reason) => return give_up(&format!("this ROCm is not one of 5.2 to 7: {reason}")),
    };
    CALLED.store(true, Ordering::Relaxed);
    slots.save();
    observe::choose();
    agents::discover();
    queues::prepare(&slots, table);
    copy::prepare();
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
    recorder::debug(format_args!("hsa: hooked {} functions through {way}", slots.len()));
    *installed = Some(slots);
}

/// Lets go of a runtime that is shutting down.
fn uninstall() {
    if !HOOKED.swap(false, Ordering::AcqRel) {
        return;
    }
    collector::stop();
    queues::forget();
    dispatch::forget();
    code::forget();
    memory::forget();
    if let Some(slots) = held(SLOTS.lock()).take() {
        slots.unhook();
    }
}

extern "C" fn at_exit() {
    if HOOKED.swap(false, Ordering::AcqRel) {
        collector::stop();
    }
}

/// The runtime does not work in a child, and a thread that is not there may hold our locks.
extern "C" fn in_forked_child() {
    HOOKED.store(false, Ordering::Release);
}
