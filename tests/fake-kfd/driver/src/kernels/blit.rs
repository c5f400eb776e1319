//! The kernels with which the runtimes themselves copy and fill memory.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{ptr, slice};

use super::{Dispatch, HostKernel, spin_until};
use crate::memory::on_host;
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

/// HIP 6.3 changed the arguments of its kernels, and has this one beside them.
fn is_hip_6(dispatch: &Dispatch) -> bool {
    dispatch.find("__amd_rocclr_initHeap").is_some()
}

pub unsafe fn hip_copy(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [from, to]: [*mut u8; 2] = dispatch.argument(0);
        if is_hip_6(dispatch) {
            return copy(from, to, dispatch.argument(16));
        }
        let [skip_from, skip_to, size]: [usize; 3] = dispatch.argument(16);
        // 8 asks for a copy by bytes. Otherwise `size` is one more than the whole words.
        let bytes = match dispatch.argument::<u32>(40) {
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
        if is_hip_6(dispatch) {
            let [start, pattern]: [*mut u8; 2] = dispatch.argument(0);
            let [elements, width]: [u32; 2] = dispatch.argument(16);
            let pattern =
                slice::from_raw_parts(on_host(pattern.addr()), (elements * width) as usize);
            return fill(start, dispatch.argument::<usize>(24) - start.addr(), pattern);
        }
        let (buffer, log, pattern) = buffer_and_pattern(dispatch);
        let [skip, repeats]: [usize; 2] = dispatch.argument(48);
        fill(buffer.add(skip << log), repeats * pattern.len(), pattern)
    }
}

pub unsafe fn hip_copy_rectangle(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [from, to]: [*mut u8; 2] = dispatch.argument(0);
        let [source, target, [width, height, depth, element]]: [[usize; 4]; 3] =
            dispatch.argument(32);
        let rows = (0..depth).flat_map(|z| (0..height).map(move |y| (y, z)));
        let copy_row = |(y, z)| {
            let at = |[row, slice, first, _]: [usize; 4]| (first + y * row + z * slice) * element;
            copy(from.add(at(source)), to.add(at(target)), width * element)
        };
        rows.map(copy_row).sum()
    }
}

pub unsafe fn hip_fill_rectangle(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let (buffer, log, pattern) = buffer_and_pattern(dispatch);
        let [skip, width, height, pitch]: [usize; 4] = dispatch.argument(48);
        let bytes = width.min(dispatch.grid[0] as usize) << log;
        (0..height).map(|y| fill(buffer.add((skip + y * pitch) << log), bytes, pattern)).sum()
    }
}

/// The buffer comes once for each width of element, from bytes up; all but one are null. This gives
/// that one, the logarithm of its width, and the pattern that follows.
unsafe fn buffer_and_pattern(dispatch: &Dispatch) -> (*mut u8, usize, &[u8]) {
    // SAFETY: the caller's kernel has these arguments.
    unsafe {
        let [buffers @ .., pattern]: [*mut u8; 5] = dispatch.argument(0);
        let log = buffers.iter().position(|it| !it.is_null()).expect("one buffer is set");
        let bytes = (dispatch.argument::<u32>(40) as usize) << log;
        (buffers[log], log, slice::from_raw_parts(on_host(pattern.addr()), bytes))
    }
}

/// The first two arguments are the address as that of 32 bits and of 64. One is null.
pub unsafe fn hip_write_value(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let ([narrow, wide], value) = (dispatch.pointers::<u64, 2>(0), dispatch.argument(16));
        match narrow.is_null() {
            true => AtomicU64::from_ptr(wide).store(value, SeqCst),
            false => AtomicU32::from_ptr(narrow.cast()).store(value as u32, SeqCst),
        }
    }
    Duration::from_micros(1)
}

/// The same two addresses come first.
pub unsafe fn hip_wait_value(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [narrow, wide] = dispatch.pointers::<u64, 2>(0).map(|it| it as usize);
        let [wanted, comparison, mask]: [u64; 3] = dispatch.argument(16);
        spin_until(|| {
            let value = match narrow {
                0 => AtomicU64::from_ptr(wide as *mut u64).load(SeqCst),
                _ => AtomicU32::from_ptr(narrow as *mut u32).load(SeqCst).into(),
            };
            match comparison {
                0 => value & mask >= wanted,
                1 => value & mask == wanted,
                2 => value & mask & wanted != 0,
                _ => !(value | wanted) & mask != 0,
            }
        })
    }
}

unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) -> Duration {
    // SAFETY: the caller passes ranges that the program asked the GPU to copy.
    unsafe { ptr::copy(on_host::<u8>(from.addr()), on_host(to.addr()), bytes) };
    copy_time(bytes)
}

unsafe fn fill(to: *mut u8, bytes: usize, pattern: &[u8]) -> Duration {
    // SAFETY: the caller passes a range that the program asked the GPU to fill.
    let to = unsafe { slice::from_raw_parts_mut(on_host(to.addr()), bytes) };
    let mut filled = pattern.len().min(bytes);
    to[..filled].copy_from_slice(&pattern[..filled]);
    while filled < bytes {
        let more = filled.min(bytes - filled);
        to.copy_within(..more, filled);
        filled += more;
    }
    copy_time(bytes)
}
