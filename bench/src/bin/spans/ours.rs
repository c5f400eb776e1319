//! rocinstr in each mode, through each way of making a span, and on awkward programs.

use std::hint::black_box;
use std::pin::pin;
use std::task::{self, Waker};

use rocinstr::{Context, counter, future, kernel, mark, measure, profile_kernel, span, trace};

use crate::{Case, floors, many_sites, named, peers, repeat};

pub const PLAIN: &str = "`#[trace]`, timeline";

#[trace]
fn traced(_: u64) {}

#[trace(fields(index, even = index.is_multiple_of(2)))]
fn with_fields(index: u64) {}

#[trace(fields(text = black_box("model.layers.17.self_attention")))]
fn with_text(_: u64) {}

#[trace(fields(shape = ?[index, 768]))]
fn with_debug(index: u64) {}

#[profile_kernel(bytes = 12 * size, flops = size)]
fn with_work(size: u64) {}

struct Model<T>(T);

#[trace(category = "model")]
impl<T> Model<T> {
    fn method(_: u64) {}
}

#[trace]
async fn ready() {}

#[trace]
async fn never_ready() {
    std::future::pending().await
}

#[trace]
fn recurse(depth: u64) {
    if depth > 1 {
        black_box(recurse)(depth - 1);
    }
}

fn poll(future: impl Future, times: u64) {
    let (mut future, mut context) = (pin!(future), task::Context::from_waker(Waker::noop()));
    (0..times).for_each(|_| drop(black_box(future.as_mut()).poll(&mut context)));
}

fn enter_context(count: u64) {
    let taken = span!("origin");
    let context = Context::current();
    drop(taken);
    (0..count).for_each(|_| drop(black_box(&context).enter()));
}

fn modes() -> Vec<Case> {
    let plain = Case::new(PLAIN, |count| repeat(count, traced));
    let mode = |name, mode, most| Case {
        name,
        setting: Some(("ROCINSTR_MODE", mode)),
        floor: (floors::TWO_READS, most),
        ..plain
    };
    let in_two = |name, case: Case| Case {
        name,
        threads: 2,
        floor: (floors::TWO_THREADS, case.floor.1),
        ..case
    };
    let timeline = mode(PLAIN, "timeline", Some(1.2));
    let summary = mode("`#[trace]`, summary", "summary", Some(1.4));
    let light = mode("`#[trace]`, light", "light", Some(0.5));
    // A virtual machine's host has taken the free memory back by then.
    let after_idling = |name, case: Case| Case {
        name,
        around: |timed| {
            std::thread::sleep(std::time::Duration::from_secs(15));
            timed()
        },
        ..case
    };
    let silent = |name, setting| Case { name, setting, floor: (floors::NOTHING, None), ..plain };
    vec![
        Case { peer: Some((peers::TRACY, Some(0.5))), ..timeline },
        in_two("`#[trace]`, timeline, 2 threads", timeline),
        after_idling("`#[trace]`, timeline, after 15 s idle", timeline),
        summary,
        in_two("`#[trace]`, summary, 2 threads", summary),
        light,
        in_two("`#[trace]`, light, 2 threads", light),
        mode("`#[trace]`, ring", "ring", None),
        silent("`#[trace]`, mode off", Some(("ROCINSTR_MODE", "off"))),
        silent("`#[trace]`, filtered out", Some(("ROCINSTR_FILTER", "-traced"))),
    ]
}

fn forms() -> Vec<Case> {
    let form = Case::short;
    let beside = |peer, case| Case { peer: Some((peer, None)), ..case };
    let instant = |name, work| Case { floor: (floors::ONE_READ, None), ..form(name, work) };
    vec![
        form("form: a method of a generic `impl`", |n| repeat(n, Model::<u8>::method)),
        form("form: `span!`", |n| repeat(n, |_| drop(span!("span")))),
        form("form: `kernel!`", |n| repeat(n, |index| _ = kernel!("kernel", index))),
        beside(peers::VALUES, form("form: two fields", |n| repeat(n, with_fields))),
        beside(peers::TEXT, form("form: a field of 30 letters", |n| repeat(n, with_text))),
        beside(peers::DEBUG, form("form: a field by `Debug`", |n| repeat(n, with_debug))),
        beside(
            peers::VALUES,
            form("form: `#[profile_kernel]`, bytes and FLOPs", |n| repeat(n, with_work)),
        ),
        beside(
            peers::FUTURE,
            form("form: `async fn`, one poll", |n| repeat(n, |_| poll(ready(), 1))),
        ),
        form("form: `async fn`, each further poll", |n| poll(never_ready(), n)),
        form("form: `future!`, one poll", |n| repeat(n, |_| poll(future!("future", async {}), 1))),
        form("form: `Context::enter`", enter_context),
        beside(
            peers::NAME,
            form("form: run-time name", |n| named(n, 16, 12, |it| drop(span!(it)))),
        ),
        beside(
            peers::PLOT,
            instant("form: `counter!`", |n| repeat(n, |index| counter!("index", index))),
        ),
        beside(peers::MESSAGE, instant("form: `mark!`", |n| repeat(n, |_| mark!("mark")))),
        instant("form: `measure!`", |n| repeat(n, |index| measure!("index", index))),
    ]
}

fn shapes() -> Vec<Case> {
    let shape = |name, floor, work| Case { floor: (floor, None), ..Case::short(name, work) };
    let long_names = |count| named(count, 10_000, 200, |name| drop(span!(name)));
    let brief_threads = |count| floors::in_brief_threads(count, traced);
    let plain = Case::new(PLAIN, |count| repeat(count, traced));
    vec![
        Case::short("shape: recursion 10,000 deep", |n| repeat(n / 10_000, |_| recurse(10_000))),
        shape("shape: 10,000 sites", floors::MANY_SITES, |n| {
            many_sites!(n, || drop(span!("site")))
        }),
        Case {
            peer: Some((peers::LONG_NAMES, None)),
            ..Case::short("shape: 10,000 run-time names of 200 bytes", long_names)
        },
        floors::in_many_threads("shape: 2,000 threads", plain),
        Case {
            spans: 200_000,
            ..shape("shape: 100 spans to a thread", floors::BRIEF_THREADS, brief_threads)
        },
    ]
}

pub fn cases() -> Vec<Case> {
    [modes(), forms(), shapes()].concat()
}
