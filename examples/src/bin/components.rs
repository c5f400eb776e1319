//! Measures more than wall time: CPU time, memory, and a component of its own.
//!
//! ```sh
//! cargo xtask run -p rocinstr-examples --bin components
//! ROCINSTR_BUNDLE=CpuClock,BytesRead cargo xtask run -p rocinstr-examples --bin components
//! ```

use rocinstr::bundle::{
    Allocations, ContextSwitches, CountingAllocator, CpuClock, CpuUtil, PageFaults, PeakRss,
};
use rocinstr::{Component, Site, measure, register_component, trace};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator(std::alloc::System);

static BYTES_READ: AtomicU64 = AtomicU64::new(0);

/// How far the program's own counter moves during a span.
struct BytesRead(u64);

impl Component for BytesRead {
    fn start(_: &'static Site) -> Self {
        Self(BYTES_READ.load(Relaxed))
    }

    fn stop(self) {
        let read = BYTES_READ.load(Relaxed) - self.0;
        measure!("bytes_read", read, unit = "B");
    }
}

register_component!(BytesRead);

#[trace(bundle = (PeakRss, PageFaults, Allocations, BytesRead))]
fn load() -> Vec<u8> {
    let weights = black_box(vec![1; 64 << 20]);
    BYTES_READ.fetch_add(weights.len() as u64, Relaxed);
    weights
}

#[trace(bundle = (CpuUtil, CpuClock))]
fn compute(weights: &[u8]) -> u64 {
    let sum = |half: &[u8]| half.iter().step_by(8).map(|byte| u64::from(*byte)).sum::<u64>();
    let (first, second) = weights.split_at(weights.len() / 2);
    std::thread::scope(|scope| {
        let helper = scope.spawn(|| sum(second));
        sum(first) + helper.join().unwrap()
    })
}

#[trace(bundle = (ContextSwitches, CpuClock))]
fn wait() {
    for _ in 0..5 {
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[trace]
fn main() {
    let weights = load();
    println!("{}", compute(&weights));
    wait();
}
