//! The report's sink: it follows the spans itself, and hands everything rarer to the sections.

use super::busy::Busy;
use super::distribution::Distribution;
use super::idle::Idle;
use super::section::{Reading, Section};
use rocinstr_core::Value;
use rocinstr_core::format::Id;
use rocinstr_core::reader::output::Output;
use rocinstr_core::reader::{
    Begin, Ending, Held, Lengthened, Memory, Nanos, SiteId, Slice, Task, Thread, Work,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// What a slice's call path means for it: all that the hot path looks up.
#[derive(Clone, Copy)]
struct Route {
    /// Its index among the durations.
    durations: u32,
    is_outermost: bool,
}

pub struct Dispatcher<'a> {
    reading: &'a Reading<'a>,
    sections: &'a mut [Box<dyn Section>],
    /// Two for each function: of its outermost calls, and of those inside another of its calls.
    durations: &'a mut [Distribution],
    routes: Vec<Route>,
    device_of_queue: FxHashMap<Id, Id>,
    busy: BTreeMap<Id, Busy>,
    pub idle: Idle,
    /// The time that the main thread spent in annotations, if it entered any.
    pub annotated_ns: Option<u64>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        reading: &'a Reading,
        sections: &'a mut [Box<dyn Section>],
        durations: &'a mut Vec<[Distribution; 2]>,
    ) -> Self {
        let Reading { process, calls, .. } = reading;
        durations.resize(calls.functions.len(), Default::default());
        let durations = durations.as_flattened_mut();
        let routes = (calls.nodes_of_process().zip(calls.outer_of_process()))
            .map(|(node, is_outer)| Route {
                durations: node
                    .map_or(u32::MAX, |node| 2 * node.function as u32 + u32::from(!is_outer)),
                is_outermost: node.is_some_and(|node| calls.is_outermost_annotation(node)),
            })
            .collect();
        let (device_of_queue, busy, idle, annotated_ns) = Default::default();
        let it = Self {
            reading,
            sections,
            durations,
            routes,
            device_of_queue,
            busy,
            idle,
            annotated_ns,
        };
        if it.wants_work_first() {
            reading.progress.expect_pass(process);
        }
        it
    }

    #[inline(never)]
    fn each(&mut self, tell: impl Fn(&mut dyn Section, &Reading)) {
        self.sections.iter_mut().for_each(|section| tell(&mut **section, self.reading));
    }
}

impl Output for Dispatcher<'_> {
    fn thread(&mut self, thread: &Thread) {
        self.idle.thread(thread);
    }

    #[inline(always)]
    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        self.idle.begin(thread, begin);
    }

    #[inline(always)]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let (route, length) = (self.routes[slice.path.0 as usize], slice.end.since(slice.start));
        if slice.is_whole_call()
            && let Some(durations) = self.durations.get_mut(route.durations as usize)
        {
            durations.add(length);
        }
        if route.is_outermost && thread.tid == self.reading.process.info.pid {
            self.annotated_ns = Some(self.annotated_ns.unwrap_or(0).wrapping_add(length));
        }
        self.idle.end(thread, slice.end);
    }

    fn task(&mut self, task: &Task) {
        let index = self.routes[task.path.0 as usize].durations as usize;
        if let (Ending::Finished, Some(durations)) = (task.ending, self.durations.get_mut(index)) {
            durations.add(task.end.since(task.start));
        }
    }

    fn lengthened(&mut self, call: &Lengthened) {
        let index = self.routes[call.path.0 as usize].durations as usize;
        if let Some(durations) = self.durations.get_mut(index) {
            call.earlier_ns.into_iter().for_each(|earlier| durations.withdraw(earlier));
            call.length_ns.into_iter().for_each(|length| durations.add(length));
        }
    }

    fn wants_work_first(&self) -> bool {
        !self.reading.process.work_totals.is_empty()
    }

    fn work(&mut self, work: &Work) {
        let (reading, queue) = (self.reading, work.queue);
        let device = *self.device_of_queue.entry(queue).or_insert_with(|| reading.device_of(queue));
        let tid = work.launch.map_or(reading.process.info.pid, |launch| launch.tid);
        self.busy.entry(device).or_default().add(work.start.0, work.end.0, tid);
        self.each(|section, reading| section.work(reading, work));
    }

    fn work_ended(&mut self) {
        for (device, busy) in std::mem::take(&mut self.busy) {
            busy.usage().into_iter().for_each(|usage| self.idle.watch(device, usage));
        }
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
