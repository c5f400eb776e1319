//! How the parts of a report are told of a run.
//!
//! To add a table, write a [`Section`] in a file under `sections/` and list it in
//! [`sections::all`](super::sections::all). It then appears in every format.

use super::calls::Calls;
use super::distribution::Distribution;
use crate::document::Document;
use crate::progress::Progress;

use rocinstr_core::reader::{
    Coverage, Cut, Ending, Error, Memory, Nanos, Process, Sink, SiteId, Slice, Task, Thread, Work,
};
use std::ops::ControlFlow;

/// One process, while it is being read.
pub struct Reading<'a> {
    pub process: &'a Process,
    /// The run's call tree, which already includes this process.
    pub calls: &'a Calls,
    pub cut: &'a Cut,
    pub progress: &'a Progress,
    /// Whether the run has other processes.
    pub is_one_of_many: bool,
}

impl Reading<'_> {
    /// The process, as its rank or its program and id.
    pub fn process_name(&self) -> String {
        let info = &self.process.info;
        info.rank
            .map_or_else(|| format!("{} {}", info.program, info.pid), |rank| format!("rank {rank}"))
    }

    /// A device's number, and its process's name where that is needed to tell it from others.
    pub fn device_name(&self, device: rocinstr_core::format::Id) -> String {
        let name =
            self.process.device(device).map_or("GPU ?".into(), |it| format!("GPU {}", it.index));
        if self.is_one_of_many { format!("{name} of {}", self.process_name()) } else { name }
    }
}

/// The whole run, once it has been read.
pub struct Totals {
    pub calls: Calls,
    /// The durations of each function's calls, in the order of [`Calls::functions`].
    pub durations: Vec<Distribution>,
    /// The sum of the processes' lengths.
    pub process_ns: u64,
    /// The time that the main threads spent in no annotation, if the timeline is whole.
    pub unannotated_ns: Option<u64>,
}

/// A part of the report. For each process it is given `begin`, the timeline's events and `end`.
/// The totals in [`Process`] are exact in every mode; the timeline may be partial or empty.
#[allow(unused_variables)]
pub trait Section {
    fn begin(&mut self, reading: &Reading) {}
    /// Whether `slice` is wanted for this site. There are too many slices to give to everyone.
    fn wants_slices(&self, reading: &Reading, site: SiteId) -> bool {
        false
    }
    fn slice(&mut self, reading: &Reading, thread: &Thread, slice: &Slice) {}
    fn work(&mut self, reading: &Reading, work: &Work) {}
    fn memory(&mut self, reading: &Reading, memory: &Memory) {}
    fn counter(&mut self, reading: &Reading, at: Nanos, site: SiteId, value: f64) {}

    fn end(&mut self, reading: &Reading, coverage: &Coverage) -> Result<(), Error> {
        Ok(())
    }
    /// Adds its tables, facts and findings.
    fn write(self: Box<Self>, totals: &Totals, report: &mut Document);
}

/// What a slice's call path means for it: all that the hot path looks up.
#[derive(Clone, Copy)]
struct Route {
    function: u32,
    is_outermost: bool,
    is_wanted: bool,
}

/// The sink that times calls itself, and hands everything rarer to the sections.
pub struct Dispatcher<'a> {
    reading: &'a Reading<'a>,
    sections: &'a mut [Box<dyn Section>],
    durations: &'a mut [Distribution],
    routes: Vec<Route>,
    /// The time that the main thread spent in annotations, if it entered any.
    pub annotated_ns: Option<u64>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        reading: &'a Reading,
        sections: &'a mut [Box<dyn Section>],
        durations: &'a mut Vec<Distribution>,
    ) -> Self {
        let Reading { process, calls, .. } = reading;
        durations.resize(calls.functions.len(), Distribution::default());
        let routes = (process.paths.iter().zip(calls.nodes_of_process()))
            .map(|(path, node)| Route {
                function: node.map_or(u32::MAX, |node| node.function as u32),
                is_outermost: node.is_some_and(|node| calls.is_outermost_annotation(node)),
                is_wanted: sections.iter().any(|section| section.wants_slices(reading, path.site)),
            })
            .collect();
        Self { reading, sections, durations, routes, annotated_ns: None }
    }

    #[inline(never)]
    fn each(&mut self, tell: impl Fn(&mut dyn Section, &Reading)) {
        self.sections.iter_mut().for_each(|section| tell(&mut **section, self.reading));
    }
}

impl Sink for Dispatcher<'_> {
    #[inline(always)]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let (route, length) = (self.routes[slice.path.0 as usize], slice.end.since(slice.start));
        if slice.is_whole_call()
            && let Some(durations) = self.durations.get_mut(route.function as usize)
        {
            durations.add(length);
        }
        if route.is_outermost && thread.tid == self.reading.process.info.pid {
            self.annotated_ns = Some(self.annotated_ns.unwrap_or(0).wrapping_add(length));
        }
        if route.is_wanted {
            let slice = *slice;
            self.each(|section, reading| {
                if section.wants_slices(reading, slice.site) {
                    section.slice(reading, thread, &slice);
                }
            });
        }
    }

    fn task(&mut self, task: &Task) {
        let function = self.routes[task.path.0 as usize].function as usize;
        if let (Ending::Finished, Some(durations)) = (task.ending, self.durations.get_mut(function))
        {
            durations.add(task.end.since(task.start));
        }
    }

    fn work(&mut self, work: &Work) {
        self.each(|section, reading| section.work(reading, work));
    }

    fn memory(&mut self, memory: &Memory) {
        self.each(|section, reading| section.memory(reading, memory));
    }

    fn counter(&mut self, _: &Thread, at: Nanos, site: SiteId, value: f64) {
        self.each(|section, reading| section.counter(reading, at, site, value));
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.reading.progress.advance(bytes)
    }
}
