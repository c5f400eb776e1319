//! The programs that the GPU-time tests run and then read the journals of.

use std::time::{Duration, Instant};
use std::{env, process, thread};

use rocinstr::{kernel, span};

use super::Gpu;

pub(super) const LONG: Duration = Duration::from_millis(200);
pub(super) const SHORT: Duration = Duration::from_millis(10);
pub(super) const GRAPH_KERNELS: u64 = 300;
pub(super) const GRAPH_LAUNCHES: u64 = 1_000;
pub(super) const THREADS: [&str; 8] = ["t0", "t1", "t2", "t3", "t4", "t5", "t6", "t7"];
pub(super) const LAUNCHES_A_THREAD: u64 = 2_000;
pub(super) const LAUNCHES_AHEAD: u64 = 10_000;
pub(super) const COPIED_BYTES: u64 = 3 << 20;

/// Runs the scenario that the first argument names. The runtime starts before the first span.
pub fn run<G: Gpu>(gpu: &G) {
    let stream = &gpu.stream(0);
    match env::args().nth(1).expect("a scenario").as_str() {
        "returns_early" => returns_early(gpu, stream),
        "overlap" => overlap(gpu),
        "library" => library(gpu, stream),
        "copies" => kernel!("round_trip", gpu.round_trip(stream, COPIED_BYTES as usize)),
        "graph" => graph(gpu, stream),
        "threads" => threads(gpu, stream),
        "delegated" => delegated(gpu, stream),
        "ahead" => ahead(gpu, stream),
        "exit_without_sync" => exit_without_sync(gpu, stream),
        "long_run" => long_run(gpu, stream),
        "switched" => switched(gpu, stream),
        "killed_in_step" => killed(gpu, stream, 1),
        "killed_ahead" => killed(gpu, stream, 300),
        other => panic!("no scenario is named {other}"),
    }
    gpu.sync(stream);
}

fn returns_early<G: Gpu>(gpu: &G, stream: &G::Stream) {
    kernel!("first", gpu.spin(stream, LONG));
    kernel!("second", gpu.spin(stream, LONG / 2));
    let _span = span!("wait");
    gpu.sync(stream);
}

/// The device is still at work on each mode's kernel when the next mode begins.
fn switched<G: Gpu>(gpu: &G, stream: &G::Stream) {
    let _span = span!("all");
    for mode in ["summary", "timeline", "off", "summary"] {
        rocinstr::set("mode", mode).unwrap();
        kernel!(mode, gpu.spin(stream, SHORT));
    }
}

fn overlap<G: Gpu>(gpu: &G) {
    let streams: Vec<_> = (0..2 * gpu.devices()).map(|index| gpu.stream(index / 2)).collect();
    let _span = span!("overlap");
    streams.iter().for_each(|stream| gpu.spin(stream, LONG));
    streams.iter().for_each(|stream| gpu.sync(stream));
    println!("{}", gpu.devices());
}

fn library<G: Gpu>(gpu: &G, stream: &G::Stream) {
    gpu.spin(stream, 3 * SHORT);
    gpu.sync(stream);
    let _span = span!("library");
    gpu.call_library(stream);
}

fn graph<G: Gpu>(gpu: &G, stream: &G::Stream) {
    let launches = || (0..GRAPH_KERNELS).for_each(|_| gpu.tick(stream));
    let graph = kernel!("capture", gpu.capture(stream, &launches));
    for launch in 0..GRAPH_LAUNCHES {
        let _span = span!(["even", "odd"][launch as usize % 2]);
        gpu.launch_graph(stream, &graph);
    }
    gpu.sync(stream);
}

fn threads<G: Gpu>(gpu: &G, stream: &G::Stream) {
    thread::scope(|scope| {
        for name in THREADS {
            scope.spawn(move || {
                let _span = span!(name);
                (0..LAUNCHES_A_THREAD).for_each(|_| gpu.tick(stream));
            });
        }
    });
}

/// Has a thread with no span launch while this one waits, as PyTorch's `backward` does.
fn delegated<G: Gpu>(gpu: &G, stream: &G::Stream) {
    let _span = span!("backward");
    let launch = || {
        crate::await_sleep(process::id());
        (0..LAUNCHES_A_THREAD).for_each(|_| gpu.tick(stream));
    };
    thread::scope(|scope| drop(scope.spawn(launch)));
}

fn ahead<G: Gpu>(gpu: &G, stream: &G::Stream) {
    kernel!("block", gpu.spin(stream, 3 * LONG));
    for _ in 0..LAUNCHES_AHEAD {
        kernel!("ahead", gpu.tick(stream));
    }
}

fn exit_without_sync<G: Gpu>(gpu: &G, stream: &G::Stream) {
    for _ in 0..5 {
        kernel!("finished", gpu.tick(stream));
    }
    gpu.sync(stream);
    kernel!("running", gpu.spin(stream, Duration::from_secs(3)));
    kernel!("queued", gpu.tick(stream));
    process::exit(0);
}

fn long_run<G: Gpu>(gpu: &G, stream: &G::Stream) {
    let seconds = env::args().nth(2).map_or(2, |text| text.parse().expect("seconds"));
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        {
            let _span = span!("step");
            gpu.tick(stream);
            gpu.sync(stream);
        }
        thread::sleep(SHORT);
    }
}

/// Keeps the device busy, `batch` kernels at a time, until a SIGKILL two seconds in.
fn killed<G: Gpu>(gpu: &G, stream: &G::Stream, batch: usize) {
    gpu.tick(stream);
    gpu.sync(stream);
    thread::spawn(|| {
        thread::sleep(Duration::from_secs(2));
        rocinstr::mark!("kill");
        // SAFETY: raising a signal has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    loop {
        kernel!("busy", (0..batch).for_each(|_| gpu.spin(stream, SHORT)));
        gpu.sync(stream);
    }
}
