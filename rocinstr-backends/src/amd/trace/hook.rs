//! Hooking a runtime as it starts, and letting go of it at its shutdown or at the exit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use rocinstr_core::recorder;

use super::state::STATE;
use super::{
    agents, callback, code, collector, cooperative, copy, create, faults, graphs, held, managed,
};
use super::{memory, observe, places, pooled_queues, queues, sdk, table, wrappers};
use crate::amd::sys;
use crate::process::Error;

/// A runtime has been hooked, now or earlier.
pub(super) static CALLED: AtomicBool = AtomicBool::new(false);
/// Why none will be, once the user has been told.
pub(super) static FAILURE: OnceLock<String> = OnceLock::new();

pub(super) fn give_up(reason: &str) {
    FAILURE.get_or_init(|| {
        let message = format!("AMD GPU work is not recorded: {reason}");
        recorder::say(format_args!("{message}; see `cargo rocinstr doctor`"));
        message
    });
}

/// Hooks a runtime that is starting, unless that is done.
///
/// # Safety
/// `table` is the runtime's `HsaApiTable`.
pub(super) unsafe fn install(table: sys::Pointer) {
    let mut installed = held(table::HOOKED.lock());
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
    wrappers::publish();
    slots.save();
    observe::choose();
    agents::discover();
    queues::prepare(&slots, covers_unseen);
    create::prepare(&slots);
    copy::prepare(&slots);
    faults::watch();
    graphs::tracer::attach(queues::enter_unsent);
    collector::start();
    static ONCE: Once = Once::new();
    // SAFETY: both handlers are plain functions. Registered this late, the exit handler runs
    // before the runtime's own destructors.
    ONCE.call_once(|| unsafe {
        libc::atexit(at_exit);
        libc::pthread_atfork(None, None, Some(in_forked_child));
    });
    STATE.hook();
    slots.hook();
    recorder::debug(format_args!("hsa: hooked {} functions", slots.len()));
    *installed = Some(slots);
}

fn record_kernels_only(reason: &Error) {
    CALLED.store(true, Ordering::Relaxed);
    let message = format!(
        "this ROCm is newer than rocinstr ({reason}), so its calls, copies and allocations are not \
         recorded"
    );
    recorder::say(format_args!("{message}"));
    recorder::note("hsa", &message);
}

/// Lets go of a runtime that is shutting down.
pub(super) fn uninstall() {
    if !STATE.shut_down() {
        return;
    }
    collector::stop();
    queues::forget();
    cooperative::forget();
    pooled_queues::forget();
    code::forget();
    memory::forget();
    managed::forget();
    places::forget();
    if let Some(slots) = held(table::HOOKED.lock()).take() {
        slots.unhook();
    }
}

pub(super) extern "C" fn at_exit() {
    if STATE.exit() {
        recorder::guard(collector::stop);
    }
}

/// The runtime does not work in a child, and a thread that is not there may hold our locks.
extern "C" fn in_forked_child() {
    STATE.forget();
}
