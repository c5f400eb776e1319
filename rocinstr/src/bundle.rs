//! What a span can measure beside its wall time.
//!
#![cfg_attr(doc, doc = include_str!("../docs/components.md"))]

use crate::recording::components;
use std::alloc::{GlobalAlloc, Layout};

/// `allocations`, `heap_allocated` and `heap_freed` on the span's thread. It needs
/// [`CountingAllocator`].
pub use components::Allocations;
/// `voluntary_switches` (the span's thread blocked) and `involuntary_switches` (it was pre-empted).
pub use components::ContextSwitches;
/// `cpu_time`: how long the span's thread ran on a CPU.
pub use components::CpuClock;
/// `process_cpu_time` over all threads, and `cpu_util`, its share of the wall time: 200% is two
/// busy cores.
pub use components::CpuUtil;
/// `minor_faults` and `major_faults` (those that read a disk) on the span's thread.
pub use components::PageFaults;
/// `peak_rss_growth`: how far the process's peak resident memory rose.
pub use components::PeakRss;
/// The time from a span's start to its end. Every span has it, so naming it adds nothing.
pub use components::WallClock;

if_std!({
    /// Wraps an allocator, and counts each thread's use of it for [`Allocations`]. With no back end it
    /// only passes the calls on.
    ///
    /// ```
    /// use rocinstr::bundle::CountingAllocator;
    ///
    /// #[global_allocator]
    /// static ALLOCATOR: CountingAllocator = CountingAllocator(std::alloc::System);
    /// ```
    #[derive(Debug, Default)]
    pub struct CountingAllocator<A = std::alloc::System>(pub A);
} else {
    /// Wraps an allocator, and passes the calls on.
    #[derive(Debug, Default)]
    pub struct CountingAllocator<A>(pub A);
});

/// Counts a block unless its allocation failed.
#[inline(always)]
fn counted(block: *mut u8, size: usize) -> *mut u8 {
    if !block.is_null() {
        components::count_allocation(size);
    }
    block
}

// SAFETY: every call goes to `A` unchanged, and counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        counted(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        counted(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        let moved = unsafe { self.0.realloc(block, layout, size) };
        if !moved.is_null() {
            components::count_free(layout.size());
        }
        counted(moved, size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        components::count_free(layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { self.0.dealloc(block, layout) }
    }
}
