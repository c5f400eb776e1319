//! Zeroed memory for activity records. CUPTI asks for it on the launching thread, in the middle
//! of a launch, so full-sized buffers are kept and cleared on the thread that returns them.

use std::sync::{Mutex, MutexGuard};

use rocinstr_core::sync::lock;

use crate::process::system_heap::{self, List};

/// The size in which a busy program's buffers come.
pub(super) const FULL_BYTES: usize = 128 << 10;
const MOST_SPARES: usize = 64;

struct Spare(*mut u8);

// SAFETY: a spare is the only pointer to its memory.
unsafe impl Send for Spare {}

fn spares() -> MutexGuard<'static, List<Spare>> {
    static SPARES: Mutex<List<Spare>> = Mutex::new(system_heap::list());
    lock(&SPARES)
}

/// Aligned to 8 bytes, or null. Not from the program's allocator, which may itself call CUDA.
pub(super) fn take(bytes: usize) -> *mut u8 {
    match (bytes == FULL_BYTES).then(|| spares().pop()).flatten() {
        Some(Spare(buffer)) => buffer,
        // SAFETY: `calloc` has no preconditions.
        None => unsafe { libc::calloc(1, bytes) }.cast(),
    }
}

/// # Safety
/// `buffer` is not null, came from [`take`] with this size, and is not used again.
pub(super) unsafe fn put_back(buffer: *mut u8, bytes: usize) {
    if bytes == FULL_BYTES && spares().len() < MOST_SPARES {
        // SAFETY: the caller gives up a buffer of this size.
        unsafe { buffer.write_bytes(0, bytes) };
        spares().push(Spare(buffer));
    } else {
        // SAFETY: it came from `calloc`.
        unsafe { libc::free(buffer.cast()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_back_cleared() {
        let first = take(FULL_BYTES);
        // SAFETY: both buffers have this size, and the first is not touched once it is put back.
        unsafe {
            first.write_bytes(1, FULL_BYTES);
            put_back(first, FULL_BYTES);
            let second = take(FULL_BYTES);
            assert_eq!(second, first);
            assert!(std::slice::from_raw_parts(second, FULL_BYTES).iter().all(|&byte| byte == 0));
        }
    }
}
