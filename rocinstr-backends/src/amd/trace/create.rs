//! Gives the program an intercept queue wherever it asks for a queue on a GPU.

use rocinstr_core::format::Lost;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::dispatch::Setting;
use super::table::Slots;
use super::{agents, cooperative, faults, graphs, original, queues, sdk};
use crate::amd::sys::{self, Agent, Pointer, QueueDescriptor, STATUS_SUCCESS, Status};

/// Another tool hooked `hsa_queue_create` before we did.
static TOOL_BELOW: AtomicBool = AtomicBool::new(false);

pub(super) fn prepare(slots: &Slots) {
    TOOL_BELOW.store(slots.is_taken("hsa_queue_create"), Relaxed);
}

/// The arguments of `hsa_queue_create`.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub agent: Agent,
    pub size: u32,
    pub kind: u32,
    pub callback: Pointer,
    pub data: Pointer,
    pub scratch: u32,
    pub lds: u32,
}

impl Request {
    /// An intercept queue that we follow.
    pub unsafe fn intercept(self) -> Option<*mut sys::Queue> {
        let Self { agent, size, kind, callback, data, scratch, lds } = self;
        let (callback, data) = faults::before(callback, data);
        // SAFETY: the arguments are the program's own, and the call writes one queue.
        unsafe {
            let handle: *mut sys::Queue = sys::query(|out| {
                original::hsa_amd_queue_intercept_create(
                    agent, size, kind, callback, data, scratch, lds, out,
                )
            })?;
            queues::adopt(agent, handle, Setting::Own).then_some(handle)
        }
    }

    /// Follows the queue that the program's own call has put in `slot`, if a tool below us made it
    /// an intercept queue. Otherwise puts ours in its place, and says so.
    unsafe fn take_over(self, slot: *mut *mut sys::Queue) -> bool {
        // SAFETY: the slot holds a new queue, which the program has not yet been given.
        unsafe {
            if !sdk::may_bypass_queues() && queues::adopt(self.agent, *slot, Setting::AboveTool) {
                return false;
            }
            let ours = match self.kind {
                sys::QUEUE_TYPE_COOPERATIVE => cooperative::share(*slot, || self.intercept()),
                _ => self.intercept(),
            };
            let Some(ours) = ours else {
                queues::miss(Lost::UnseenQueue, 1);
                return false;
            };
            original::hsa_queue_destroy(slot.replace(ours).cast());
        }
        true
    }
}

#[allow(clippy::too_many_arguments, reason = "those of hsa_queue_create")]
pub(super) unsafe fn queue(
    agent: Agent,
    size: u32,
    kind: u32,
    callback: Pointer,
    data: Pointer,
    scratch: u32,
    lds: u32,
    out: Pointer,
    create: impl FnOnce() -> Status,
) -> Status {
    if !agents::is_gpu(agent) || out.is_null() {
        return create();
    }
    // HIP may have been loaded after the runtime started.
    graphs::tracer::attach(queues::enter_unsent);
    let request = Request { agent, size, kind, callback, data, scratch, lds };
    // SAFETY: the request is the program's, and `out` is read only once it is written.
    unsafe {
        if kind != sys::QUEUE_TYPE_COOPERATIVE
            && (!TOOL_BELOW.load(Relaxed) || sdk::may_bypass_queues())
            && let Some(ours) = request.intercept()
        {
            *out.cast() = ours;
            return STATUS_SUCCESS;
        }
        let status = create();
        if status == STATUS_SUCCESS {
            request.take_over(out.cast());
        }
        status
    }
}

/// `hsa_amd_queue_create`. The runtime goes first, so that it alone judges each descriptor.
pub(super) unsafe fn described(
    agent: Agent,
    descriptors: Pointer,
    count: u32,
    create: impl FnOnce() -> Status,
) -> Status {
    let (status, first) = (create(), descriptors.cast::<QueueDescriptor>());
    // A call that fails at some descriptors still makes the others' queues.
    let has_results = status == STATUS_SUCCESS || count > 1;
    if !has_results || first.is_null() || !agents::is_gpu(agent) {
        return status;
    }
    for index in 0..count as usize {
        // SAFETY: the program passes that many, and every version starts with its number.
        unsafe {
            if (*first.add(index)).version != QueueDescriptor::VERSION {
                // Nor is its size known, so the rest cannot be found.
                if status == STATUS_SUCCESS {
                    queues::miss(Lost::UnseenQueue, u64::from(count) - index as u64);
                }
                break;
            }
            follow(agent, &mut *first.add(index));
        }
    }
    status
}

unsafe fn follow(agent: Agent, descriptor: &mut QueueDescriptor) {
    if descriptor.queue.is_null() {
        return;
    }
    if descriptor.engine_type != QueueDescriptor::COMPUTE {
        return queues::miss_copy_queue();
    }
    if descriptor.reserved_header != [0; 3] || descriptor.reserved != [0; 9] {
        // A later runtime has given them a meaning, which an intercept queue would lose.
        return queues::miss(Lost::UnseenQueue, 1);
    }
    let request = Request {
        agent,
        size: descriptor.queue_size_bytes / size_of::<sys::Packet>() as u32,
        kind: descriptor.kind,
        callback: descriptor.callback,
        data: descriptor.callback_data,
        scratch: descriptor.private_segment_size,
        lds: u32::MAX,
    };
    // SAFETY: the runtime has just accepted the descriptor, and written its queue.
    unsafe {
        if request.take_over(&raw mut descriptor.queue) {
            // An intercept queue's ring is in host memory, and HIP reads here where its ring is.
            descriptor.flags = 0;
            let (ours, mask) = (descriptor.queue.cast(), descriptor.cu_mask);
            original::hsa_amd_queue_set_priority(ours, descriptor.priority);
            if descriptor.cu_mask_count > 0 {
                original::hsa_amd_queue_cu_set_mask(ours, descriptor.cu_mask_count, mask);
            }
        }
    }
}

/// A tool that was loaded after us makes the program's queue itself.
pub(super) unsafe fn for_tool(
    agent: Agent,
    out: Pointer,
    create: impl FnOnce() -> Status,
) -> Status {
    let status = create();
    if status == STATUS_SUCCESS && !sdk::is_our_thread() {
        // SAFETY: the call has just written the queue there.
        unsafe { queues::adopt(agent, *out.cast(), Setting::BelowTool) };
    }
    status
}

pub(super) unsafe fn destroy(handle: Pointer, destroy: impl FnOnce() -> Status) -> Status {
    if let Some(status) = cooperative::release(handle) {
        return status;
    }
    let is_own = queues::with_handle(handle).is_some_and(|queue| queue.setting == Setting::Own);
    match is_own && TOOL_BELOW.load(Relaxed) {
        // SAFETY: the queue is the program's to destroy.
        true => queues::destroy(handle, || unsafe { sdk::destroy_bypassed(handle) }),
        false => queues::destroy(handle, destroy),
    }
}
