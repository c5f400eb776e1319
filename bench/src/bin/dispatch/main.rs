//! What tracing adds to a HIP launch and to an HSA call.
//!
//! Every AMD feature is on, and no counters are asked for. Where `ROCM_PATH` has rocprofiler-sdk,
//! its own kernel tracing runs beside ours. AMD's real runtimes run over the stand-in driver, so
//! these are costs on the host alone.

mod sdk;

use std::hint::black_box;
use std::time::Instant;
use std::{env, fs, mem};

use rocinstr_backends::amd::hip::{Function, Hip, Stream};
use rocinstr_bench::{interleaved, measure, median, rank, rank_by_limit, this_program};
use rocinstr_rig::Rig;

/// Few enough to fit in the queue, so that no launch waits for the device.
const BATCH: u32 = 500;
/// Few enough that the SDK does not wait either, which it does with 16 kernels in flight.
const BURST: u32 = 10;
const BATCHES: u32 = 100;
/// With the one that starts each batch and each burst.
const TIMED_LAUNCHES: u32 = BATCHES * (BATCH + 1 + BURST + 1);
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
    fn batch(&self, launches: u32) -> f64 {
        let _span = rocinstr::span!("batch");
        // A first kernel keeps the stand-in's thread asleep. Otherwise the time depends more on
        // which core that thread is on than on anything we do.
        // SAFETY: the kernel takes its nanoseconds.
        unsafe { self.hip.launch(self.spin, self.stream, (1, 1), 2_000_000) }.unwrap();
        // SAFETY: the kernel takes nothing.
        let each = each(launches, || {
            unsafe { self.hip.launch(self.tick, self.stream, (1, 1), 0) }.unwrap()
        });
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

fn child(job: &str) -> Vec<f64> {
    if job == "sdk" {
        sdk::start();
    }
    let gpu = Gpu::open();
    let launches = [BATCH, BURST].map(|size| median((0..BATCHES).map(|_| gpu.batch(size))));
    let calls = calls();
    if job == "sdk" {
        assert_eq!(sdk::kernels(), TIMED_LAUNCHES as usize);
    }
    [launches, calls].concat()
}

fn run(job: &str, mode: &str) -> Vec<f64> {
    let out = tempfile::tempdir().unwrap();
    let mut command = this_program(out.path());
    let stdout =
        measure(rocinstr_rig::attach(&mut command).arg(job).env("ROCINSTR_MODE", mode)).stdout;
    if mode != "off" {
        let run = rocinstr_core::reader::Run::open(out.path()).unwrap();
        let totals = run.processes().next().unwrap().unwrap().work_totals;
        assert_eq!(totals.iter().map(|total| total.count).sum::<u64>(), u64::from(TIMED_LAUNCHES));
    }
    stdout.lines().map(|line| line.parse().unwrap()).collect()
}

fn main() {
    if let Some(job) = env::args().nth(1) {
        return child(&job).iter().for_each(|number| println!("{number}"));
    }
    let rig = Rig::from_env();
    rig.code_object(rocinstr_rig::KERNELS);
    let mut contenders = ["off", "timeline", "summary", "light"].map(|it| ("time", it)).to_vec();
    let has_sdk = rig.has_library(sdk::LIBRARY.to_str().unwrap());
    contenders.extend(has_sdk.then_some(("sdk", "off")));
    let results = interleaved(&contenders, ROUNDS, |(job, mode)| run(job, mode));
    let medians =
        |rounds: &Vec<Vec<f64>>| [0, 1, 2, 3].map(|at| median(rounds.iter().map(|it| it[at])));
    let medians: Vec<_> = results.iter().map(medians).collect();
    let added = |contender: usize| [0, 1, 2].map(|at| medians[contender][at] - medians[0][at]);

    let [batch, burst] = [BATCH, BURST].map(|size| format!("launch, {size} in a row"));
    println!("{:24} {batch:>22} {burst:>22} {:>10} {:>8}", "ns", "HSA call", "span");
    let [batch, burst, call, _] = medians[0];
    println!("{:24} {batch:22.0} {burst:22.0} {call:10.0}", "untraced");
    for (index, mode) in [(1, "timeline"), (2, "summary"), (3, "light")] {
        let ([batch, burst, call], span) = (added(index), medians[index][3]);
        println!("added by {mode:15} {batch:22.0} {burst:22.0} {call:10.0} {span:8.0}");
        rank_by_limit(&format!("added to a HIP launch, {mode}"), batch, 300.0, "ns");
        rank(&format!("added to an HSA call, {mode}"), call / span, "a span", Some(2.0));
        if has_sdk {
            let what = format!("added to a HIP launch in a burst, {mode}");
            rank(&what, burst / added(4)[1], "rocprofiler-sdk's kernel tracing", Some(0.1));
        }
    }
    if has_sdk {
        let [batch, burst, _] = added(4);
        println!("added by rocprofiler-sdk {batch:22.0} {burst:22.0}");
    } else {
        println!("skipped: rocprofiler-sdk's own tracing needs a ROCM_PATH that has it");
    }
}
