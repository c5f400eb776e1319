//! The bundle that runs from before `main` until exit, and heads the report.

use super::resources::peak_rss;
use rocinstr_core::clock::kernel_ns;
use rocinstr_core::format::{self, Definition};
use rocinstr_core::os::Usage;
use rocinstr_core::recorder::{self, usage_so_far};
use std::sync::atomic::Ordering::Relaxed;

fn read() -> [u64; 6] {
    let usage = Usage::of(libc::RUSAGE_SELF);
    let ([minor, major], [voluntary, involuntary]) = (usage.faults(), usage.switches());
    let (wall, cpu) = (kernel_ns(libc::CLOCK_MONOTONIC), kernel_ns(libc::CLOCK_PROCESS_CPUTIME_ID));
    [wall, cpu, minor, major, voluntary, involuntary]
}

/// Takes the first readings, here and in each forked child. The kernel's totals include whatever
/// ran before `exec`, such as cargo.
pub fn start() {
    extern "C" fn restart() {
        usage_so_far().iter().zip(read()).for_each(|(start, now)| start.store(now, Relaxed));
    }
    // In a plug-in, the program's own copy of this crate has taken them.
    if usage_so_far()[0].load(Relaxed) == 0 {
        restart();
    }
    // SAFETY: the handler makes only system calls and atomic stores.
    unsafe { libc::pthread_atfork(None, None, Some(restart)) };
}

/// Writes to the journal what no other journal of the process has counted.
pub fn stop() {
    let (start, end) = (usage_so_far(), read());
    let used = |at: usize| end[at].saturating_sub(start[at].swap(end[at], Relaxed)) as f64;
    let [wall, cpu, minor, major, voluntary, involuntary] = std::array::from_fn(used);
    for (name, unit, value) in [
        ("wall_time", "ns", wall),
        ("cpu_time", "ns", cpu),
        ("cpu_util", "%", 100.0 * cpu / wall.max(1.0)),
        ("peak_rss", "B", peak_rss() as f64),
        ("minor_faults", "", minor),
        ("major_faults", "", major),
        ("voluntary_switches", "", voluntary),
        ("involuntary_switches", "", involuntary),
    ] {
        let usage = format::Usage { name: name.into(), unit: unit.into(), value };
        recorder::define(&Definition::Usage(usage));
    }
}
