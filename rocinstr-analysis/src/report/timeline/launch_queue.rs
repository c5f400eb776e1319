//! Finds the time in which launches blocked because the driver's queue was full.
//!
//! No runtime reports that, so it is inferred. A host that is quicker than its device runs ahead,
//! and the delay from each launch to its start grows. Once the queue is full that delay stays level,
//! and the host goes at the device's pace. What it then takes beyond its earlier pace is blocked.

use super::sketch::Sketch;
use super::threads::Threads;
use crate::report::section::Reading;

/// Drivers queue at least this many operations; a shorter backlog is the program's own doing.
const LEAST_BACKLOG: f64 = 200.0;

#[derive(Clone, Copy)]
struct Launch {
    tid: u32,
    at: u64,
    start: u64,
}

impl Launch {
    fn delay(&self) -> f64 {
        self.start.saturating_sub(self.at) as f64
    }

    /// The device time that the host launched in each unit of its own, up to a later launch.
    fn pace_to(&self, later: &Self) -> f64 {
        later.start.saturating_sub(self.start) as f64 / (later.at - self.at).max(1) as f64
    }
}

/// A launch that waits longer than this to start may have had a full queue before it.
pub fn least_delay(reading: &Reading) -> f64 {
    let totals = reading.process.work_totals.iter().filter(|it| !it.is_estimated());
    let (ns, count) =
        totals.fold((0.0, 0.0), |sum, it| (sum.0 + it.total_ns as f64, sum.1 + it.count as f64));
    LEAST_BACKLOG * ns / f64::max(count, 1.0)
}

pub fn find(reading: &Reading, sketch: &Sketch, threads: &mut Threads) {
    let least_delay = least_delay(reading);
    for operations in sketch.operations.chunk_by(|a, b| a.device == b.device) {
        let launches = operations.iter().filter_map(|it| {
            it.launch.map(|launch| Launch { tid: launch.tid, at: launch.at.0, start: it.start })
        });
        let mut launches: Vec<_> = launches.collect();
        if launches.iter().any(|it| it.delay() > least_delay) {
            launches.sort_by_key(|it| it.at);
            find_on_device(reading, &launches, least_delay, threads);
        }
    }
}

fn find_on_device(reading: &Reading, launches: &[Launch], least_delay: f64, threads: &mut Threads) {
    let mut delays: Vec<_> = launches.iter().map(Launch::delay).collect();
    let tenth_longest = delays.len() * 9 / 10;
    let level = *delays.select_nth_unstable_by(tenth_longest, f64::total_cmp).1;
    if level <= least_delay {
        return;
    }
    let mut rest = launches;
    while let Some(filled) = rest.iter().position(|it| it.delay() >= 0.9 * level) {
        let (filling, later) = rest.split_at(filled);
        let full;
        (full, rest) =
            later.split_at(later.iter().take_while(|it| it.delay() >= 0.5 * level).count());
        let Some(empty) = filling.iter().rfind(|it| it.delay() <= 0.2 * level) else { continue };
        let (first, last) = (&full[0], &full[full.len() - 1]);
        let running = first.pace_to(last) / empty.pace_to(first);
        if running < 0.8 {
            let mut tids: Vec<_> = full.iter().map(|it| it.tid).collect();
            tids.sort_unstable();
            tids.dedup();
            for tid in tids {
                mark(reading, threads, tid, (first.at, last.at), 1.0 - running);
            }
        }
    }
}

/// Spreads a share of a time evenly over what a thread did in it. Its syncs are part of that share.
fn mark(reading: &Reading, threads: &mut Threads, tid: u32, (from, to): (u64, u64), share: f64) {
    let Some(all) = threads.stretches.get_mut(&tid) else { return };
    let first = all.partition_point(|it| it.end <= from);
    let last = all.partition_point(|it| it.start < to).max(first);
    let inside = |start: u64, end: u64| end.min(to).saturating_sub(start.max(from)) as f64;
    let syncs = all[first..last].iter().filter(|it| reading.is_wait(it.path));
    let in_syncs: f64 = syncs.map(|it| inside(it.start, it.end)).sum();
    let length = (to - from) as f64;
    let share = ((share * length - in_syncs) / (length - in_syncs).max(1.0)).max(0.0);
    for it in all[first..last].iter_mut().filter(|it| !reading.is_wait(it.path)) {
        it.queue_full = (share * inside(it.start, it.end) / (it.end - it.start) as f64) as f32;
    }
}
