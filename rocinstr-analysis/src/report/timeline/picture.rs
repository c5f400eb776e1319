//! Lays out one typical step: each thread's spans, and under them each device's work.

use super::sketch::Sketch;
use super::{Loop, Timeline, passes};
use crate::Error;
use crate::document::{Bar, StepPicture, Track};
use crate::report::section::Reading;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

/// With this many ticks in a step, a sketch has all that is wide enough to be seen.
const ENOUGH_TICKS: u64 = 2_000;
const MOST_THREADS: usize = 6;
/// The longest of a track's bars are drawn.
const MOST_BARS: usize = 2_000;
const MOST_ROWS: usize = 24;

pub fn of(timeline: &Timeline, repeats: &Loop) -> Result<StepPicture, Error> {
    let (reading, window) = (timeline.reading, &repeats.typical);
    let is_fine = timeline.sketch.is_exact()
        || (window.end - window.start) / timeline.sketch.spacing >= ENOUGH_TICKS;
    let tracks = match is_fine {
        true => tracks(reading, &timeline.sketch, window, repeats.tid),
        false => tracks(reading, &passes::close_up(reading, window)?, window, repeats.tid),
    };
    Ok(StepPicture { length_ns: window.end - window.start, tracks })
}

fn tracks(
    reading: &Reading,
    sketch: &Sketch,
    window: &Range<u64>,
    step_tid: Option<u32>,
) -> Vec<Track> {
    let process = reading.process;
    let mut threads = Vec::new();
    for spans in sketch.spans.chunk_by(|a, b| a.tid == b.tid) {
        // Reversed, so that a caller stays above a callee that is just as long.
        let all = spans.iter().rev().map(|it| (it.start..it.end, it.path));
        let bars = bars(all, window, |path| process.site(process.path(path).site).name.to_string());
        let tid = spans[0].tid;
        let title =
            if tid == process.info.pid { "main thread".into() } else { format!("thread {tid}") };
        threads
            .extend((!bars.is_empty()).then_some((tid, Track { title, is_device: false, bars })));
    }
    threads.sort_by_key(|(tid, track)| (Some(*tid) != step_tid, Reverse(track.bars.len())));
    let mut names = FxHashMap::default();
    let devices = sketch.operations.chunk_by(|a, b| a.device == b.device).map(|operations| {
        let name = |id| names.entry(id).or_insert_with(|| process.operation_name(id)).clone();
        let bars = bars(operations.iter().map(|it| (it.start..it.end, it.id)), window, name);
        Track { title: reading.device_name(operations[0].device), is_device: true, bars }
    });
    threads.into_iter().take(MOST_THREADS).map(|(_, track)| track).chain(devices).collect()
}

/// Each goes in the first row that is free, which puts callees under their callers.
fn bars<Key>(
    all: impl Iterator<Item = (Range<u64>, Key)>,
    window: &Range<u64>,
    mut name: impl FnMut(Key) -> String,
) -> Vec<Bar> {
    let clipped =
        all.map(|(time, key)| (time.start.max(window.start)..time.end.min(window.end), key));
    let mut inside: Vec<_> = clipped.filter(|(time, _)| !time.is_empty()).collect();
    inside.sort_by_key(|(time, _)| Reverse(time.end - time.start));
    inside.truncate(MOST_BARS);
    inside.sort_by_key(|(time, _)| time.start);
    let mut free_from = [0; MOST_ROWS];
    let bar = |(time, key): (Range<u64>, Key)| {
        let row = free_from.iter().position(|free| *free <= time.start)?;
        free_from[row] = time.end;
        Some(Bar {
            row,
            start_ns: time.start - window.start,
            length_ns: time.end - time.start,
            name: name(key),
        })
    };
    inside.into_iter().filter_map(bar).collect()
}
