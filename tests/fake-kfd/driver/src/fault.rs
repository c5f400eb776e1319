//! A kernel's failures, told to the runtime as the driver tells them. The kernel then never ends.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use crate::chip::Gpu;
use crate::{event, poll};

/// The event that the runtime made for memory faults.
pub static MEMORY_EVENT: AtomicU32 = AtomicU32::new(0);
/// `kfd_hsa_memory_exception_data`, once there has been a fault.
pub static MEMORY_FAULT: OnceLock<[u64; 4]> = OnceLock::new();

/// Where a queue's errors go.
#[derive(Clone, Copy)]
pub struct Errors {
    /// The area for the queue's waves, which starts with `kfd_context_save_area_header`.
    pub save_area: usize,
    /// The address of `read_dispatch_id` in its `amd_queue_t`.
    pub read_index: usize,
}

pub fn page_not_present(gpu: Gpu, address: u64) -> ! {
    MEMORY_FAULT.get_or_init(|| [1, 0, address, gpu.id().into()]);
    stop(MEMORY_EVENT.load(SeqCst))
}

impl Errors {
    /// # Safety
    /// The queue exists.
    pub unsafe fn trap(self) -> ! {
        const WAVE_TRAP: u64 = 1 << 1;
        const READ_INDEX_TO_INACTIVE_SIGNAL: usize = 64;
        const DEBUG_TRAP: u64 = 1 << 31;
        // SAFETY: these are fields of the two structs, and of the `amd_signal_t`s that they name.
        unsafe {
            let word = |address: usize| *(address as *const usize);
            let set =
                |address: usize, bits| AtomicU64::from_ptr(address as _).fetch_or(bits, SeqCst);
            if self.save_area != 0 && word(self.save_area + 24) != 0 {
                set(word(self.save_area + 24), WAVE_TRAP);
                stop(word(self.save_area + 32) as u32)
            }
            // An older runtime gives no place for the reason, and its trap handler uses a signal.
            let signal = word(self.read_index + READ_INDEX_TO_INACTIVE_SIGNAL);
            set(signal + 8, DEBUG_TRAP);
            stop(word(signal + 24) as u32)
        }
    }
}

fn stop(event: u32) -> ! {
    event::raise(event);
    loop {
        poll::until(|| false);
    }
}
