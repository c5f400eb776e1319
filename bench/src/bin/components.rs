//! What each component adds to a span, beside the system calls that it has to make.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::time::Instant;

use rocinstr::bundle::{
    Allocations, ContextSwitches, CountingAllocator, CpuClock, CpuUtil, PageFaults, PeakRss,
};
use rocinstr::{Component, span};
use rocinstr_bench::{interleaved, measure, median, rank, this_program};

/// Short rounds, so that few are interrupted.
const CALLS: u32 = 200;
const ROUNDS: usize = 1501;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator(std::alloc::System);

fn clock(clock: libc::clockid_t) {
    // SAFETY: the pointer is valid for writes.
    unsafe { libc::clock_gettime(clock, MaybeUninit::uninit().as_mut_ptr()) };
}

fn thread_clock() {
    clock(libc::CLOCK_THREAD_CPUTIME_ID);
}

fn process_clocks() {
    clock(libc::CLOCK_MONOTONIC);
    clock(libc::CLOCK_PROCESS_CPUTIME_ID);
}

fn usage() {
    // SAFETY: the pointer is valid for writes.
    unsafe { libc::getrusage(libc::RUSAGE_THREAD, MaybeUninit::uninit().as_mut_ptr()) };
}

fn with<B: Component>() {
    drop(span!("span", bundle = B));
}

/// A name, a span with the component, and one reading of its own.
type Case = (&'static str, fn(), Option<fn()>);

const CASES: [Case; 6] = [
    ("CpuClock", with::<CpuClock>, Some(thread_clock)),
    ("CpuUtil", with::<CpuUtil>, Some(process_clocks)),
    ("PeakRss", with::<PeakRss>, Some(usage)),
    ("PageFaults", with::<PageFaults>, Some(usage)),
    ("ContextSwitches", with::<ContextSwitches>, Some(usage)),
    ("Allocations", with::<Allocations>, None),
];

fn nanoseconds(work: &fn()) -> f64 {
    let (work, start) = (black_box(*work), Instant::now());
    (0..CALLS).for_each(|_| work());
    start.elapsed().as_nanos() as f64 / f64::from(CALLS)
}

fn medians<const N: usize>(contenders: [fn(); N]) -> [f64; N] {
    let mut results = interleaved(&contenders, ROUNDS, nanoseconds).into_iter();
    contenders.map(|_| median(results.next().unwrap()))
}

fn compare() {
    let plain = || drop(span!("span"));
    // Past the peak inherited from the parent, `PeakRss` no longer reads /proc.
    let [early, bare] = medians([with::<PeakRss>, plain]);
    black_box(vec![1_u8; 256 << 20]);

    println!("| component | added ns | its system calls, ns | ratio |\n|---|--:|--:|--:|");
    for (name, annotated, reading) in CASES {
        let [annotated, plain, once] = medians([annotated, plain, reading.unwrap_or(|| {})]);
        let (added, calls) = (annotated - plain, 2.0 * once);
        if reading.is_some() {
            rank(&format!("component `{name}`"), added / calls, "its system calls", Some(1.2));
        }
        match reading {
            Some(_) => println!("| `{name}` | {added:.0} | {calls:.0} | {:.2} |", added / calls),
            None => println!("| `{name}` | {added:.0} | none | |"),
        }
    }
    println!("| `PeakRss`, below the parent's peak | {:.0} | | |", early - bare);
    println!("\nA plain span: {bare:.1} ns.");
}

fn compare_chosen() {
    use rocinstr_core::{Site, SiteInfo, SiteKind, recorder};
    static BARE: Site = Site::new(SiteInfo::new(SiteKind::Span, "bare"));
    let no_bundle = || recorder::enter(&BARE).into_iter().for_each(recorder::leave);
    let [chosen, bare, once] = medians([|| drop(span!("span")), no_bundle, thread_clock]);
    let (setting, added) = (std::env::var("ROCINSTR_BUNDLE").unwrap(), chosen - bare);
    let ratio = added / (2.0 * once);
    println!(
        "ROCINSTR_BUNDLE={setting} adds {added:.1} ns ({ratio:.2} times two reads of the CPU clock)."
    );
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("--annotated") => compare(),
        Some("--chosen") => compare_chosen(),
        _ => {
            let out = tempfile::tempdir().unwrap();
            // A parent larger than the child, as cargo is to a small program.
            black_box(vec![1_u8; 64 << 20]);
            for (child, bundle) in
                [("--annotated", ""), ("--chosen", "none"), ("--chosen", "CpuClock")]
            {
                let mut command = this_program(out.path());
                print!("{}", measure(command.arg(child).env("ROCINSTR_BUNDLE", bundle)).stdout);
            }
        }
    }
}
