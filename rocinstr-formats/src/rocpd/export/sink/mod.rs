//! One process's events as rows.

mod device;
mod samples;

use super::catalog::Catalog;
use crate::rocpd::conventions::{self, CallPath, Clock, Flags, PROVENANCE, Provenance, Role};
use crate::rocpd::*;
use crate::timeline::arguments::{self, Arguments};
use crate::timeline::{Arrows, CountedLaunches, Latch, names};
use rocinstr_core::format::{Definition, Id};
use rocinstr_core::reader::output::Output;
use rocinstr_core::reader::{self, Begin, Coverage, Cut, Detail, Ending, Exit, Memory, Nanos};
use rocinstr_core::reader::{Held, Lengthened, PathId, Run, SiteId, Slice, Task, Work};
use rocinstr_core::{SiteKind, Value};
use std::ops::ControlFlow;

type Result<T = ()> = std::result::Result<T, Error>;

const SUMMARIZED: &str = "spans of which summary mode kept only the totals";

#[derive(Default)]
struct Lane {
    thread: ThreadId,
    /// The stack id and the call path of each open region.
    open: Vec<(u64, PathId)>,
}

pub struct RocpdSink<'a> {
    catalog: Catalog<'a>,
    process: &'a reader::Process,
    samples: Option<&'a reader::Samples>,
    cut: &'a Cut,
    lanes: Vec<Lane>,
    last_stack_id: &'a mut u64,
    /// A launch's arrow is the stack id that it shares with its work. A sample has one native
    /// stack, so nodes of a graph that differ in theirs need a sample each.
    arrows: Arrows<(Nanos, Option<Id>)>,
    counted: CountedLaunches,
    /// The categories of kernels, copies and allocations.
    categories: [StringId; 3],
    latch: Latch<'a, Error>,
}

/// Arguments as the text that the database holds.
#[derive(Default)]
struct Texts(Vec<(String, &'static str, String)>);

impl Arguments for Texts {
    fn add(&mut self, name: &str, value: Value) {
        self.0.push((name.to_owned(), conventions::type_name(value), value.to_string()));
    }
}

impl Texts {
    fn arguments(&self) -> Vec<Argument<'_>> {
        self.0.iter().map(|(name, type_name, value)| Argument { name, type_name, value }).collect()
    }
}

fn number(path: PathId) -> u64 {
    u64::from(path.0) + 1
}

impl Flags {
    #[inline]
    fn extdata(&self) -> Option<Json> {
        (self.resumed || self.polled || self.unfinished || self.counted || self.inferred)
            .then(|| serde_json::to_value(self).ok())?
    }
}

impl<'a> RocpdSink<'a> {
    pub fn new(
        db: &'a mut Writer,
        process: &'a reader::Process,
        samples: Option<&'a reader::Samples>,
        cut: &'a Cut,
        last_stack_id: &'a mut u64,
        progress: &'a mut dyn FnMut(u64),
    ) -> Result<Self> {
        let [kernels, copies, allocations] =
            ["KERNEL_DISPATCH", "MEMORY_COPY", "MEMORY_ALLOCATION"]
                .map(|name| db.register_string(name));
        Ok(Self {
            categories: [kernels?, copies?, allocations?],
            catalog: Catalog::new(db, process, cut)?,
            process,
            samples,
            cut,
            lanes: Vec::new(),
            last_stack_id,
            arrows: Arrows::default(),
            counted: CountedLaunches::of(process),
            latch: Latch::new(progress),
        })
    }

    pub fn finish(mut self, run: &Run, coverage: &Coverage) -> Result {
        self.attempt(Self::write_samples);
        self.latch.finish()?;
        let process = self.process;
        let call_path = |path: &reader::CallPath| CallPath {
            parent: path.parent.map_or(0, number),
            site: path.site.0 as usize,
            recursive: path.recursive && path.finished_ns.is_none(),
            folded: path.folded,
            in_graph: path.in_graph,
        };
        let is_fact = |it: &&Definition| {
            matches!(it, Definition::Note { .. } | Definition::Usage(_) | Definition::ClockMatch(_))
        };
        let drift = run.journals[process.index].alignment.drift.unwrap_or(0.0);
        // In a database, a process starts when it was first seen, since its samples are rows too.
        let clock = Clock { start_ns: process.start.0, drift };
        let provenance = Provenance {
            process: clock.move_start(&process.info, process.first_seen.0),
            clock: Some(Clock { start_ns: process.first_seen.0, drift }),
            exited: process.exit == Exit::Normal,
            died: process.exit == Exit::Abrupt
                && process.is_end_known()
                && self.cut.to.is_none_or(|to| to >= process.end),
            signal: process.signal(),
            status: process.status(),
            sites: process.sites.clone(),
            call_paths: process.paths.iter().map(call_path).collect(),
            facts: process.definitions.values().filter(is_fact).cloned().collect(),
            // A database has no totals apart from its rows.
            dropped: coverage
                .losses
                .iter()
                .map(|it| (it.without_totals().to_owned(), it.count))
                .chain(names::summarized_calls(process).map(|calls| (SUMMARIZED.into(), calls)))
                .collect(),
        };
        self.catalog
            .db
            .describe_process(self.catalog.id, &serde_json::json!({ PROVENANCE: provenance }))
    }

    /// After the first failure nothing more is written.
    #[inline]
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Result) {
        if self.latch.is_clear() {
            let written = write(self);
            self.latch.note(written);
        }
    }

    fn next_stack_id(&mut self) -> u64 {
        *self.last_stack_id += 1;
        *self.last_stack_id
    }

    /// A sample of a site, inside the thread's innermost region.
    fn sample(
        &mut self,
        thread: &reader::Thread,
        at: Nanos,
        site: SiteId,
        texts: &Texts,
    ) -> Result<EventId> {
        let lane = &self.lanes[thread.lane];
        let (parent_stack_id, correlation_id) =
            lane.open.last().map_or((0, 0), |&(id, path)| (id, number(path)));
        let track = self.catalog.track(lane.thread, Role::Site(site.0 as usize))?;
        let (category, stack_id) = (Some(self.catalog.site(site)?.1), self.next_stack_id());
        let event = Event {
            category,
            stack_id,
            parent_stack_id,
            correlation_id,
            arguments: &texts.arguments(),
            ..Default::default()
        };
        self.catalog.db.insert_sample(&Sample { track, time: at.0, event })
    }

    #[inline]
    fn write_slice(&mut self, thread: &reader::Thread, slice: &Slice) -> Result {
        let lane = &mut self.lanes[thread.lane];
        let stack_id = lane.open.pop().map_or(0, |(id, _)| id);
        let (name, category) = self.catalog.site(slice.site)?;
        // A call that began before the cut has no earlier region to be counted by.
        let resumed = slice.resumed && Some(slice.start) != self.cut.from;
        let polled = slice.ending == Ending::Paused
            && !resumed
            && self.process.site(slice.site).kind == SiteKind::Kernel;
        let extdata = Flags {
            resumed,
            polled,
            unfinished: slice.ending == Ending::Unfinished,
            ..Flags::default()
        }
        .extdata();
        let event = Event {
            category: Some(category),
            stack_id,
            parent_stack_id: lane.open.last().map_or(0, |&(id, _)| id),
            correlation_id: number(slice.path),
            extdata: extdata.as_ref(),
            ..Default::default()
        };
        let region = Region {
            thread: lane.thread,
            name,
            start: slice.start.0,
            end: slice.end.0.max(slice.start.0),
            event,
        };
        if !slice.has_details() {
            return self.catalog.db.insert_region(&region).map(drop);
        }
        let (mut texts, mut measures) = (Texts::default(), Vec::new());
        slice.details(|detail| match detail {
            Detail::Field(index, value) => {
                texts.add(arguments::field_name(self.process, slice.site, index), value)
            }
            Detail::Measure(site, value) => measures.push((site, value)),
        });
        let event = self.catalog.db.insert_region(&Region {
            event: Event { arguments: &texts.arguments(), ..event },
            ..region
        })?;
        measures.into_iter().try_for_each(|(site, value)| self.value(event, site, value))
    }

    fn value(&mut self, event: EventId, site: SiteId, value: f64) -> Result {
        let counter = self.catalog.site_counter(site)?;
        self.catalog.db.insert_counter_value(event, counter, value)
    }
}

impl Output for RocpdSink<'_> {
    fn thread(&mut self, thread: &reader::Thread) {
        self.lanes.resize_with(self.lanes.len().max(thread.lane + 1), Lane::default);
        self.attempt(|it| {
            it.lanes[thread.lane].thread = it.catalog.thread(thread.tid, Some(&thread.name))?;
            Ok(())
        });
    }

    #[inline]
    fn begin(&mut self, thread: &reader::Thread, begin: &Begin) {
        let stack_id = self.next_stack_id();
        if let Some(lane) = self.lanes.get_mut(thread.lane) {
            lane.open.push((stack_id, begin.path));
        }
    }

    #[inline]
    fn end(&mut self, thread: &reader::Thread, slice: &Slice) {
        if thread.lane < self.lanes.len() {
            self.attempt(|it| it.write_slice(thread, slice));
        }
    }

    fn counter(&mut self, thread: &reader::Thread, at: Nanos, site: SiteId, value: f64) {
        if thread.lane < self.lanes.len() {
            self.attempt(|it| {
                it.sample(thread, at, site, &Texts::default())
                    .and_then(|event| it.value(event, site, value))
            });
        }
    }

    fn mark(&mut self, thread: &reader::Thread, at: Nanos, site: SiteId, fields: &[Value]) {
        let mut texts = Texts::default();
        arguments::of_mark(self.process, site, fields, &mut texts);
        if thread.lane < self.lanes.len() {
            self.attempt(|it| it.sample(thread, at, site, &texts).map(drop));
        }
    }

    /// A region must lie on one thread, so a future's polls are regions and its end is a sample.
    fn task(&mut self, task: &Task) {
        let mut texts = Texts::default();
        texts.add("start_ns", Value::Uint(task.start.0));
        arguments::of_task(task, &mut texts);
        self.attempt(|it| {
            let thread = it.thread_of(None)?;
            let track = it.catalog.track(thread, Role::Future(task.site.0 as usize))?;
            let (category, stack_id) = (Some(it.catalog.site(task.site)?.1), it.next_stack_id());
            let event = Event {
                category,
                stack_id,
                correlation_id: number(task.path),
                arguments: &texts.arguments(),
                ..Default::default()
            };
            it.catalog.db.insert_sample(&Sample { track, time: task.end.0, event }).map(drop)
        });
    }

    /// Each of the call's slices comes by itself.
    fn lengthened(&mut self, _: &Lengthened) {}

    /// It does not say when the thread was off its core.
    fn pause(&mut self, _: &reader::Thread, _: &reader::Pause) {}

    /// It belongs to no slice.
    fn stated(&mut self, _: rocinstr_core::reader::PathId, _: SiteId, _: f64) {}

    fn work(&mut self, work: &Work) {
        self.attempt(|it| it.write_work(work));
    }

    fn memory(&mut self, memory: &Memory) {
        self.attempt(|it| it.write_memory(memory));
    }

    /// The allocations and frees are rows, from which a query can work this out.
    fn held(&mut self, _: &Held) {}

    fn wants_work_first(&self) -> bool {
        false
    }

    fn work_ended(&mut self) {}

    fn gap(&mut self, thread: &reader::Thread, at: Nanos) {
        let Some(&Lane { thread, .. }) = self.lanes.get(thread.lane) else { return };
        self.attempt(|it| {
            let (track, event) = (it.catalog.track(thread, Role::Gap)?, Event::default());
            it.catalog.db.insert_sample(&Sample { track, time: at.0, event }).map(drop)
        });
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.latch.progress(bytes)
    }
}
