//! The kernels of `basic.hip` and of the HIP example.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::{Dispatch, spin_until};
use crate::fault;
use crate::speeds::{SCALE_TIME, VECTOR_ADD_TIME};

pub unsafe fn spin(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's one argument.
    Duration::from_nanos(unsafe { dispatch.argument(0) })
}

pub unsafe fn bad(dispatch: &Dispatch) -> Duration {
    /// Linux maps nothing below this.
    const LOWEST_ADDRESS: u64 = 1 << 16;
    // SAFETY: the kernel's one argument, and the access that it makes.
    unsafe {
        if let address @ ..LOWEST_ADDRESS = dispatch.argument(0) {
            fault::page_not_present(dispatch.gpu, address);
        }
        *dispatch.pointers::<u32, 1>(0)[0] = 1;
    }
    Duration::from_micros(1)
}

pub unsafe fn trap(dispatch: &Dispatch) -> Duration {
    // SAFETY: the queue is running this kernel.
    unsafe { dispatch.errors.trap() }
}

pub unsafe fn vector_add(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [a, b, sum]: [*mut f32; 3] = dispatch.pointers(0);
        for i in 0..dispatch.argument::<u32>(24).min(dispatch.grid[0]) as usize {
            *sum.add(i) = *a.add(i) + *b.add(i);
        }
    }
    VECTOR_ADD_TIME
}

pub unsafe fn scale(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let ([values], factor): ([*mut f32; 1], f32) = (dispatch.pointers(0), dispatch.argument(8));
        for i in 0..dispatch.argument::<u32>(12).min(dispatch.grid[0]) as usize {
            *values.add(i) *= factor;
        }
    }
    SCALE_TIME
}

/// The kernel's argument, and the global that the pair shares.
unsafe fn rounds(dispatch: &Dispatch) -> (u64, &AtomicU64) {
    // SAFETY: both kernels have that argument, and their code object has that global.
    unsafe { (dispatch.argument(0), AtomicU64::from_ptr(dispatch.symbol("released_round").cast())) }
}

pub unsafe fn await_peer(dispatch: &Dispatch) -> Duration {
    // SAFETY: it is one of the pair.
    let (round, released) = unsafe { rounds(dispatch) };
    spin_until(|| released.load(SeqCst) >= round)
}

pub unsafe fn release_peer(dispatch: &Dispatch) -> Duration {
    // SAFETY: it is one of the pair.
    let (round, released) = unsafe { rounds(dispatch) };
    released.store(round, SeqCst);
    Duration::from_micros(1)
}
