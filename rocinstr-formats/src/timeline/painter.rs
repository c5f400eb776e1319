//! What each kind of record looks like on a timeline.

use std::io::{self, Write};
use std::ops::ControlFlow;

use rocinstr_core::Value;
use rocinstr_core::format::Id;
use rocinstr_core::format::samples::State;
use rocinstr_core::reader::output::Output;
use rocinstr_core::reader::{
    Begin, Counted, Coverage, Cut, Held, JournalEntry, Launch, Lengthened, Memory,
};
use rocinstr_core::reader::{Nanos, Process, SiteId, Slice, Task, Thread, Work};
use rocinstr_core::reader::{Sample, Samples};
use rustc_hash::FxHashMap;

use super::arguments::{self, Arguments};
use super::arrows::Arrows;
use super::canvas::{Arrow, Canvas, Label, Track};
use super::counted::CountedLaunches;
use super::depth::{self, Depths};
use super::latch::Latch;
use super::names;
use super::tracks::Tracks;

/// Bytes gathered before each write.
const BATCH: usize = 256 << 10;

const LAUNCH: Label = Label::new(0, names::LAUNCH, names::LAUNCH);
const GAP: Label = Label::new(1, names::GAP, "");
const FORK: Label = Label::new(2, "fork", "");
const FORKED: Label = Label::new(3, "forked", "");
/// The labels of the sites follow those, and all others follow the sites'.
const FIRST_SITE_LABEL: usize = 4;

/// Draws one process.
pub struct Painter<'a, C> {
    process: &'a Process,
    tracks: Tracks<'a, C>,
    depths: Depths,
    /// Each one's label: its number, name and category.
    operations: FxHashMap<Id, (usize, String, &'static str)>,
    next_label: usize,
    arrows: Arrows<Nanos>,
    last_arrow: u64,
    counted: CountedLaunches,
    out: &'a mut dyn Write,
    latch: Latch<'a, io::Error>,
}

impl<'a, C: Canvas> Painter<'a, C> {
    pub fn new(
        process: &'a Process,
        id_offset: u32,
        canvas: C,
        last_arrow: u64,
        out: &'a mut dyn Write,
        latch: Latch<'a, io::Error>,
    ) -> Self {
        Self {
            process,
            tracks: Tracks::new(process, id_offset, canvas),
            depths: Depths::default(),
            operations: FxHashMap::default(),
            next_label: FIRST_SITE_LABEL + process.sites.len(),
            arrows: Arrows::default(),
            last_arrow,
            counted: CountedLaunches::of(process),
            out,
            latch,
        }
    }

    /// Draws this process's end of each arrow from a thread that forked to the process it made.
    pub fn forks(&mut self, journal: &JournalEntry, cut: &Cut) {
        let id = |process: usize| process as u64 + 1;
        // Viewers point an arrow from the earlier end to the later.
        let after = |fork: Nanos| Nanos(fork.0.saturating_add(1));
        let children = journal.offspring.iter().map(|fork| {
            (FORK, fork.tid, fork.at, Arrow::From { id: id(fork.child), to: after(fork.at) })
        });
        let Process { index, first_seen, ref info, .. } = *self.process;
        let own = (journal.forked_at)
            .map(|at| (FORKED, info.pid, first_seen.max(after(at)), Arrow::To(id(index))));
        for (label, tid, at, arrow) in children.chain(own) {
            if cut.from.is_none_or(|from| from <= at) && cut.to.is_none_or(|to| at <= to) {
                let track = self.tracks.thread(tid);
                self.tracks.canvas.instant(track, at, label, Some(arrow), |_| {});
            }
        }
    }

    /// Draws the stacks of running threads, and gives each thread that waited a track of its waits.
    pub fn samples(&mut self, samples: &Samples, cut: &Cut) {
        let names: FxHashMap<_, _> = samples.tables().threads.iter().cloned().collect();
        let (mut waits, mut labels) = (FxHashMap::default(), FxHashMap::default());
        for sample in samples.within(cut) {
            let Sample { tid, at, state, .. } = sample;
            let name = names.get(&tid).map_or("", String::as_str);
            if !self.tracks.has_thread(tid) {
                self.tracks.name_thread(0, tid, name);
            }
            self.flush_if_full();
            if state == State::Running {
                let tid = self.tracks.shifted(tid);
                self.tracks.canvas.sample(&Sample { tid, ..sample }, samples);
                continue;
            }
            let mut functions = samples.callers(sample.frame).map(|frame| samples.function(frame));
            let function = functions.find(|it| !it.origin.is_hidden()).map(|it| &it.name);
            let (number, text) = labels.entry((state, function)).or_insert_with(|| {
                let place = function.map(|name| format!(" in {name}")).unwrap_or_default();
                (take_next(&mut self.next_label), format!("{}{place}", state.name()))
            });
            let canvas = &mut self.tracks.canvas;
            let new =
                || (canvas.track(&Track::Futures(&format!("waits of {name} {tid}, sampled"))), at);
            let (track, free_from) = waits.entry(tid).or_insert_with(new);
            // A short wait stands for those around it, so it may overlap the one before.
            let start = at.max(*free_from);
            *free_from = Nanos(at.0.saturating_add(sample.length_ns)).max(start);
            canvas.slice(
                *track,
                (start, *free_from),
                Label::new(*number, text, "wait"),
                None,
                |_| {},
            );
        }
    }

    /// Says what the timeline lacks, at the end of the process's own track.
    pub fn remarks(&mut self, coverage: &Coverage, cut: &Cut) {
        let at = self.process.end.min(cut.to.unwrap_or(Nanos(u64::MAX)));
        let losses = coverage.losses.iter().map(|it| (format!("dropped: {}", it.reason), it.count));
        let folded = (self.depths.folded > 0).then(|| (depth::remark(), self.depths.folded));
        let summary = names::summarized_calls(self.process).map(|n| (names::SUMMARY.into(), n));
        for (text, count) in losses.chain(folded).chain(summary) {
            let label = Label::new(take_next(&mut self.next_label), &text, "");
            let Tracks { canvas, root, .. } = &mut self.tracks;
            canvas.instant(*root, at, label, None, |out| out.add("count", Value::Uint(count)));
        }
    }

    /// Writes what is left. The next process goes on with the canvas and the last arrow's id.
    pub fn finish(mut self) -> io::Result<(C, u64)> {
        self.flush();
        self.latch.finish().map(|()| (self.tracks.canvas, self.last_arrow))
    }

    /// One chunk of a journal can make a hundred megabytes of long names, so each event checks.
    #[inline(always)]
    fn flush_if_full(&mut self) {
        if self.tracks.canvas.bytes().len() >= BATCH {
            self.flush();
        }
    }

    #[cold]
    fn flush(&mut self) {
        let bytes = self.tracks.canvas.bytes();
        if self.latch.is_clear() {
            self.latch.note(self.out.write_all(bytes));
        }
        bytes.clear();
    }

    #[inline(always)]
    fn label(&self, site: SiteId) -> Label<'a> {
        Label::of(FIRST_SITE_LABEL + site.0 as usize, self.process.site(site))
    }

    /// Marks a launch on its thread, once, and returns the arrow from there to work at `to`.
    #[inline]
    fn launch(&mut self, launch: Launch, to: Nanos) -> u64 {
        let (id, is_new) = self.arrows.of(launch.tid, launch.at, || self.last_arrow + 1);
        if is_new {
            self.last_arrow = id;
            let (track, arrow) = (self.tracks.thread(launch.tid), Arrow::From { id, to });
            self.tracks.canvas.instant(track, launch.at, LAUNCH, Some(arrow), |_| {});
        }
        id
    }
}

fn take_next(counter: &mut usize) -> usize {
    std::mem::replace(counter, *counter + 1)
}

/// A track holds its value until the next one, which is fair only among launches of one kernel. So
/// each counter of each kernel has its own.
fn plot(tracks: &mut Tracks<impl Canvas>, process: &Process, kernel: &str, counted: &Counted) {
    let device = process.queue(counted.work.queue).map_or_else(Id::default, |queue| queue.device);
    let group = names::on_device(&process.device_name(device), "counters");
    for reading in &counted.readings {
        let name = format!("{} of {kernel}", reading.counter.name);
        let track = tracks.counter(Some(&group), &name, &reading.counter.unit, "");
        tracks.canvas.value(track, counted.work.start, reading.value());
    }
}

impl<C: Canvas> Output for Painter<'_, C> {
    fn thread(&mut self, thread: &Thread) {
        self.depths.add_thread(thread);
        self.tracks.name_thread(thread.lane, thread.tid, &thread.name);
    }

    #[inline(always)]
    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        if self.depths.begin(thread) {
            let label = self.label(begin.site);
            self.tracks.canvas.begin(thread.lane, begin.at, label);
        }
    }

    #[inline]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let Some(folded) = self.depths.end(thread) else { return };
        self.flush_if_full();
        let (times, label) = ((slice.start, slice.end), self.label(slice.site));
        if !arguments::slice_has_any(slice) && folded == 0 {
            return self.tracks.canvas.end(thread.lane, times, label, |_| {});
        }
        self.tracks.canvas.end(thread.lane, times, label, |out| {
            arguments::of_slice(self.process, slice, out);
            if folded > 0 {
                out.add(depth::ARGUMENT, Value::Uint(folded));
            }
        });
    }

    fn counter(&mut self, _: &Thread, at: Nanos, site: SiteId, value: f64) {
        self.flush_if_full();
        let track = self.tracks.site(site);
        self.tracks.canvas.value(track, at, value);
    }

    fn mark(&mut self, thread: &Thread, at: Nanos, site: SiteId, fields: &[Value]) {
        self.flush_if_full();
        let label = self.label(site);
        let add_fields = |out: &mut _| arguments::of_mark(self.process, site, fields, out);
        self.tracks.canvas.mark(thread.lane, at, label, add_fields);
    }

    #[inline]
    fn task(&mut self, task: &Task) {
        self.flush_if_full();
        let (times, label) = ((task.start, task.end), self.label(task.site));
        let row = self.tracks.futures(task.site, times);
        self.tracks.canvas.slice(row, times, label, None, |out| arguments::of_task(task, out));
    }

    /// Each of the call's slices comes by itself.
    fn lengthened(&mut self, _: &Lengthened) {}

    /// It does not say when the thread was off its core.
    fn pause(&mut self, _: &Thread, _: &rocinstr_core::reader::Pause) {}

    /// It belongs to no slice.
    fn stated(&mut self, _: rocinstr_core::reader::PathId, _: SiteId, _: f64) {}

    fn work(&mut self, work: &Work) {
        self.flush_if_full();
        let (process, times) = (self.process, (work.start, work.end));
        let arrow = work.launch.map(|launch| self.launch(launch, work.start));
        let (number, name, category) = self.operations.entry(work.operation).or_insert_with(|| {
            let kind = process.operation(work.operation).map(|it| it.kind).unwrap_or_default();
            let name = process.operation_name(work.operation);
            (take_next(&mut self.next_label), name, names::category(kind))
        });
        let counted = self.counted.take(work);
        if let Some(counted) = &counted {
            plot(&mut self.tracks, process, name, counted);
        }
        let row = self.tracks.queue(work.queue, times);
        self.tracks.canvas.slice(row, times, Label::new(*number, name, category), arrow, |out| {
            arguments::of_work(process, work, out);
            if let Some(counted) = &counted {
                arguments::of_counted(counted, out);
            }
        });
    }

    fn wants_work_first(&self) -> bool {
        false
    }

    fn work_ended(&mut self) {}

    /// Allocations show only as the bytes held.
    fn memory(&mut self, _: &Memory) {}

    fn held(&mut self, held: &Held) {
        self.flush_if_full();
        let track = self.tracks.memory(held.device);
        self.tracks.canvas.value(track, held.at, held.total as f64);
    }

    fn gap(&mut self, thread: &Thread, at: Nanos) {
        self.tracks.canvas.mark(thread.lane, at, GAP, |_| {});
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.latch.progress(bytes)
    }
}
