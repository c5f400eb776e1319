//! The kernels of `basic.hip` and of the HIP example.

use std::time::Duration;

use super::Dispatch;

/// How long `vector_add` takes on the rig, whatever its size.
pub const VECTOR_ADD_TIME: Duration = Duration::from_micros(200);
/// The same for `scale`.
pub const SCALE_TIME: Duration = Duration::from_micros(120);

pub unsafe fn spin(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's one argument.
    Duration::from_nanos(unsafe { dispatch.argument(0) })
}

pub unsafe fn vector_add(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let [a, b, sum]: [*mut f32; 3] = dispatch.argument(0);
        for i in 0..dispatch.argument::<u32>(24).min(dispatch.grid[0]) as usize {
            *sum.add(i) = *a.add(i) + *b.add(i);
        }
    }
    VECTOR_ADD_TIME
}

pub unsafe fn scale(dispatch: &Dispatch) -> Duration {
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let (values, factor): (*mut f32, f32) = (dispatch.argument(0), dispatch.argument(8));
        for i in 0..dispatch.argument::<u32>(12).min(dispatch.grid[0]) as usize {
            *values.add(i) *= factor;
        }
    }
    SCALE_TIME
}
