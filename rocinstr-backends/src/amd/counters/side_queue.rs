//! A queue of our own, to which counted kernels are moved.

use std::ptr::{from_mut, null_mut};

use crate::amd::sys::{self, Agent, Packet, Pointer, QUEUE_TYPE_MULTI, Signal, Status};
use crate::amd::trace::original;
use crate::amd::trace::sdk::QueueFunctions;

/// One kernel is in it at a time, which the SDK makes about ten packets of.
const SIZE: u32 = 256;

/// The compute units that a queue may use, a bit for each.
pub type Mask = [u32; 32];

pub struct SideQueue {
    queue: *mut sys::Queue,
    functions: QueueFunctions,
    mask: Option<Mask>,
}

/// A barrier that waits until `dependency` is zero, and then takes one from `completion`.
pub fn barrier_on(dependency: Signal, completion: Signal) -> Packet {
    let mut barrier = Packet::barrier(Packet::FENCED, completion);
    // SAFETY: the packet is eight words, of which a barrier's second is its first dependency.
    unsafe { from_mut(&mut barrier).cast::<Signal>().add(1).write(dependency) };
    barrier
}

/// # Safety
/// `queue` is valid.
pub unsafe fn mask_of(queue: *mut sys::Queue) -> Option<Mask> {
    let bits = 8 * size_of::<Mask>() as u32;
    // SAFETY: as the caller says, and the mask has that many bits.
    sys::query(|mask| unsafe { original::hsa_amd_queue_cu_get_mask(queue.cast(), bits, mask) })
}

impl SideQueue {
    /// A queue whose kernels the SDK counts. It is never destroyed.
    pub fn counted(agent: Agent, functions: QueueFunctions) -> Result<Self, Status> {
        Self::new(functions, |out| {
            let (none, any) = (null_mut(), u32::MAX);
            // SAFETY: `out` is valid, and the other pointers may be null.
            unsafe { (functions.create)(agent, SIZE, QUEUE_TYPE_MULTI, none, none, any, any, out) }
        })
    }

    /// A queue that the SDK does not see.
    pub fn plain(agent: Agent, functions: QueueFunctions) -> Result<Self, Status> {
        Self::new(functions, |out| {
            let (kind, none, any) = (QUEUE_TYPE_MULTI, null_mut(), u32::MAX);
            // SAFETY: `out` is valid, and the other pointers may be null.
            unsafe {
                original::hsa_amd_queue_intercept_create(
                    agent, SIZE, kind, none, none, any, any, out,
                )
            }
        })
    }

    fn new(
        functions: QueueFunctions,
        create: impl FnOnce(Pointer) -> Status,
    ) -> Result<Self, Status> {
        let mut queue: *mut sys::Queue = null_mut();
        match create((&raw mut queue).cast()) {
            // SAFETY: the queue has just been made.
            sys::STATUS_SUCCESS => Ok(Self { queue, functions, mask: unsafe { mask_of(queue) } }),
            status => Err(status),
        }
    }

    /// Starts a kernel on the compute units of `mask`. `done` goes to zero when it has ended.
    pub fn run(&mut self, kernel: &Packet, mask: Option<Mask>, done: Signal) {
        if let Some(mut wanted) = mask.filter(|_| mask != self.mask) {
            let (queue, bits) = (self.queue.cast(), 8 * size_of::<Mask>() as u32);
            // SAFETY: the queue is valid, and the mask has that many bits.
            unsafe { original::hsa_amd_queue_cu_set_mask(queue, bits, wanted.as_mut_ptr().cast()) };
            self.mask = mask;
        }
        let (header, completion_signal) = (kernel.kind() | Packet::FENCED, Signal::default());
        self.submit(Packet { header, completion_signal, ..*kernel });
        self.submit(Packet::barrier(Packet::FENCED, done));
    }

    fn submit(&mut self, packet: Packet) {
        // SAFETY: we are the queue's only producer, and the slot
        // is free, since the last kernel has ended.
        unsafe {
            let queue = &*self.queue;
            let index = (self.functions.add_write_index)(self.queue.cast(), 1);
            packet.publish(queue, index);
            (self.functions.store_signal)(queue.doorbell_signal, index as i64);
        }
    }
}
