//! The kernels with which the runtimes themselves copy and fill memory.

use std::time::Duration;
use std::{ptr, slice};

use super::{Dispatch, HostKernel};
use crate::sdma::copy_time;

/// Recognises HSA's own kernels, which are bare machine code behind an `amd_kernel_code_t`,
/// by the registers they ask for.
pub unsafe fn of_hsa(kernel_object: *const u8) -> Option<HostKernel> {
    // SAFETY: every kernel object starts with a descriptor of at least 64 bytes.
    let (entry, resources) =
        unsafe { (*kernel_object.add(16).cast::<i64>(), *kernel_object.add(48).cast::<u32>()) };
    let (scalar, vector) = (resources >> 6 & 0xf, resources & 0x3f);
    match (entry, scalar, vector) {
        (256, 3, 2) => Some(hsa_copy::<8>),
        (256, 2, 2) => Some(hsa_copy::<4>),
        (256, 2, 1) => Some(hsa_fill),
        _ => None,
    }
}

/// The arguments are the addresses at which the copy's phases start; number `END` ends the source.
unsafe fn hsa_copy<const END: usize>(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [from, to]: [*mut u8; 2] = dispatch.argument(0);
        copy(from, to, dispatch.argument::<usize>(8 * END) - from.addr())
    }
}

unsafe fn hsa_fill(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [start, _, end]: [*mut u8; 3] = dispatch.argument(0);
        fill(start, end.addr() - start.addr(), &dispatch.argument::<[u8; 4]>(24))
    }
}

/// HIP 6 changed the arguments of its kernels, and has this one beside them.
fn is_hip_6(dispatch: &Dispatch) -> bool {
    dispatch.find("__amd_rocclr_initHeap").is_some()
}

pub unsafe fn hip_copy(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [from, to]: [*mut u8; 2] = dispatch.argument(0);
        let [skip_from, skip_to, size]: [usize; 3] = dispatch.argument(16);
        // 8 asks for a copy by bytes. Otherwise `size` is one more than the whole words.
        let bytes = match dispatch.argument::<u32>(40) {
            _ if is_hip_6(dispatch) => size,
            8 => size,
            rest => (size - 1) * 4 + rest as usize,
        };
        copy(from.add(skip_from), to.add(skip_to), bytes)
    }
}

pub unsafe fn hip_copy_aligned(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [from, to]: [*mut u8; 2] = dispatch.argument(0);
        let [skip_from, skip_to, size]: [usize; 3] = dispatch.argument(16);
        let unit = dispatch.argument::<u32>(40) as usize;
        copy(from.add(skip_from * unit), to.add(skip_to * unit), size * unit)
    }
}

pub unsafe fn hip_fill(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        // The buffer comes once for each width of element, from bytes up; all but one are null.
        let widths = if is_hip_6(dispatch) { 5 } else { 4 };
        let buffer = |log: usize| dispatch.argument::<*mut u8>(8 * log);
        let log = (0..widths).find(|&log| !buffer(log).is_null()).expect("one buffer is set");
        let pattern_size = (dispatch.argument::<u32>(8 * widths + 8) as usize) << log;
        let pattern = slice::from_raw_parts(buffer(widths), pattern_size);
        let [skip, repeats_or_end]: [usize; 2] = dispatch.argument(8 * widths + 16);
        let start = buffer(log).add(skip << log);
        match is_hip_6(dispatch) {
            true => fill(start, repeats_or_end - start.addr(), pattern),
            false => fill(start, repeats_or_end * pattern_size, pattern),
        }
    }
}

unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) -> Duration {
    // SAFETY: the caller passes ranges that the program asked the GPU to copy.
    unsafe { ptr::copy(from, to, bytes) };
    copy_time(bytes)
}

unsafe fn fill(to: *mut u8, bytes: usize, pattern: &[u8]) -> Duration {
    // SAFETY: the caller passes a range that the program asked the GPU to fill.
    let to = unsafe { slice::from_raw_parts_mut(to, bytes) };
    let mut filled = pattern.len().min(bytes);
    to[..filled].copy_from_slice(&pattern[..filled]);
    while filled < bytes {
        let more = filled.min(bytes - filled);
        to.copy_within(..more, filled);
        filled += more;
    }
    copy_time(bytes)
}
