//! The built-in components. Each takes two readings and reports the difference.

use super::resources::peak_rss;
use super::span::measure;
use rocinstr_core::clock::kernel_ns;
use rocinstr_core::os::Usage;
use rocinstr_core::{Component, Site, SiteInfo, SiteKind, recorder};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const fn metric(name: &'static str, unit: &'static str) -> Site {
    Site::new(SiteInfo { unit, category: "component", ..SiteInfo::new(SiteKind::Metric, name) })
}

#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "documented in `bundle`")]
pub struct WallClock;

impl Component for WallClock {
    fn start(_: &'static Site) -> Self {
        Self
    }

    fn stop(self) {}
}

macro_rules! differences {
    ($($component:ident[$count:literal] = $read:expr => $($name:literal $unit:literal),+;)*) => {$(
        #[derive(Debug)]
        #[allow(missing_docs, reason = "documented in `bundle`")]
        pub struct $component([u64; $count]);

        impl Component for $component {
            #[inline]
            fn start(_: &'static Site) -> Self {
                Self($read)
            }

            fn stop(self) {
                static METRICS: [Site; $count] = [$(metric($name, $unit)),+];
                for ((metric, start), end) in METRICS.iter().zip(self.0).zip($read) {
                    // The readings of a forked child begin again at zero.
                    measure(metric, end.saturating_sub(start) as f64);
                }
            }
        }
    )*};
}

differences! {
    CpuClock[1] = [kernel_ns(libc::CLOCK_THREAD_CPUTIME_ID)] => "cpu_time" "ns";
    PeakRss[1] = [peak_rss()] => "peak_rss_growth" "B";
    PageFaults[2] = Usage::of(libc::RUSAGE_THREAD).faults() => "minor_faults" "", "major_faults" "";
    ContextSwitches[2] = Usage::of(libc::RUSAGE_THREAD).switches()
        => "voluntary_switches" "", "involuntary_switches" "";
}

#[derive(Debug)]
#[allow(missing_docs, reason = "documented in `bundle`")]
pub struct CpuUtil {
    wall_ns: u64,
    cpu_ns: u64,
}

impl Component for CpuUtil {
    #[inline]
    fn start(_: &'static Site) -> Self {
        Self {
            wall_ns: kernel_ns(libc::CLOCK_MONOTONIC),
            cpu_ns: kernel_ns(libc::CLOCK_PROCESS_CPUTIME_ID),
        }
    }

    fn stop(self) {
        static TIME: Site = metric("process_cpu_time", "ns");
        static SHARE: Site = metric("cpu_util", "%");
        let cpu = kernel_ns(libc::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(self.cpu_ns) as f64;
        let wall = kernel_ns(libc::CLOCK_MONOTONIC).saturating_sub(self.wall_ns).max(1) as f64;
        measure(&TIME, cpu);
        measure(&SHARE, 100.0 * cpu / wall);
    }
}

thread_local! {
    /// Blocks allocated, their bytes, and the bytes freed.
    static HEAP: [Cell<u64>; 3] = const { [const { Cell::new(0) }; 3] };
}

#[inline(always)]
fn count(index: usize, amount: usize) {
    HEAP.with(|heap| heap[index].set(heap[index].get().wrapping_add(amount as u64)));
}

#[inline(always)]
pub fn count_allocation(size: usize) {
    count(0, 1);
    count(1, size);
}

#[inline(always)]
pub fn count_free(size: usize) {
    count(2, size);
}

#[inline]
fn heap() -> [u64; 3] {
    HEAP.with(|heap| heap.each_ref().map(Cell::get))
}

#[derive(Debug)]
#[allow(missing_docs, reason = "documented in `bundle`")]
pub struct Allocations([u64; 3]);

impl Component for Allocations {
    #[inline]
    fn start(_: &'static Site) -> Self {
        Self(heap())
    }

    fn stop(self) {
        static METRICS: [Site; 3] =
            [metric("allocations", ""), metric("heap_allocated", "B"), metric("heap_freed", "B")];
        let end = heap();
        if end != [0; 3] || allocator_counts() {
            for ((metric, start), end) in METRICS.iter().zip(self.0).zip(end) {
                measure(metric, end.wrapping_sub(start) as f64);
            }
        }
    }
}

/// Tells a thread that has not allocated from a program with no `CountingAllocator`, whose zeros
/// would be false.
#[cold]
fn allocator_counts() -> bool {
    static MISSING: AtomicBool = AtomicBool::new(false);
    static FOUND: AtomicBool = AtomicBool::new(false);
    thread_local!(static PROBING: Cell<bool> = const { Cell::new(false) });
    // The allocator may itself be traced.
    if !FOUND.load(Relaxed) && !MISSING.load(Relaxed) && !PROBING.replace(true) {
        drop(std::hint::black_box(Box::new(0_u8)));
        if HEAP.with(|heap| heap.each_ref().map(Cell::take)) != [0; 3] {
            FOUND.store(true, Relaxed);
        } else if !MISSING.swap(true, Relaxed) {
            recorder::say(format_args!(
                "allocations are not counted: make rocinstr::bundle::CountingAllocator the #[global_allocator]"
            ));
        }
    }
    FOUND.load(Relaxed)
}
