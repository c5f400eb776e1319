//! The clock that stamps events: the processor's counter where it is steady, else the kernel's.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub use crate::format::Ticks;

const UNDECIDED: u8 = 0;
const COUNTER: u8 = 1;
const KERNEL: u8 = 2;
static SOURCE: AtomicU8 = AtomicU8::new(UNDECIDED);

/// The time now. Ticks are even, but their length is known only by [`Reading`]s.
#[inline(always)]
pub fn now() -> Ticks {
    Ticks(if SOURCE.load(Relaxed) == COUNTER { counter::read() } else { without_counter() })
}

#[cold]
fn without_counter() -> u64 {
    if SOURCE.load(Relaxed) == UNDECIDED {
        let _errno = crate::errno::Errno::save();
        // Threads may get different answers, as when one has no descriptor left. The first holds.
        let source = if counter::is_steady() { COUNTER } else { KERNEL };
        let _ = SOURCE.compare_exchange(UNDECIDED, source, Relaxed, Relaxed);
        return now().0;
    }
    kernel_ns(libc::CLOCK_MONOTONIC_RAW)
}

/// The counter and the kernel's clock, read together.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// As [`now`] gave it.
    pub ticks: Ticks,
    /// `CLOCK_MONOTONIC_RAW`, which nothing slews, so it stays proportional to the ticks.
    pub raw_ns: u64,
}

impl Reading {
    /// Reads both clocks.
    pub fn now() -> Self {
        let (ticks, raw_ns) = together(|| now().0, raw_ns);
        Self { ticks: Ticks(ticks), raw_ns }
    }

    /// The length of a tick in nanoseconds, as measured since `earlier`.
    pub fn tick_ns_since(self, earlier: Self) -> f64 {
        let ticks = self.ticks.0.saturating_sub(earlier.ticks.0).max(1);
        self.raw_ns.saturating_sub(earlier.raw_ns).max(1) as f64 / ticks as f64
    }
}

/// Two clocks at one moment: `inner` is read between two readings of `outer`. Of a few tries, it
/// gives the one least disturbed.
pub fn together(outer: impl Fn() -> u64, inner: impl Fn() -> u64) -> (u64, u64) {
    let attempt = || {
        let (before, inner, after) = (outer(), inner(), outer());
        (after.wrapping_sub(before), (before.midpoint(after), inner))
    };
    (0..4).fold(attempt(), |best, _| std::cmp::min_by_key(best, attempt(), |read| read.0)).1
}

/// The ticks that one reading of a clock takes. Some counters advance in steps as long as a
/// reading, so that two in a row may show no time at all. Hence it takes the quickest of a few runs.
pub(crate) fn cost(mut read: impl FnMut() -> u64) -> u64 {
    const RUN: u64 = 32;
    let run = |_| {
        let start = read();
        (0..RUN).fold(start, |_, _| read()).saturating_sub(start) / RUN
    };
    (0..4).map(run).min().unwrap_or(0)
}

/// `CLOCK_MONOTONIC_RAW`, in nanoseconds.
pub fn raw_ns() -> u64 {
    kernel_ns(libc::CLOCK_MONOTONIC_RAW)
}

/// One of the kernel's clocks, in nanoseconds.
#[inline]
pub fn kernel_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(target_arch = "x86_64")]
mod counter {
    use std::io::Read;

    #[inline(always)]
    pub fn read() -> u64 {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        unsafe { std::arch::x86_64::_rdtsc() }
    }

    /// The kernel checks the TSC across cores and over time, and stops offering one that fails.
    pub fn is_steady() -> bool {
        let mut list = [0; 256];
        let path = c"/sys/devices/system/clocksource/clocksource0/available_clocksource";
        let length = crate::os::reading(path, |mut file| file.read(&mut list).ok());
        list[..length.unwrap_or(0)].split(u8::is_ascii_whitespace).any(|name| name == b"tsc")
    }
}

#[cfg(target_arch = "aarch64")]
mod counter {
    #[inline(always)]
    pub fn read() -> u64 {
        let ticks;
        // SAFETY: Linux lets programs read the virtual counter, and the read touches no memory.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
        ticks
    }

    /// The architecture requires one rate on all cores.
    pub fn is_steady() -> bool {
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    #[test]
    fn a_reading_has_its_cost_on_a_counter_with_long_steps_and_despite_an_interrupt() {
        for phase in 0..26 {
            let mut times = (0..).map(|read| phase + 22 * read + if read > 9 { 5000 } else { 0 });
            let cost = super::cost(|| times.next().unwrap() / 26 * 26);
            assert!((21..=22).contains(&cost), "{cost}");
        }
    }
}
