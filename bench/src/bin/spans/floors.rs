//! The least that any tracer must do.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rocinstr_core::clock;

use crate::{Case, many_sites, repeat};

pub const NOTHING: &str = "floor: no annotation";
pub const ONE_READ: &str = "floor: one clock read";
pub const TWO_READS: &str = "floor: two clock reads";
pub const TWO_THREADS: &str = "floor: two clock reads, 2 threads";
pub const MANY_THREADS: &str = "floor: two clock reads, 2,000 threads";
pub const BRIEF_THREADS: &str = "floor: two clock reads, 100 to a thread";
pub const MANY_SITES: &str = "floor: two clock reads, 10,000 functions";

#[inline(always)]
fn two_clock_reads(_: u64) {
    black_box(clock::now());
    black_box(clock::now());
}

/// Starts a thread for each 100 calls, one after another.
pub fn in_brief_threads(count: u64, function: fn(u64)) {
    (0..count / 100)
        .for_each(|_| std::thread::spawn(move || repeat(100, function)).join().unwrap());
}

/// A case as 2,000 threads run it.
pub fn in_many_threads(name: &'static str, case: Case) -> Case {
    Case { name, threads: 2000, spans: 5000, floor: (MANY_THREADS, None), ..case }
}

fn in_many_functions(count: u64) {
    many_sites!(count, || {
        // As a filter needs. It also keeps the compiler from merging the copies.
        static IS_OFF: AtomicBool = AtomicBool::new(false);
        if !black_box(&IS_OFF).load(Relaxed) {
            two_clock_reads(0);
        }
    });
}

pub fn cases() -> Vec<Case> {
    let two = Case::new(TWO_READS, |count| repeat(count, two_clock_reads));
    let brief = Case::new(BRIEF_THREADS, |count| in_brief_threads(count, two_clock_reads));
    let cases = [
        Case::new(NOTHING, |count| repeat(count, |_| {})),
        Case::short(ONE_READ, |count| repeat(count, |_| _ = black_box(clock::now()))),
        two,
        Case { name: TWO_THREADS, threads: 2, ..two },
        in_many_threads(MANY_THREADS, two),
        Case { spans: 200_000, ..brief },
        Case::short(MANY_SITES, in_many_functions),
    ];
    cases.map(|case| Case { floor: (case.name, None), ..case }).into()
}
