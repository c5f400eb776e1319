//! The report's sink: it follows the spans itself, and hands everything rarer to the sections.

use super::busy::{Busy, Usage};
use super::distribution::Distribution;
use super::section::{Reading, Section};
use super::slowest::{self, Call, Slowest};
use super::timeline::{Sketch, Span, StepLogs};
use rocinstr_core::Value;
use rocinstr_core::format::Id;
use rocinstr_core::reader::output::Output;
use rocinstr_core::reader::{
    Begin, Ending, Held, Lengthened, Memory, Nanos, PathId, Pause, SiteId, Slice, Task, Thread,
    Work,
};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// More than this do not fit in the CPU's caches, so lengths are added to them in batches.
const CACHED_DISTRIBUTIONS: usize = 2048;
/// Its index is that of no distribution.
const NO_LENGTH: (u32, u64) = (u32::MAX, 0);
/// The sections are given this much work at a time.
const WORK_BATCH: usize = 128;

/// What a slice's call path means for it: all that the hot path looks up.
#[derive(Clone, Copy)]
struct Route {
    /// Its index among the durations.
    durations: u32,
    is_outermost: bool,
    /// Its calls may go on after they have ended, as spans of `tracing` do.
    may_lengthen: bool,
    /// The log of steps that its calls go to.
    step: Option<u8>,
    /// A shorter call is only counted: it is neither among its function's slowest, nor a first step.
    notable_ns: u64,
    /// For that log: its finished calls, and the latest end of any.
    calls: u64,
    last_end: u64,
}

pub struct Dispatcher<'a> {
    reading: &'a Reading<'a>,
    sections: &'a mut [Box<dyn Section>],
    /// Two for each function: of its outermost calls, and of those inside another of its calls.
    durations: &'a mut [Distribution],
    /// The latest calls, each as its index among those and its length. They have yet to be added.
    lengths: [(u32, u64); 256],
    length_count: u8,
    slowest: &'a mut Slowest,
    routes: Vec<Route>,
    /// The latest work's queue, and the place of its device in `busy`.
    latest_queue: Option<(Id, usize)>,
    busy: Vec<(Id, Busy)>,
    sketch: Sketch,
    steps: StepLogs,
    main_tid: u32,
    /// Whether the main thread entered any annotation, and its time in them.
    annotated: (bool, u64),
    /// The work that the sections have not had yet.
    batch: Vec<Work>,
}

/// What the pass over a process leaves.
pub struct Seen {
    pub sketch: Sketch,
    pub steps: StepLogs,
    pub usage: BTreeMap<Id, Usage>,
    /// The time that the main thread spent in annotations, if it entered any.
    pub annotated_ns: Option<u64>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        reading: &'a Reading,
        sections: &'a mut [Box<dyn Section>],
        durations: &'a mut Vec<[Distribution; 2]>,
        slowest: &'a mut Slowest,
        sketch: Sketch,
    ) -> Self {
        let (calls, steps) = (reading.calls, StepLogs::new(reading));
        durations.resize(calls.functions.len(), Default::default());
        let durations = durations.as_flattened_mut();
        let routes = (calls.nodes_of_process().zip(calls.outer_of_process()).enumerate())
            .map(|(path, (node, is_outer))| Route {
                durations: node
                    .map_or(u32::MAX, |node| 2 * node.function as u32 + u32::from(!is_outer)),
                is_outermost: node.is_some_and(|node| calls.is_outermost_annotation(node)),
                may_lengthen: reading.is_lengthened(PathId(path as u32)),
                step: steps.log_of(path),
                notable_ns: if is_outer && node.is_some() { 0 } else { u64::MAX },
                calls: 0,
                last_end: 0,
            })
            .collect();
        let (latest_queue, busy, annotated) = Default::default();
        Self {
            reading,
            sections,
            durations,
            lengths: [NO_LENGTH; _],
            length_count: 0,
            slowest,
            routes,
            latest_queue,
            busy,
            sketch,
            steps,
            main_tid: reading.process.info.pid,
            annotated,
            batch: Vec::with_capacity(WORK_BATCH),
        }
    }

    pub fn finish(mut self) -> Seen {
        self.hand_over_work();
        self.add_lengths(self.length_count.into());
        for route in &self.routes {
            route
                .step
                .into_iter()
                .for_each(|log| self.steps.count(log, route.calls, route.last_end));
        }
        let usage =
            self.busy.into_iter().filter_map(|(device, busy)| Some((device, busy.usage()?)));
        Seen {
            usage: usage.collect(),
            sketch: self.sketch,
            steps: self.steps,
            annotated_ns: self.annotated.0.then_some(self.annotated.1),
        }
    }

    #[inline(never)]
    fn hand_over_work(&mut self) {
        if !self.batch.is_empty() {
            self.sections.iter_mut().for_each(|it| it.batch_of_work(self.reading, &self.batch));
            self.batch.clear();
        }
    }

    #[inline(never)]
    fn each(&mut self, tell: impl Fn(&mut dyn Section, &Reading)) {
        self.hand_over_work();
        self.sections.iter_mut().for_each(|section| tell(&mut **section, self.reading));
    }

    /// Counts a finished call, and says whether it must be noted too.
    #[inline(always)]
    fn count_call(&mut self, path: PathId, length: u64, end: u64) -> bool {
        let route = &mut self.routes[path.0 as usize];
        if route.step.is_some() {
            (route.calls, route.last_end) = (route.calls + 1, route.last_end.max(end));
        }
        let is_notable = length >= route.notable_ns;
        if self.durations.len() > CACHED_DISTRIBUTIONS {
            self.lengths[usize::from(self.length_count)] = (route.durations, length);
            self.length_count = self.length_count.wrapping_add(1);
            if self.length_count == 0 {
                self.add_lengths(self.lengths.len());
            }
        } else {
            // One call late, since later loads may have to wait until a store's address is known.
            let (index, length) =
                std::mem::replace(&mut self.lengths[0], (route.durations, length));
            self.length_count = 1;
            if let Some(durations) = self.durations.get_mut(index as usize) {
                durations.add(length);
            }
        }
        is_notable
    }

    /// A loop of its own lets the CPU wait for many functions' memory at once.
    #[inline(never)]
    fn add_lengths(&mut self, count: usize) {
        for &(index, length) in &self.lengths[..count] {
            if let Some(durations) = self.durations.get_mut(index as usize) {
                durations.add(length);
            }
        }
        (self.length_count, self.lengths[0]) = (0, NO_LENGTH);
    }

    #[cold]
    fn note_call(&mut self, path: PathId, (start, end): (u64, u64), tid: u32, fields: String) {
        let route = &mut self.routes[path.0 as usize];
        let wants_more_steps = route.step.is_some_and(|log| self.steps.note(log, start, end, tid));
        let (length, process) = (end.saturating_sub(start), self.reading.process.index);
        let slow_ns =
            self.slowest.add(route.durations as usize / 2, Call { start, length, fields, process });
        route.notable_ns = if wants_more_steps { 0 } else { slow_ns.saturating_add(1) };
    }

    #[inline(always)]
    fn place_of_device(&mut self, queue: Id) -> usize {
        match self.latest_queue {
            Some((latest, place)) if latest == queue => place,
            _ => self.find_device(queue),
        }
    }

    fn find_device(&mut self, queue: Id) -> usize {
        let device = self.reading.device_of(queue);
        let place = self.busy.iter().position(|(id, _)| *id == device).unwrap_or_else(|| {
            self.busy.push((device, Busy::default()));
            self.busy.len() - 1
        });
        self.latest_queue = Some((queue, place));
        place
    }
}

impl Output for Dispatcher<'_> {
    /// A slice's end names its thread.
    fn thread(&mut self, _: &Thread) {}

    /// A slice's end has its start.
    #[inline(always)]
    fn begin(&mut self, _: &Thread, _: &Begin) {}

    fn wants_work_first(&self) -> bool {
        false
    }

    fn work_ended(&mut self) {}

    // No reference to a slice, task or span leaves this method or the next. If one did, every span
    // would first be written to memory, which takes as long as all the rest.
    #[inline(always)]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let Slice { path, start: Nanos(start), end: Nanos(end), .. } = *slice;
        let (length, is_whole) = (end - start, slice.is_whole_call());
        let Route { is_outermost, may_lengthen, .. } = self.routes[path.0 as usize];
        if is_outermost && thread.tid == self.main_tid {
            self.annotated = (true, self.annotated.1.wrapping_add(length));
        }
        if is_whole && self.count_call(path, length, end) {
            self.note_call(
                path,
                (start, end),
                thread.tid,
                slowest::fields(self.reading.process, slice),
            );
        }
        if slice.has_details() && !slice.resumed && (slice.ending == Ending::Paused || may_lengthen)
        {
            let (process, function) =
                (self.reading.process, self.routes[path.0 as usize].durations as usize / 2);
            let fields = slowest::fields(process, slice);
            self.slowest.first_poll(process.index, function, (path, start), fields);
        }
        if !self.sketch.skips(start, end) {
            std::hint::cold_path();
            self.sketch.add_span(Span { start, end, path, tid: thread.tid, is_whole });
        }
    }

    #[inline(always)]
    fn task(&mut self, task: &Task) {
        let Task { path, start: Nanos(start), end: Nanos(end), .. } = *task;
        let is_whole = task.ending == Ending::Finished;
        if is_whole && self.count_call(path, end - start, end) {
            self.note_call(path, (start, end), 0, self.slowest.copy_fields(path, start));
        }
        self.slowest.forget_fields(path, start);
        if !self.sketch.skips(start, end) {
            std::hint::cold_path();
            self.sketch.add_future(Span { start, end, path, tid: 0, is_whole });
        }
    }

    fn pause(&mut self, thread: &Thread, pause: &Pause) {
        self.sketch.add_pause(thread.tid, pause);
    }

    /// The totals have these.
    fn stated(&mut self, _: rocinstr_core::reader::PathId, _: SiteId, _: f64) {}

    fn lengthened(&mut self, call: &Lengthened) {
        self.add_lengths(self.length_count.into());
        let route = self.routes[call.path.0 as usize];
        let Some(durations) = self.durations.get_mut(route.durations as usize) else { return };
        call.earlier_ns.into_iter().for_each(|earlier| durations.withdraw(earlier));
        let Some((earlier, length)) = call.earlier_ns.zip(call.length_ns) else { return };
        durations.add(length);
        let (start, end) = (call.end.0.saturating_sub(length), call.end.0);
        if length >= route.notable_ns {
            let (fields, process) =
                (self.slowest.copy_fields(call.path, start), self.reading.process.index);
            self.slowest.add(route.durations as usize / 2, Call { start, length, fields, process });
        }
        let start = start.saturating_add(earlier);
        self.sketch.add_future(Span { start, end, path: call.path, tid: 0, is_whole: false });
    }

    #[inline(always)]
    fn work(&mut self, work: &Work) {
        if self.batch.len() == WORK_BATCH {
            self.hand_over_work();
        }
        let place = self.place_of_device(work.queue);
        let (device, busy) = &mut self.busy[place];
        busy.add(work.start.0, work.end.0);
        let work = self.batch.push_mut(*work);
        self.sketch.add_operation(work, *device, true);
        self.steps.add_work(work);
    }

    fn memory(&mut self, memory: &Memory) {
        self.each(|section, reading| section.memory(reading, memory));
    }

    fn held(&mut self, held: &Held) {
        self.each(|section, reading| section.held(reading, held));
    }

    /// The totals count the marks.
    fn mark(&mut self, _: &Thread, _: Nanos, _: SiteId, _: &[Value]) {}

    /// The replay's coverage counts what is missing.
    fn gap(&mut self, _: &Thread, _: Nanos) {}

    fn counter(&mut self, _: &Thread, at: Nanos, site: SiteId, value: f64) {
        self.each(|section, reading| section.counter(reading, at, site, value));
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.reading.progress.advance(bytes);
        ControlFlow::Continue(())
    }
}
