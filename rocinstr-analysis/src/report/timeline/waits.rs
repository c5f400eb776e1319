//! Finds the time in which a function only waited for another thread.
//!
//! A journal does not record joins, channels or locks, so this is inferred from two signs:
//!
//! - Another thread ran in a `Context` that the function had taken.
//! - The function went on just after another thread's span ended, too often or too closely for chance.
//!
//! The process's CPU time is the check: nobody waited if it is what all the spans would need.

use super::clock::Clock;
use super::sketch::{Sketch, Span};
use super::threads::{Stretch, Threads};
use crate::report::section::Reading;
use rocinstr_core::reader::{PathId, SiteId};
use rustc_hash::FxHashMap;

/// A thread hardly sleeps for less.
const SHORTEST_WAIT_NS: u64 = 50_000;
/// The most that waking may take, as a fraction of the wait and of the span that was waited for.
const WAKING: u64 = 20;
/// So many wakings of one function are evidence enough without the CPU time.
const MANY_WAKINGS: usize = 10;
/// With more threads than this in one function, whose helper is whose cannot be told.
const MOST_GIVERS: usize = 8;

pub fn find(reading: &Reading, sketch: &Sketch, clock: &Clock, threads: &mut Threads) {
    if threads.stretches.len() < 2 {
        return;
    }
    let all = threads.stretches.values().flatten();
    let in_spans: f64 = all.map(|it| clock.between(it.start, it.end) as f64).sum();
    let cpu = reading.usage("cpu_time");
    // Far more CPU time than that says nothing, since unannotated code used it.
    if cpu.is_some_and(|cpu| (0.9..1.1).contains(&(cpu / in_spans))) {
        return;
    }
    by_context(reading, threads);
    by_waking(reading, sketch, threads, cpu.map_or(0.0, |cpu| 1.1 * in_spans - cpu));
}

fn is_annotation(reading: &Reading, path: PathId) -> bool {
    reading.process.site(reading.process.path(path).site).kind.is_annotation()
}

fn by_context(reading: &Reading, threads: &mut Threads) {
    let mut handed_over: FxHashMap<PathId, Vec<Span>> = FxHashMap::default();
    for root in threads.roots.iter().filter(|root| is_annotation(reading, root.path)) {
        if let Some(giver) = reading.process.path(root.path).parent {
            handed_over.entry(giver).or_default().push(*root);
        }
    }
    // Where several overlap, the earliest has the time.
    for spans in handed_over.values_mut() {
        spans.sort_unstable_by_key(|span| (span.start, span.tid));
        let mut reached = 0;
        spans.retain_mut(|span| {
            span.start = span.start.max(reached);
            reached = reached.max(span.end);
            span.start < span.end
        });
    }
    let crowds = threads.count_by_path();
    for (&tid, stretches) in threads.stretches.iter_mut().filter(|_| !handed_over.is_empty()) {
        let mut split = Vec::with_capacity(stretches.len());
        for mut rest in stretches.drain(..) {
            let spans = handed_over.get(&rest.path).map_or(&[][..], Vec::as_slice);
            let first = spans.partition_point(|span| span.end <= rest.start);
            let last = spans.partition_point(|span| span.start < rest.end);
            let overlapping = &spans[first..last.max(first)];
            let is_crowded = crowds.get(&rest.path) > Some(&MOST_GIVERS);
            for span in overlapping.iter().filter(|span| span.tid != tid && !is_crowded) {
                let (start, end) = (span.start.max(rest.start), span.end.min(rest.end));
                split.extend((rest.start < start).then_some(Stretch { end: start, ..rest }));
                split.push(Stretch { start, end, waits_for: Some(span.tid), ..rest });
                rest.start = end;
            }
            split.extend((rest.start < rest.end).then_some(rest));
        }
        *stretches = split;
    }
}

/// `off_cpu_ns` is the most time in spans that the CPU time leaves room for waiting in.
fn by_waking(reading: &Reading, sketch: &Sketch, threads: &mut Threads, off_cpu_ns: f64) {
    let site = |path| reading.process.path(path).site;
    let mut ends: Vec<_> =
        threads.roots.iter().filter(|it| is_annotation(reading, it.path)).copied().collect();
    let long = |span: &&Span| {
        span.end - span.start >= SHORTEST_WAIT_NS && is_annotation(reading, span.path)
    };
    ends.extend(sketch.spans.iter().filter(long));
    ends.sort_unstable_by_key(|span| (span.end, span.start, span.tid));
    let life =
        |(&tid, all): (&u32, &Vec<Stretch>)| Some((tid, (all.first()?.start, all.last()?.end)));
    let lives: FxHashMap<_, _> = threads.stretches.iter().filter_map(life).collect();

    let waker = |tid: u32, stretch: &Stretch| {
        let length = stretch.end - stretch.start;
        let ended = &ends[..ends.partition_point(|span| span.end <= stretch.end)];
        let others = ended.iter().rev().take(8).filter(|span| span.tid != tid);
        others.filter(|span| site(span.path) != site(stretch.path)).find_map(|span| {
            // A join waits for the whole thread, however short its last span.
            let awaited = match lives.get(&span.tid) {
                Some(&(first, last)) if last == span.end => last - first,
                _ => span.end - span.start,
            };
            (stretch.end - span.end <= length.min(awaited) / WAKING).then_some(span.tid)
        })
    };

    #[derive(Default)]
    struct Evidence {
        total_ns: f64,
        woken_ns: f64,
        woken: Vec<(u32, usize, u32)>,
    }
    let shortest = SHORTEST_WAIT_NS.max(sketch.spacing.saturating_mul(WAKING));
    let mut by_site: FxHashMap<SiteId, Evidence> = FxHashMap::default();
    for (&tid, stretches) in &threads.stretches {
        for (index, stretch) in stretches.iter().enumerate() {
            if stretch.waits_for.is_some() || !is_annotation(reading, stretch.path) {
                continue;
            }
            let (it, length) =
                (by_site.entry(site(stretch.path)).or_default(), stretch.end - stretch.start);
            it.total_ns += length as f64;
            if let Some(other) = (length >= shortest).then(|| waker(tid, stretch)).flatten() {
                it.woken_ns += length as f64;
                it.woken.push((tid, index, other));
            }
        }
    }
    for it in by_site.into_values().filter(|it| it.woken_ns >= 0.6 * it.total_ns) {
        if it.woken.len() >= MANY_WAKINGS || it.woken_ns <= off_cpu_ns {
            for (tid, index, other) in it.woken {
                threads.stretches.entry(tid).or_default()[index].waits_for = Some(other);
            }
        }
    }
}
