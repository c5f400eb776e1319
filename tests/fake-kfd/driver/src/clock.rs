//! The GPUs' clocks: about 100 MHz, each with its own error and offset.

use std::thread;
use std::time::Duration;

use crate::chip::Gpu;

/// The driver's system clock in nanoseconds, which counts from boot.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What the counter of `gpu` reads at system time `time`.
pub fn gpu_ticks(gpu: Gpu, time: u64) -> u64 {
    let node = gpu.node();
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
