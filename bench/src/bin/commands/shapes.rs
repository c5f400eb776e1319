//! The recordings that the commands are timed on.

use std::hint::black_box;
use std::pin::pin;
use std::sync::Barrier;
use std::task::{Context, Waker};
use std::thread;

use rocinstr::{span, trace};
use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::format::{Definition, Device, Operation, Queue};
use rocinstr_core::recorder::{self, Work};

/// A name, and a program that makes about so many spans.
pub type Shape = (&'static str, fn(u64));

pub const PLAIN: Shape = ("plain", |spans| (0..spans / 4).for_each(|_| outer()));
pub const ONE_SPAN: Shape = ("one span", |_| inner());
pub const KERNELS: Shape = ("a kernel and a gap in 50", |spans| with_kernels(spans, 50));
pub const ALL: [Shape; 9] = [
    PLAIN,
    KERNELS,
    ("a kernel and a gap in 2", |spans| with_kernels(spans, 2)),
    ("two fields", |spans| (0..spans).for_each(|index| with_fields(index, "decode"))),
    ("async", |spans| (0..spans).for_each(|_| poll())),
    ("recursion 10,000 deep", |spans| (0..spans / 10_000).for_each(|_| recurse(10_000))),
    ("10,000 sites", |spans| named(spans, 10_000, 12)),
    ("names of 1,000 bytes", |spans| named(spans, 100, 1000)),
    ("2,000 threads", in_many_threads),
];

#[trace]
fn outer() {
    (0..3).for_each(|_| inner());
}

#[trace]
fn inner() {}

#[trace(fields(index, phase))]
fn with_fields(index: u64, phase: &str) {}

#[trace]
async fn ready() {}

fn poll() {
    let _ = pin!(ready()).poll(&mut Context::from_waker(Waker::noop()));
}

#[trace]
fn recurse(depth: u64) {
    if depth > 1 {
        black_box(recurse)(depth - 1);
    }
}

fn named(spans: u64, distinct: usize, length: usize) {
    let names: Vec<_> = (0..distinct).map(|index| format!("{index:0length$}")).collect();
    names.iter().cycle().take(spans as usize).for_each(|name| drop(span!(name)));
}

fn in_many_threads(spans: u64) {
    const THREADS: usize = 2000;
    let all_done = Barrier::new(THREADS);
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| (PLAIN.1(spans / THREADS as u64), all_done.wait()));
        }
    });
}

/// Each kernel is reported as a back end would, and runs for half of its step.
fn with_kernels(spans: u64, each: u64) {
    let define = |definition| recorder::define(&definition).unwrap();
    let device = define(Definition::Device(Device::default()));
    let queue = define(Definition::Queue(Queue { device, ..Queue::default() }));
    let gemm = Operation { name: "gemm".into(), ..Operation::default() };
    let operation = define(Definition::Operation(gemm));
    for _ in 0..spans / each {
        let _step = span!("step");
        let launch = recorder::launch();
        (1..each).for_each(|_| inner());
        let (start, end) = (launch.at, Ticks(launch.at.0.midpoint(clock::now().0)));
        let launch = Some(launch);
        recorder::device_work(&Work { operation, queue, start, end, launch, ..Work::default() });
    }
}
