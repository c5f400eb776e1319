//! The floor, and rocinstr through each way of making a span.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Waker};

use rocinstr::{profile_kernel, trace};
use rocinstr_core::clock;

use crate::{Case, SPANS};

pub const FLOOR: &str = "two clock reads";

/// Calls a function that the optimiser cannot see into.
pub fn repeat(count: u64, function: fn(u64)) {
    let function = black_box(function);
    (0..count).for_each(function);
}

fn two_clock_reads(_: u64) {
    black_box(clock::now());
    black_box(clock::now());
}

#[trace]
fn traced(_: u64) {}

#[trace(fields(index, even = index.is_multiple_of(2)))]
fn with_fields(index: u64) {}

#[profile_kernel(bytes = 12 * size, flops = size)]
fn kernel(size: u64) {}

#[trace]
async fn future() {}

#[trace]
fn recurse(depth: u64) {
    if depth > 1 {
        black_box(recurse)(depth - 1);
    }
}

fn poll(_: u64) {
    let _ = pin!(future()).poll(&mut Context::from_waker(Waker::noop()));
}

/// Spans with run-time names, taken in turn from `distinct` of that `length`.
fn named(count: u64, distinct: usize, length: usize) {
    let names: Vec<_> = (0..distinct).map(|index| format!("{index:0length$}")).collect();
    names.iter().cycle().take(count as usize).for_each(|name| drop(rocinstr::span!(name)));
}

/// A function for each of 10,000 sites.
fn many_sites() -> Vec<fn(u64)> {
    macro_rules! tenfold {
        ($each:expr) => {
            [$each, $each, $each, $each, $each, $each, $each, $each, $each, $each]
        };
    }
    let sites =
        tenfold!(tenfold!(tenfold!(tenfold!((|_| drop(rocinstr::span!("site"))) as fn(u64)))));
    sites.as_flattened().as_flattened().as_flattened().to_vec()
}

fn over(count: u64, functions: &[fn(u64)]) {
    functions.iter().cycle().zip(0..count).for_each(|(function, index)| function(index));
}

pub fn cases() -> Vec<Case> {
    let floor = Case::new(FLOOR, |count| repeat(count, two_clock_reads));
    let span = Case::new("`#[trace]`, timeline", |count| repeat(count, traced));
    let mode = |name, mode| Case { name, setting: Some(("ROCINSTR_MODE", mode)), ..span };
    let form = |name, work| Case { spans: SPANS / 4, ..Case::new(name, work) };
    vec![
        floor,
        Case { name: "two clock reads, 2 threads", threads: 2, ..floor },
        Case::new("no annotation", |count| repeat(count, |_| {})),
        span,
        Case { name: "`#[trace]`, timeline, 2 threads", threads: 2, ..span },
        mode("`#[trace]`, summary", "summary"),
        Case { threads: 2, ..mode("`#[trace]`, summary, 2 threads", "summary") },
        mode("`#[trace]`, ring", "ring"),
        mode("`#[trace]`, mode off", "off"),
        Case {
            name: "`#[trace]`, filtered out",
            setting: Some(("ROCINSTR_FILTER", "-traced")),
            ..span
        },
        form("form: two fields", |count| repeat(count, with_fields)),
        form("form: `#[profile_kernel]`, bytes and FLOPs", |count| repeat(count, kernel)),
        form("form: `async fn`, one poll", |count| repeat(count, poll)),
        form("form: run-time name", |count| named(count, 16, 12)),
        form("form: run-time name, 10,000 of 200 bytes", |count| named(count, 10_000, 200)),
        form("form: `counter!`", |count| repeat(count, |index| rocinstr::counter!("index", index))),
        form("form: `mark!`", |count| repeat(count, |_| rocinstr::mark!("mark"))),
        form("shape: recursion 10,000 deep", |count| repeat(count / 10_000, |_| recurse(10_000))),
        form("shape: 10,000 sites", |count| over(count, &many_sites())),
    ]
}
