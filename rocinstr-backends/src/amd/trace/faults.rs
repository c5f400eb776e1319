//! A device's failures. The runtime, or HIP, aborts the process as soon as we have noted one.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Mutex;

use rocinstr_core::recorder;

use super::state::STATE;
use super::stuck::{self, Scope};
use super::{collector, held, original};
use crate::amd::sys::{self, Pointer, STATUS_SUCCESS, Status, SystemEvent};
use crate::process::library;

/// Asks to be told of memory faults and resets.
pub(super) fn watch() {
    // SAFETY: the runtime is up, and the function has the type that it calls.
    unsafe { original::hsa_amd_register_system_event_handler(on_event as Pointer, null_mut()) };
}

extern "C" fn on_event(event: &SystemEvent, _: Pointer) -> Status {
    recorder::guard(|| match event.event_type {
        sys::AMD_GPU_MEMORY_FAULT_EVENT => note(Scope::Device(event.agent), &memory_fault(event)),
        sys::AMD_GPU_HW_EXCEPTION_EVENT => note(Scope::Device(event.agent), "a reset of the GPU"),
        _ => {}
    });
    // Success would tell the runtime that the fault is dealt with, and keep it from aborting.
    sys::STATUS_ERROR
}

fn memory_fault(event: &SystemEvent) -> String {
    let reasons = [
        (sys::AMD_MEMORY_FAULT_PAGE_NOT_PRESENT, "page not present"),
        (sys::AMD_MEMORY_FAULT_READ_ONLY, "write to a read-only page"),
        (sys::AMD_MEMORY_FAULT_NX, "page not executable"),
        (sys::AMD_MEMORY_FAULT_HOST_ONLY, "page for the host only"),
        (sys::AMD_MEMORY_FAULT_DRAMECC | sys::AMD_MEMORY_FAULT_SRAMECC, "ECC failure"),
        (sys::AMD_MEMORY_FAULT_IMPRECISE, "the address may not be exact"),
        (sys::AMD_MEMORY_FAULT_HANG, "reset after a hang"),
    ];
    let given = reasons.iter().filter(|(bits, _)| event.reasons & bits != 0).map(|it| it.1);
    let text = format!("a memory access fault at {:#x}", event.address);
    match Vec::from_iter(given).join(", ") {
        none if none.is_empty() => text,
        reasons => format!("{text} ({reasons})"),
    }
}

fn note(scope: Scope, error: &str) {
    if STATE.is_hooked() {
        collector::collect(usize::MAX);
        stuck::note_fault(scope, error);
    }
}

/// The program's callback for a queue's errors, and its data.
type Theirs = (usize, usize);

/// The callback and data to make a queue with, so that we hear of its errors before the program.
/// With no callback the runtime uses its own, which we could not pass an error on to.
pub(super) fn before(callback: Pointer, data: Pointer) -> (Pointer, Pointer) {
    static KEPT: Mutex<BTreeMap<Theirs, &Theirs>> = Mutex::new(BTreeMap::new());
    if callback.is_null() {
        return (callback, data);
    }
    let theirs = (callback as usize, data as usize);
    let kept = *held(KEPT.lock()).entry(theirs).or_insert_with(|| Box::leak(Box::new(theirs)));
    (on_queue_error as Pointer, std::ptr::from_ref(kept) as Pointer)
}

unsafe extern "C" fn on_queue_error(
    status: Status,
    queue: &sys::Queue,
    &(callback, data): &Theirs,
) {
    if status != STATUS_SUCCESS && status != sys::STATUS_INFO_BREAK {
        recorder::guard(|| note(Scope::Queue(queue.id), &name_of(status)));
    }
    type Callback = unsafe extern "C" fn(Status, &sys::Queue, usize);
    // SAFETY: the program gave it to `hsa_queue_create`, for this queue.
    unsafe { std::mem::transmute::<usize, Callback>(callback)(status, queue, data) }
}

fn name_of(status: Status) -> String {
    // SAFETY: the runtime writes the address of a C string that it keeps.
    let text = sys::query(|out| unsafe { original::hsa_status_string(status, out) })
        .map(|text: usize| unsafe { library::text(text as _) });
    text.map_or_else(|| format!("HSA error {status:#x}"), |it| it.trim_end_matches('.').into())
}
