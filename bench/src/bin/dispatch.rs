//! What tracing adds to a HIP launch and to an HSA call, and its memory over a million launches.
//!
//! AMD's real runtimes run over the stand-in driver, so these are costs on the host alone.

use std::hint::black_box;
use std::time::{Duration, Instant};
use std::{env, fs, mem};

use rocinstr_backends::hsa::hip::{Function, Hip, Stream};
use rocinstr_bench::{interleaved, measure, median, rank, rank_by_limit, this_program};

/// Few enough to fit in the queue, so that no launch waits for the device.
const BATCH: u32 = 500;
const BATCHES: u32 = 100;
const CALLS: u32 = 1_000;
const ROUNDS: usize = 7;

struct Gpu {
    hip: Hip,
    stream: Stream,
    tick: Function,
    spin: Function,
}

impl Gpu {
    fn open() -> Self {
        let hip = Hip::open().unwrap();
        let image = fs::read(rocinstr_rig::code_object(rocinstr_rig::KERNELS)).unwrap();
        let stream = hip.stream(0).unwrap();
        let [tick, spin] = hip.load(image.leak(), ["tick", "spin"]).unwrap();
        Self { hip, stream, tick, spin }
    }

    /// The nanoseconds that each launch of a batch took this thread.
    fn batch(&self) -> f64 {
        let _span = rocinstr::span!("batch");
        // A first kernel keeps the stand-in's thread asleep. Otherwise the time depends more on
        // which core that thread is on than on anything we do.
        // SAFETY: the kernel takes its nanoseconds.
        unsafe { self.hip.launch(self.spin, self.stream, (1, 1), 2_000_000) }.unwrap();
        // SAFETY: the kernel takes nothing.
        let each =
            each(BATCH, || unsafe { self.hip.launch(self.tick, self.stream, (1, 1), 0) }.unwrap());
        self.hip.sync(self.stream).unwrap();
        each
    }
}

fn each(count: u32, mut action: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..count).for_each(|_| action());
    start.elapsed().as_nanos() as f64 / f64::from(count)
}

#[rocinstr::trace]
#[inline(never)]
fn span() {}

/// The nanoseconds of a wait on a signal that has fired, which is recorded by default with its
/// five arguments and its result; and those of a span.
fn calls() -> [f64; 2] {
    type Create = extern "C" fn(i64, u32, usize, &mut u64) -> u32;
    type Wait = extern "C" fn(u64, u32, i64, u64, u32) -> i64;
    // SAFETY: HIP has loaded the runtime, and those are the functions' types.
    let (create, wait) = unsafe {
        let runtime = libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), libc::RTLD_LAZY);
        let find = |name: &std::ffi::CStr| libc::dlsym(runtime, name.as_ptr());
        (
            mem::transmute::<*mut libc::c_void, Create>(find(c"hsa_signal_create")),
            mem::transmute::<*mut libc::c_void, Wait>(find(c"hsa_signal_wait_scacquire")),
        )
    };
    let mut signal = 0;
    assert_eq!(create(0, 0, 0, &mut signal), 0);
    let turn =
        |_| [each(CALLS, || _ = black_box(wait(signal, 0, 0, u64::MAX, 0))), each(CALLS, span)];
    let turns: Vec<_> = (0..BATCHES).map(turn).collect();
    [0, 1].map(|column| median(turns.iter().map(|turn| turn[column])))
}

fn resident_mib() -> f64 {
    let pages = fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<f64>().unwrap() / 256.0
}

fn child(job: &str) -> Vec<f64> {
    let gpu = Gpu::open();
    if job == "time" {
        return [&[median((0..BATCHES).map(|_| gpu.batch()))][..], &calls()].concat();
    }
    let tenth = |_| {
        (0..100_000 / BATCH).for_each(|_| _ = gpu.batch());
        std::thread::sleep(Duration::from_millis(20));
        resident_mib()
    };
    (0..10).map(tenth).collect()
}

fn run(job: &str, mode: &str) -> Vec<f64> {
    let out = tempfile::tempdir().unwrap();
    let mut command = this_program(out.path());
    let stdout =
        measure(rocinstr_rig::attach(&mut command).arg(job).env("ROCINSTR_MODE", mode)).stdout;
    if mode != "off" {
        let run = rocinstr_core::reader::Run::open(out.path()).unwrap();
        let totals = run.processes().next().unwrap().unwrap().work_totals;
        let launched = (BATCH + 1) * if job == "time" { BATCHES } else { 1_000_000 / BATCH };
        assert_eq!(totals.iter().map(|total| total.count).sum::<u64>(), u64::from(launched));
    }
    stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn main() {
    if let Some(job) = env::args().nth(1) {
        return child(&job).iter().for_each(|number| println!("{number}"));
    }
    let modes = ["off", "timeline", "summary"];
    let results = interleaved(&modes, ROUNDS, |mode| run("time", mode));
    let of = |mode: usize, column: usize| median(results[mode].iter().map(|round| round[column]));
    println!(
        "{:10} {:>10} {:>8} {:>10} {:>8} {:>8} {:>12}",
        "ns", "launch", "added", "HSA call", "added", "span", "added / span"
    );
    println!("{:10} {:10.0} {:8} {:10.0}", "untraced", of(0, 0), "", of(0, 1));
    for (index, mode) in modes.iter().enumerate().skip(1) {
        let [launch, call, span] = [0, 1, 2].map(|column| of(index, column));
        let (to_launch, to_call) = (launch - of(0, 0), call - of(0, 1));
        println!(
            "{mode:10} {launch:10.0} {to_launch:8.0} {call:10.0} {to_call:8.0} {span:8.0} {:12.2}",
            to_call / span
        );
        rank_by_limit(&format!("added to a HIP launch, {mode}"), to_launch, 1000.0, "ns");
        rank(&format!("added to an HSA call, {mode}"), to_call / span, "a span", Some(2.0));
    }
    for mode in ["off", "timeline"] {
        let mib = run("memory", mode);
        println!(
            "{mode:10} {:.1} MiB resident after 100,000 launches, {:.1} after 1,000,000",
            mib[0], mib[9]
        );
    }
}
