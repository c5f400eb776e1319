//! How the parts of a report are told of a run.
//!
//! To add a table, write a [`Section`] in a file under `sections/` and list it in
//! [`sections::all`](super::sections::all). It then appears in every format.

use super::calls::Calls;
use super::distribution::Distribution;
use super::slowest::Slowest;
use super::timeline::{Explanation, Phases, SteadyTimes};
use crate::document::Document;
use crate::progress::Progress;
use crate::results::{Results, Spread, Step, StepFunction, StepKernel};
use rocinstr_core::SiteKind;
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Coverage, Cut, Held, Memory, Nanos, PathId, Process, SiteId, Work};
use std::collections::BTreeMap;

/// One process, while it is being read.
pub struct Reading<'a> {
    pub process: &'a Process,
    /// The run's call tree, which already includes this process.
    pub calls: &'a Calls,
    pub cut: &'a Cut,
    pub progress: &'a dyn Progress,
    /// Whether the run has other processes.
    pub is_one_of_many: bool,
}

/// A process, as its rank or its program and id.
pub fn process_name(Process { info, .. }: &Process) -> String {
    info.rank
        .map_or_else(|| format!("{} {}", info.program, info.pid), |rank| format!("rank {rank}"))
}

impl Reading<'_> {
    pub fn process_name(&self) -> String {
        process_name(self.process)
    }

    /// Whether this is a plug-in's journal, whose process has been read already.
    pub fn is_repeat(&self) -> bool {
        self.process.is_further_copy() && self.process.index > 0
    }

    /// If another profiler recorded the process, the time from its first row to its last.
    pub fn traced_ns(&self) -> Option<u64> {
        self.usage(rocinstr_formats::TRACED_TIME).map(|ns| ns as u64)
    }

    /// An amount that the whole process used, such as `cpu_time`. A cut by time has none.
    pub fn usage(&self, name: &str) -> Option<f64> {
        let usage = self.process.usage().find(|it| it.name == name)?;
        Some(usage.value).filter(|_| self.cut.from.or(self.cut.to).is_none())
    }

    /// How long the process had run before its first event made the journal, if that matters.
    pub fn unrecorded_ns(&self) -> u64 {
        let recorded = self.process.end.since(self.process.start);
        let lifetime = self.usage("wall_time").filter(|_| self.cut.is_whole() && !self.is_repeat());
        let earlier = (lifetime.unwrap_or(0.0) as u64).saturating_sub(recorded);
        if earlier > (recorded / 50).max(1_000_000) { earlier } else { 0 }
    }

    /// Whether a path's calls go on after their first slice has ended, as spans of `tracing` may.
    pub fn is_lengthened(&self, path: PathId) -> bool {
        let path = self.process.path(path);
        path.waiting_ns > 0 && self.process.site(path.site).kind == SiteKind::Span
    }

    /// Whether a path's calls are waits for a device or another process.
    pub fn is_wait(&self, path: PathId) -> bool {
        self.process.site(self.process.path(path).site).kind == SiteKind::Wait
    }

    /// The device that a queue feeds.
    pub fn device_of(&self, queue: Id) -> Id {
        self.process.queue(queue).map_or_else(Id::default, |queue| queue.device)
    }

    /// A device's number, and its process's name where that is needed to tell it from others.
    pub fn device_name(&self, device: Id) -> String {
        let name = self.process.device_name(device);
        if self.is_one_of_many { format!("{name} of {}", self.process_name()) } else { name }
    }
}

/// The whole run, once it has been read.
#[derive(Default)]
pub struct Totals {
    pub calls: Calls,
    /// The durations of each function's calls, in the order of [`Calls::functions`].
    pub spreads: Vec<Option<Spread>>,
    /// Likewise, of the calls that were inside no other of that function, if any was.
    pub outer_durations: Vec<Option<Distribution>>,
    /// The sum of the processes' lengths.
    pub process_ns: u64,
    /// The time that the main threads spent in no annotation, if the timeline is whole.
    pub unannotated_ns: Option<u64>,
    /// For a cut to some calls, the time in them, in the process that spent most there.
    pub within_ns: Option<u64>,
    /// As [`Results::wall_ns`], by the time that the sections write.
    pub wall_ns: u64,
    pub is_of_several_processes: bool,
    /// The process that did most of the work, which the findings are about.
    pub lead: Option<Phases>,
    /// The steady state of each process that has one, the lead's first.
    pub steps: Vec<Step>,
    /// What the lead does in one steady step.
    pub per_step: (Vec<StepFunction>, Vec<StepKernel>),
    pub steady_times: SteadyTimes,
    pub slowest: Slowest,
}

/// A part of the report. For each process it is given `begin`, the timeline's events, `idle` and
/// `end`. The totals in [`Process`] are exact in every mode; the timeline may be partial or empty.
#[allow(unused_variables)]
pub trait Section {
    /// Comes before `begin`, while the totals are still those of the whole process.
    fn before_cut(&mut self, process: &Process, cut: &Cut) {}
    fn begin(&mut self, reading: &Reading) {}
    fn work(&mut self, reading: &Reading, work: &Work) {}
    /// Work comes in batches, so that it costs nothing in the sections that ignore it.
    fn batch_of_work(&mut self, reading: &Reading, batch: &[Work]) {
        batch.iter().for_each(|work| self.work(reading, work));
    }
    fn memory(&mut self, reading: &Reading, memory: &Memory) {}
    fn held(&mut self, reading: &Reading, held: &Held) {}
    fn counter(&mut self, reading: &Reading, at: Nanos, site: SiteId, value: f64) {}
    /// The busy and idle time of each device that has work in the timeline.
    fn idle(&mut self, reading: &Reading, devices: &BTreeMap<Id, Explanation>) {}
    fn end(&mut self, reading: &Reading, coverage: &Coverage) {}
    /// Adds its typed figures, if it has any. Comes before `write`.
    fn results(&self, totals: &Totals, results: &mut Results) {}
    /// Adds its tables, facts and findings.
    fn write(self: Box<Self>, totals: &Totals, report: &mut Document);
}
