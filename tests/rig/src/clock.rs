//! The GPUs' clocks: about 100 MHz, each with its own error and offset.

use std::thread;
use std::time::Duration;

use crate::{SUCCESS, Status};

/// The driver's system clock in nanoseconds, which counts from boot.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What the counter of GPU `node` reads at system time `time`.
pub fn gpu_ticks(node: u32, time: u64) -> u64 {
    let hertz = 100_000_000 + 7_000 * u128::from(node);
    (u128::from(time) * hertz / 1_000_000_000) as u64 + (u64::from(node) << 44)
}

pub fn sleep_until(time: u64) {
    loop {
        match time.saturating_sub(now()) {
            0 => return,
            // A sleep this short would overshoot many times over.
            1..5_000 => std::hint::spin_loop(),
            left => thread::sleep(Duration::from_nanos(left)),
        }
    }
}

/// Fills `HsaClockCounters`: GPU, CPU and system counters, and the last one's frequency.
#[unsafe(no_mangle)]
extern "C" fn hsaKmtGetClockCounters(node: u32, counters: *mut [u64; 4]) -> Status {
    let time = now();
    // SAFETY: the runtime passes a struct to fill.
    unsafe { counters.write_unaligned([gpu_ticks(node, time), time, time, 1_000_000_000]) };
    SUCCESS
}

/// ROCm 6 asks libdrm for the counter's nominal rate, in kHz.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(_device: usize, info: *mut u32) -> Status {
    const GPU_COUNTER_FREQ: usize = 72;
    // SAFETY: the runtime passes an `amdgpu_gpu_info`, which has that field.
    unsafe { info.byte_add(GPU_COUNTER_FREQ).write(100_000) };
    SUCCESS
}
