//! What only the order of events can tell: the repeating step, who waited for whom, and why a
//! device was idle.
//!
//! The report's one pass over a journal fills a [`Sketch`] and some [`StepLogs`]. The rest works on
//! those, so neither its time nor its memory grows with the run.

mod clock;
mod device;
mod launch_queue;
pub mod passes;
mod picture;
mod profile;
mod sketch;
mod steady_times;
mod steps;
mod threads;
mod time_off;
mod waits;

pub use device::{Cause, DeviceTime, Explanation};
pub use profile::{FunctionTime, OperationTime, Profile};
pub use sketch::{Sketch, Span};
pub use steady_times::SteadyTimes;
pub use steps::{Loop, StepLogs};

use super::busy::Usage;
use super::calls::add;
use super::section::Reading;
use crate::Error;
use crate::document::StepPicture;
use clock::Clock;
use rocinstr_core::format::{Id, Mode};
use rocinstr_core::reader::{Owner, Process};
use std::collections::BTreeMap;
use std::ops::Range;
use threads::Threads;

/// A loop that takes less of its process than this is a detail, unless it has most of the device time.
const LEAST_LOOP_SHARE: f64 = 0.02;

/// One process's sketch, in the order of time.
pub struct Timeline<'a> {
    reading: &'a Reading<'a>,
    sketch: Sketch,
    clock: Clock,
    threads: Threads,
    /// Whether it has every event of the process.
    is_complete: bool,
    /// As [`unbroken_timeline`].
    unbroken: Option<Range<u64>>,
}

/// Where one process's time went.
pub struct Phases {
    /// Its place among the run's journals.
    pub index: usize,
    pub process: String,
    pub length_ns: u64,
    /// The steady state if there is one, and else the whole process.
    pub main: Profile,
    pub steady: Option<Steady>,
}

/// A loop, and what surrounds it.
pub struct Steady {
    pub repeats: Loop,
    /// The warm-up steps and all before them, if the timeline starts with the process.
    pub before: Option<Profile>,
    /// What follows the last step, if the timeline is whole.
    pub after: Option<Profile>,
}

/// The time in which a process's mode kept a timeline; all of it if it never did. `None` if that has
/// a hole, in which no device is idle and no step lasts.
pub fn unbroken_timeline(process: &Process, is_complete: bool) -> Option<Range<u64>> {
    let stretches = process.stretches();
    // A ring may have overwritten its own start.
    let runs = stretches.chunk_by(|a, b| {
        a.mode.keeps_events() == b.mode.keeps_events() && (is_complete || b.mode != Mode::Ring)
    });
    let mut kept = runs.filter(|run| run[0].mode.keeps_events());
    match (kept.next(), kept.next()) {
        (None, _) => Some(process.start.0..process.end.0),
        (Some(run), None) => Some(run[0].from.0..run.last()?.to.0),
        (Some(_), Some(_)) => None,
    }
}

impl<'a> Timeline<'a> {
    pub fn new(reading: &'a Reading, mut sketch: Sketch, is_complete: bool) -> Self {
        sketch.sort();
        let clock = Clock::new(&sketch, !reading.cut.within.is_empty());
        let mut threads = Threads::new(&sketch);
        waits::find(reading, &sketch, &clock, &mut threads);
        launch_queue::find(reading, &sketch, &mut threads);
        let unbroken = unbroken_timeline(reading.process, is_complete);
        Self { reading, sketch, clock, threads, is_complete, unbroken }
    }

    /// The time in the calls that a cut asks for with `within`; calls that overlap count once.
    pub fn time_in_calls(&self) -> u64 {
        self.clock.in_calls_ns()
    }

    /// For each device, what the host did while it was idle.
    pub fn explain(&self, usage: BTreeMap<Id, Usage>) -> BTreeMap<Id, Explanation> {
        let usage = usage.into_iter().filter(|_| self.unbroken.is_some());
        usage.map(|(id, usage)| (id, device::explain(self, id, usage))).collect()
    }

    /// A typical step of a loop. It may take another pass over the journal.
    pub fn picture(&self, repeats: &Loop) -> Result<StepPicture, Error> {
        picture::of(self, repeats)
    }

    pub fn phases(&self, logs: StepLogs) -> Phases {
        let process = self.reading.process;
        let whole = process.start.0..process.end.0;
        let is_told_by_host = !self.is_mostly_in_graphs_launched_elsewhere();
        let found = is_told_by_host.then(|| logs.best(self)).flatten();
        let found = found.and_then(|repeats| self.around(repeats));
        let (main, steady) = match found {
            Some((main, steady)) => (main, Some(steady)),
            None if self.is_complete && is_told_by_host => {
                (Profile::of_window(self, whole.clone(), None), None)
            }
            None => (Profile::of_totals(self.reading), None),
        };
        let length_ns =
            self.clock.between(whole.start, whole.end).saturating_add(self.reading.unrecorded_ns());
        Phases {
            index: process.index,
            process: self.reading.process_name(),
            length_ns,
            main,
            steady,
        }
    }

    /// Whether the cut is of a function that mostly ran as nodes of graphs. Its calls on the host
    /// were then only their warm-up and capture.
    fn is_mostly_in_graphs_launched_elsewhere(&self) -> bool {
        let Reading { process, cut, .. } = self.reading;
        let (is_within, mut sums) = (cut.paths_within(process), [0; 2]);
        for total in process.work_totals.iter().filter(|_| !cut.within.is_empty()) {
            let Owner::Path(path) = total.owner else { continue };
            let mut callers = std::iter::successors(Some(path), |&it| process.path(it).parent);
            let launcher = callers.find(|&it| !process.path(it).in_graph);
            let is_here = launcher.is_some_and(|it| is_within[it.0 as usize]);
            add(&mut sums[usize::from(is_here)], total.total_ns);
        }
        sums[0] > sums[1]
    }

    /// The profiles in and around a loop, unless the process's time went elsewhere.
    fn around(&self, repeats: Loop) -> Option<(Profile, Steady)> {
        let (whole, cut) = (self.unbroken.as_ref()?, self.reading.cut);
        let has_start = self.is_complete && cut.from.is_none() && cut.within.is_empty();
        let main = Profile::of_window(self, repeats.window.clone(), Some(&repeats));
        let mut before = Profile::of_window(self, whole.start..repeats.window.start, None);
        let after = Profile::of_window(self, repeats.window.end..whole.end, None);
        let length = before.length_ns as f64 + main.length_ns as f64 + after.length_ns as f64;
        let has_most_device_time = main.device_ns() > before.device_ns().max(after.device_ns());
        let with_warm_up = self.clock.between(repeats.warm_up_from, repeats.window.end);
        let is_large = with_warm_up as f64 >= LEAST_LOOP_SHARE * length || has_most_device_time;
        let longest_after =
            after.hottest().map_or(0, |(_, it)| it.running_ns).max(after.device_ns());
        // A timer's callback repeats too, beside the one long call that is the program.
        let is_beside_the_work = main.hottest().is_some_and(|(function, it)| {
            it.calls < 2.0
                && it.running_ns > main.length_ns / 2
                && !repeats.callers.contains(&function)
                && main.off_cpu_share(function).is_none()
        });
        if !is_large
            || longest_after > with_warm_up
            || is_beside_the_work && !repeats.is_overlapping
        {
            return None;
        }
        before.length_ns = before.length_ns.saturating_add(self.reading.unrecorded_ns());
        let (before, after) = (has_start.then_some(before), self.is_complete.then_some(after));
        Some((main, Steady { repeats, before, after }))
    }
}

impl Phases {
    /// How much of the run's work this process did. The findings are about the one that did most.
    pub fn weight(&self) -> u64 {
        let host =
            self.main.functions.values().map(|it| it.running_ns.saturating_add(it.awaiting_ns));
        host.fold(self.main.device_ns(), u64::saturating_add)
    }
}
