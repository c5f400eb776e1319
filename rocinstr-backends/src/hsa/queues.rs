//! The program's queues. Each is made an intercept queue, whose packets pass through `dispatch`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, RwLock};

use rocinstr_core::recorder;

use super::api::FUNCTIONS;
use super::callback::Operation;
use super::dispatch::{self, Queue, Setting};
use super::sys::{self, Agent, Pointer, STATUS_SUCCESS, Status};
use super::table::Slots;
use super::{agents, held, original, pace, sdk};
use crate::library::file_of;

static QUEUES: RwLock<Vec<Arc<Queue>>> = RwLock::new(Vec::new());
/// See `pace`.
static NEEDS_PACING: AtomicBool = AtomicBool::new(false);
/// Another tool hooked `hsa_queue_create` before we did.
static TOOL_BELOW: AtomicBool = AtomicBool::new(false);
/// HIP was told to submit from threads of its own, whose call stacks say nothing.
static SUBMITS_INDIRECTLY: AtomicBool = AtomicBool::new(false);

pub(super) fn prepare(slots: &Slots, table: Pointer) {
    NEEDS_PACING.store(slots.before_rocm_6, Relaxed);
    let create = Operation::from_name("hsa_queue_create").map(|it| &FUNCTIONS[it.id() as usize]);
    let owner = create.and_then(|create| file_of(create.next.load(Relaxed)));
    TOOL_BELOW.store(owner != file_of(table), Relaxed);
    if super::hip_submits_indirectly() {
        SUBMITS_INDIRECTLY.store(true, Relaxed);
        recorder::note("hsa", "AMD_DIRECT_DISPATCH is off, so who launched GPU work is unknown");
    }
}

/// This thread's call stack, unless it may only be submitting for another.
pub(super) fn launcher() -> Option<recorder::Launch> {
    (!SUBMITS_INDIRECTLY.load(Relaxed)).then(recorder::launch)
}

pub(super) fn all() -> Vec<Arc<Queue>> {
    held(QUEUES.read()).clone()
}

#[allow(clippy::too_many_arguments, reason = "those of hsa_queue_create")]
pub(super) unsafe fn create(
    agent: Agent,
    size: u32,
    kind: u32,
    callback: Pointer,
    data: Pointer,
    scratch: u32,
    lds: u32,
    out: Pointer,
    create: impl Fn() -> Status,
) -> Status {
    if agents::find(agent).is_none_or(|it| it.gpu_index.is_none()) {
        return create();
    }
    if kind == sys::QUEUE_TYPE_COOPERATIVE {
        // The runtime shares one such queue among all who ask, and a wrapper would destroy it.
        recorder::lose("cooperative queues, with all their kernels", 1);
        return create();
    }
    // SAFETY: the arguments are the program's own, and `out` is read only once it is written.
    unsafe {
        if TOOL_BELOW.load(Relaxed) {
            let setting =
                if sdk::client_owns_queues() { Setting::AboveClient } else { Setting::AboveTool };
            let status = create();
            if status != STATUS_SUCCESS || adopt(agent, *out.cast(), setting) {
                return status;
            }
            // That tool only watches calls, and made a plain queue.
            original::hsa_queue_destroy(*out.cast());
        }
        let largest = agents::number(agent, sys::AGENT_INFO_QUEUE_MAX_SIZE).unwrap_or(0);
        let (size, setting) = match NEEDS_PACING.load(Relaxed) {
            true => (pace::ring_size(size, largest), Setting::Paced),
            false => (size, Setting::Plain),
        };
        let status = original::hsa_amd_queue_intercept_create(
            agent, size, kind, callback, data, scratch, lds, out,
        );
        if status == STATUS_SUCCESS && adopt(agent, *out.cast(), setting) {
            return status;
        }
        let status = if status == STATUS_SUCCESS { status } else { create() };
        if status == STATUS_SUCCESS {
            recorder::lose("queues that could not be intercepted, with all their kernels", 1);
        }
        status
    }
}

/// A tool that was loaded after us makes the program's queue itself.
pub(super) unsafe fn create_for_tool(
    agent: Agent,
    out: Pointer,
    create: impl FnOnce() -> Status,
) -> Status {
    let status = create();
    if status == STATUS_SUCCESS {
        // SAFETY: the call has just written the queue there.
        unsafe { adopt(agent, *out.cast(), Setting::Plain) };
    }
    status
}

/// Starts to follow a new queue. False if it is no intercept queue.
unsafe fn adopt(agent: Agent, handle: *mut sys::Queue, setting: Setting) -> bool {
    // SAFETY: the queue is valid. `QUEUES` keeps our state for as long as the queue exists.
    unsafe {
        let queue = Arc::new(Queue::new(agent, &*handle, setting));
        let (handler, data) = (dispatch::on_packets as Pointer, Arc::as_ptr(&queue) as Pointer);
        if original::hsa_amd_queue_intercept_register(handle.cast(), handler, data)
            != STATUS_SUCCESS
        {
            return false;
        }
        original::hsa_amd_profiling_set_profiler_enabled(handle.cast(), 1);
        held(QUEUES.write()).push(queue);
    }
    true
}

pub(super) fn destroy(handle: Pointer, destroy: impl FnOnce() -> Status) -> Status {
    let ours = held(QUEUES.write()).extract_if(.., |it| it.handle == handle as usize).next();
    let status = destroy();
    // Only now is the device done with our signals, and the runtime with our state.
    if let Some(queue) = ours {
        queue.close();
    }
    status
}

/// The runtime is shutting down, and frees our signals itself. It may still call the handler of
/// a queue that the program left behind, so that queue's state stays.
pub(super) fn forget() {
    held(QUEUES.write()).drain(..).for_each(std::mem::forget);
}

/// The program may not turn off the timestamps of a queue that we follow.
pub(super) unsafe fn keep_timestamps(handle: Pointer, set: impl FnOnce() -> Status) -> Status {
    let is_ours = held(QUEUES.read()).iter().any(|it| it.handle == handle as usize);
    if is_ours { STATUS_SUCCESS } else { set() }
}

// A packet may reach the handler on any thread that rings the queue, or on the runtime's own. Its
// launcher is the thread that moved the write index past it, in one of these three ways.

pub(super) fn add(queue: Pointer, count: u64, add: impl FnOnce() -> u64) -> u64 {
    let first = add();
    reserve(queue, first, first.wrapping_add(count));
    first
}

pub(super) fn swap(queue: Pointer, expected: u64, new: u64, swap: impl FnOnce() -> u64) -> u64 {
    let found = swap();
    if found == expected {
        reserve(queue, found, new);
    }
    found
}

pub(super) unsafe fn store(queue: Pointer, new: u64, store: impl FnOnce()) {
    // SAFETY: the queue is valid, and a program that stores the index is its only producer.
    reserve(queue, unsafe { original::hsa_queue_load_write_index_relaxed(queue) }, new);
    store();
}

fn reserve(handle: Pointer, first: u64, end: u64) {
    if let Some(queue) = held(QUEUES.read()).iter().find(|it| it.handle == handle as usize) {
        queue.reserve(first..end, launcher());
    }
}
