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
    Begin, Ending, Held, Lengthened, Memory, Nanos, PathId, SiteId, Slice, Task, Thread, Work,
};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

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
    /// A call must be longer than this to be among its function's slowest.
    slow_ns: u64,
}

pub struct Dispatcher<'a> {
    reading: &'a Reading<'a>,
    sections: &'a mut [Box<dyn Section>],
    /// Two for each function: of its outermost calls, and of those inside another of its calls.
    durations: &'a mut [Distribution],
    slowest: &'a mut Slowest,
    routes: Vec<Route>,
    /// The latest work's queue, and the place of its device in `busy`.
    latest_queue: Option<(Id, usize)>,
    busy: Vec<(Id, Busy)>,
    sketch: Sketch,
    steps: StepLogs,
    annotated_ns: Option<u64>,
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
                slow_ns: if is_outer { 0 } else { u64::MAX },
            })
            .collect();
        let (latest_queue, busy, annotated_ns) = Default::default();
        Self {
            reading,
            sections,
            durations,
            slowest,
            routes,
            latest_queue,
            busy,
            sketch,
            steps,
            annotated_ns,
        }
    }

    pub fn finish(self) -> Seen {
        let usage =
            self.busy.into_iter().filter_map(|(device, busy)| Some((device, busy.usage()?)));
        Seen {
            usage: usage.collect(),
            sketch: self.sketch,
            steps: self.steps,
            annotated_ns: self.annotated_ns,
        }
    }

    #[inline(never)]
    fn each(&mut self, tell: impl Fn(&mut dyn Section, &Reading)) {
        self.sections.iter_mut().for_each(|section| tell(&mut **section, self.reading));
    }

    /// Counts a finished call. `fields` is asked only if it is among the slowest.
    #[inline(always)]
    fn add_call(
        &mut self,
        Span { start, end, path, tid, .. }: Span,
        fields: impl FnOnce() -> String,
    ) {
        let (route, length) = (&mut self.routes[path.0 as usize], end.saturating_sub(start));
        let Some(durations) = self.durations.get_mut(route.durations as usize) else { return };
        durations.add(length);
        if let Some(log) = route.step {
            self.steps.add_call(log, start, end, tid);
        }
        if length > route.slow_ns {
            std::hint::cold_path();
            let call =
                Call { start, length, fields: fields(), process: self.reading.process.index };
            route.slow_ns = self.slowest.add(route.durations as usize / 2, call);
        }
    }

    fn place_of_device(&mut self, queue: Id) -> usize {
        if let Some((_, place)) = self.latest_queue.filter(|(latest, _)| *latest == queue) {
            return place;
        }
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

    #[inline(always)]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let (process, is_whole) = (self.reading.process, slice.is_whole_call());
        let span = Span {
            start: slice.start.0,
            end: slice.end.0,
            path: slice.path,
            tid: thread.tid,
            is_whole,
        };
        let route = self.routes[slice.path.0 as usize];
        if is_whole {
            self.add_call(span, || slowest::fields(process, slice));
        }
        if slice.has_details()
            && !slice.resumed
            && (slice.ending == Ending::Paused || route.may_lengthen)
        {
            self.slowest.first_poll(process, route.durations as usize / 2, slice);
        }
        if route.is_outermost && thread.tid == process.info.pid {
            self.annotated_ns =
                Some(self.annotated_ns.unwrap_or(0).wrapping_add(slice.end.since(slice.start)));
        }
        if !self.sketch.skips(span.start, span.end) {
            self.sketch.add_span(span);
        }
    }

    #[inline]
    fn task(&mut self, task: &Task) {
        let is_whole = task.ending == Ending::Finished;
        let life = Span { start: task.start.0, end: task.end.0, path: task.path, tid: 0, is_whole };
        let fields = self.slowest.take_fields(task.path, life.start);
        if is_whole {
            self.add_call(life, || fields.unwrap_or_default());
        }
        if !self.sketch.skips(life.start, life.end) {
            self.sketch.add_future(life);
        }
    }

    /// The totals have these.
    fn stated(&mut self, _: rocinstr_core::reader::PathId, _: SiteId, _: f64) {}

    fn lengthened(&mut self, call: &Lengthened) {
        let route = &mut self.routes[call.path.0 as usize];
        let Some(durations) = self.durations.get_mut(route.durations as usize) else { return };
        call.earlier_ns.into_iter().for_each(|earlier| durations.withdraw(earlier));
        let Some((earlier, length)) = call.earlier_ns.zip(call.length_ns) else { return };
        durations.add(length);
        let (start, end) = (call.end.0.saturating_sub(length), call.end.0);
        if length > route.slow_ns {
            let (fields, process) =
                (self.slowest.copy_fields(call.path, start), self.reading.process.index);
            route.slow_ns = self
                .slowest
                .add(route.durations as usize / 2, Call { start, length, fields, process });
        }
        let start = start.saturating_add(earlier);
        self.sketch.add_future(Span { start, end, path: call.path, tid: 0, is_whole: false });
    }

    fn work(&mut self, work: &Work) {
        let place = self.place_of_device(work.queue);
        let (device, busy) = &mut self.busy[place];
        busy.add(work.start.0, work.end.0);
        self.sketch.add_operation(work, *device, true);
        self.steps.add_work(work);
        self.each(|section, reading| section.work(reading, work));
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
