//! Plays one process's events, in order of time, into a journal.

use super::definitions::{Definitions, is_driver_event, kind_of_region};
use super::lifetime::Lifetime;
use super::source::{Entities, Event, Line, Link, Process, What, follow};
use crate::rocpd::conventions::{CallPath, Role, parse_value};
use crate::rocpd::{Error, TRACED_TIME};
use rocinstr_core::format::Lost;
use rocinstr_core::format::{
    CountedRecord, Definition, Id, Memory, Mode, ProcessInfo, ReadingRecord, Ticks, Usage, Work,
};
use rocinstr_core::writer::{Frame, Journal, Lane, Launch, Options, Origin, Task, Thread};
use rocinstr_core::{Site, SiteKind, Value};
use rustc_hash::FxHashMap;
use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

/// The database has no wall clock, so each host's first process is taken to start at this time.
const SOME_UNIX_NS: u64 = 1 << 60;
/// No call path is deeper than this, unless the file is damaged.
const MOST_CAPTURED: usize = 256;

/// A region whose end is still to come.
struct Open {
    /// Of those that end together, the latest to begin comes first.
    order: (u64, Reverse<u64>),
    /// Its place among the lanes.
    thread: usize,
    frame: Frame,
    /// The context that it was entered in, if its caller is on another thread.
    context: Option<Frame>,
    ending: Ending,
}

/// The next to end is the greatest.
impl Ord for Open {
    fn cmp(&self, other: &Self) -> Ordering {
        other.order.cmp(&self.order)
    }
}

impl PartialOrd for Open {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Open {
    fn eq(&self, other: &Self) -> bool {
        self.order == other.order
    }
}

impl Eq for Open {}

/// A thread's lane, and for each open region the call path that its callees hang from.
type LaneAndPaths = (&'static mut Lane, Vec<(Frame, u64)>);

enum Ending {
    Call,
    /// A poll, or another part of a call.
    Pause,
    Never,
}

pub struct Recording<'a> {
    journal: &'static Journal,
    descriptor: RawFd,
    entities: &'a Entities,
    process: &'a Process,
    definitions: Definitions<'a>,
    lanes: Vec<Option<LaneAndPaths>>,
    /// Each thread's place among those.
    places: FxHashMap<Link, usize>,
    /// The latest event's thread, and its place.
    thread: (Link, usize),
    open: BinaryHeap<Open>,
    events: u64,
    /// By number, each call path that has been entered, as a context and as a launch from it.
    entered: Vec<Option<Box<(Origin, Launch)>>>,
    /// Futures in flight, by call path and start.
    tasks: FxHashMap<(u64, u64), Vec<Task>>,
    /// The device and size of each live block, which AMD's files do not repeat when it is freed.
    blocks: FxHashMap<u64, (Option<Id>, u64)>,
    /// How often each kernel has been counted in each configuration.
    counted: FxHashMap<(Id, [u32; 3], [u32; 3]), u64>,
    lifetime: Lifetime,
    /// The time of the latest event.
    now: u64,
}

impl<'a> Recording<'a> {
    /// Adds its journal's file to `journals`.
    pub fn start(
        journals: &mut Vec<File>,
        entities: &'a Entities,
        process: &'a Process,
        lifetime: Lifetime,
    ) -> Result<Self, Error> {
        let failed = Error::temporary;
        let start = lifetime.start;
        let file = tempfile::tempfile().map_err(failed)?;
        journals.push(file.try_clone().map_err(failed)?);
        let descriptor = file.as_raw_fd();
        let provenance = process.provenance.as_ref();
        // The database's times are already free of the drift that the reader will take out.
        let tick_ns = Some(1.0 + provenance.and_then(|it| it.clock).map_or(0.0, |it| it.drift));
        let options = Options { tick_ns, ..Options::default() };
        let journal = Journal::create(file, describe(process, start), options).map_err(failed)?;
        provenance.iter().flat_map(|it| &it.facts).for_each(|fact| _ = journal.define(fact));
        provenance
            .iter()
            .flat_map(|it| &it.dropped)
            .for_each(|(reason, count)| journal.lose(reason, *count));
        if let Some(ns) = lifetime.traced_ns.filter(|_| provenance.is_none()) {
            let traced = Usage { name: TRACED_TIME.into(), unit: "ns".into(), value: ns as f64 };
            journal.define(&Definition::Usage(traced));
        }
        Ok(Self {
            journal,
            descriptor,
            entities,
            process,
            definitions: Definitions::new(journal, entities, provenance),
            lanes: vec![None],
            places: FxHashMap::from_iter([(None, 0)]),
            thread: (None, 0),
            open: BinaryHeap::new(),
            events: 0,
            entered: vec![None; 1 + provenance.map_or(0, |it| it.call_paths.len())],
            tasks: FxHashMap::default(),
            blocks: FxHashMap::default(),
            counted: FxHashMap::default(),
            lifetime,
            now: start,
        })
    }

    pub fn finish(mut self) {
        self.close_until(u64::MAX);
        let (ours, end) = (self.process.provenance.as_ref(), Ticks(self.lifetime.end));
        if ours.is_none_or(|it| it.exited) {
            self.journal.mark_exit(end);
        } else {
            self.journal.mark_alive(end);
        }
        if let Some(ours) = ours.filter(|it| it.died) {
            self.journal.mark_death(ours.signal);
        }
        if let Some(status) = ours.and_then(|it| it.status) {
            self.journal.mark_status(status);
        }
        // SAFETY: a journal never closes its file, and this one is not used again. A database of
        // a thousand ranks would otherwise need two descriptors each.
        drop(unsafe { OwnedFd::from_raw_fd(self.descriptor) });
    }

    pub fn add(&mut self, event: &mut Event) {
        let is_launch_possible = self.lifetime.admits(event.at, event.at);
        if event.end < event.start && event.end > 0 {
            return self.journal.lose(Lost::SenselessRow, 1);
        }
        // Where times count from 0, only its launch shows that work has no start.
        let is_unset = event.start == 0 && event.at > 0 || event.end < event.start;
        if is_unset || !self.lifetime.admits(event.start, event.end) {
            return self.journal.lose(Lost::ImpossibleTime, 1);
        }
        if !is_launch_possible {
            (event.at, event.is_launch_known) = (self.now, false);
        }
        let event = &*event;
        self.close_until(event.at);
        self.events += 1;
        self.now = event.at;
        if self.thread.0 != event.thread {
            let new = || {
                self.lanes.push(None);
                self.lanes.len() - 1
            };
            self.thread = (event.thread, *self.places.entry(event.thread).or_insert_with(new));
        }
        let is_foreign = self.process.provenance.is_none();
        let added = match event.what {
            What::Region { name }
                if is_foreign && is_driver_event(self.entities.string(event.category)) =>
            {
                self.driver_event(event, name)
            }
            What::Region { name } => self.region(event, name),
            What::Sample { track } => self.sample(event, track),
            What::Memory { agent, freed, address, bytes } => {
                self.memory(event, agent, freed, address, bytes)
            }
            What::Dispatch { kernel, line, grid, workgroup, shared, scratch } => {
                let groups =
                    |axis: usize| grid[axis].div_ceil(workgroup[axis].max(1).into()) as u32;
                let (operation, grid) = (self.definitions.kernel(kernel), [0, 1, 2].map(groups));
                let work = Work {
                    operation,
                    grid,
                    block: workgroup,
                    shared_bytes: shared,
                    scratch_bytes: scratch,
                    ..Work::default()
                };
                self.work(event, line, work)
            }
            What::Copy { name, source, line, bytes } => {
                let agent =
                    if self.definitions.device(line.agent).is_some() { line.agent } else { source };
                let work =
                    Work { operation: self.definitions.copy(name), bytes, ..Work::default() };
                self.work(event, Line { agent, ..line }, work)
            }
            What::Malformed => None,
        };
        if added.is_none() {
            self.journal.lose(Lost::SenselessRow, 1);
        }
    }

    fn close_until(&mut self, now: u64) {
        while self.open.peek().is_some_and(|first| first.order.0 <= now)
            && let Some(Open { order: (end, _), thread, frame, context, ending }) = self.open.pop()
        {
            let Some((lane, paths)) = &mut self.lanes[thread] else { continue };
            match ending {
                Ending::Call => lane.leave(frame, Ticks(end)),
                Ending::Pause => lane.leave_again(frame, Ticks(end)),
                // Its thread was still there at the end.
                Ending::Never if end >= self.lifetime.end => continue,
                Ending::Never => {
                    self.lanes[thread]
                        .take()
                        .into_iter()
                        .for_each(|(lane, _)| self.journal.release(lane, Ticks(end)));
                    continue;
                }
            }
            context.into_iter().for_each(|context| lane.leave_again(context, Ticks(end)));
            if let Some(place) = paths.iter().rposition(|&(open, _)| open == frame) {
                paths.remove(place);
            }
        }
    }

    fn call_path(&self, number: u64) -> Option<CallPath> {
        self.process.provenance.as_ref()?.call_paths.get(number.checked_sub(1)? as usize).copied()
    }

    #[inline]
    fn entered(&self, path: u64) -> Option<&(Origin, Launch)> {
        self.entered.get(path as usize)?.as_deref()
    }

    /// A call path or its nearest caller, since a cut or a filter may have left some out.
    fn nearest_entered(&self, path: u64) -> Option<u64> {
        // A caller's number is below its callee's, unless the file is damaged.
        let parent =
            |&path: &u64| Some(self.call_path(path)?.parent).filter(|&parent| parent < path);
        let mut nearest = path;
        while self.entered(nearest).is_none() {
            nearest = parent(&nearest)?;
        }
        Some(nearest)
    }

    /// Whether the latest event's thread is in this call path, or in its twin for recursive calls.
    fn is_innermost(&self, path: u64) -> bool {
        let step = |path| self.call_path(path).map(|it| (it.parent, it.site));
        let top = self.lanes[self.thread.1].as_ref().and_then(|(_, paths)| paths.last());
        top.is_some_and(|&(_, top)| top == path || step(top) == step(path))
    }

    /// The event's lane, put under the call path `caller` if it is elsewhere and that is known.
    fn under(&mut self, event: &Event, caller: u64) -> Option<(&mut Lane, Option<Frame>)> {
        let caller = self.nearest_entered(caller);
        if self.lanes[self.thread.1].is_none() {
            let (tid, name) = follow(&self.entities.threads, event.thread)
                .map_or((self.process.pid, ""), |(tid, name)| (*tid, name));
            let lane = self.journal.lane(Thread::new(tid, name), Ticks(event.at))?;
            self.lanes[self.thread.1] = Some((lane, Vec::new()));
        }
        let elsewhere = caller.filter(|&caller| !self.is_innermost(caller));
        let origin = elsewhere.and_then(|caller| self.entered[caller as usize].as_deref());
        let (lane, _) = self.lanes[self.thread.1].as_mut()?;
        let context = origin.and_then(|(origin, _)| lane.enter_origin(*origin, Ticks(event.at)));
        Some((lane, context))
    }

    /// Does something at the event's time, under its call path.
    fn at<T>(&mut self, event: &Event, act: impl FnOnce(&mut Lane, Ticks) -> T) -> Option<T> {
        let (lane, context) = self.under(event, event.correlation)?;
        let result = act(lane, Ticks(event.at));
        context.into_iter().for_each(|context| lane.leave_again(context, Ticks(event.at)));
        Some(result)
    }

    fn guess(
        &mut self,
        event: &Event,
        name: &str,
        kind: impl Fn(&str, &str) -> SiteKind,
    ) -> &'static Site {
        let (name, category) =
            (event.flags.message.as_deref().unwrap_or(name), self.entities.string(event.category));
        let fields = event.arguments.iter().map(|&(name, ..)| name);
        self.definitions.guessed(kind(name, category), name, category, "", fields)
    }

    fn region(&mut self, event: &Event, name: Link) -> Option<()> {
        let (path, now) = (self.call_path(event.correlation), Ticks(event.at));
        let declared = path.and_then(|path| self.definitions.declared(path.site));
        let site = declared
            .unwrap_or_else(|| self.guess(event, self.entities.string(name), kind_of_region));
        let metrics = self.values(event, SiteKind::Metric);
        let is_new =
            path.is_some_and(|path| !path.folded) && self.entered(event.correlation).is_none();
        // The deeper calls of a site that calls itself all have one path.
        let repeats = |path: &CallPath| {
            self.call_path(path.parent).is_some_and(|caller| caller.site == path.site)
                && self.is_innermost(event.correlation)
        };
        let caller = path.filter(|path| !repeats(path)).map_or(0, |path| path.parent);
        let (lane, context) = self.under(event, caller)?;
        let mut task = Task::new();
        let (frame, ending) = match site.info().kind == SiteKind::Async || event.flags.polled {
            _ if event.flags.resumed => (lane.enter_again(site, now)?, Ending::Pause),
            true => (lane.resume(&mut task, site, now)?, Ending::Pause),
            false => (lane.enter(site, now)?, Ending::Call),
        };
        for (name, type_name, value) in &event.arguments {
            if let Some(index) = site.info().fields.iter().position(|field| field == name) {
                lane.fields(index, &[parse_value(type_name, value)]);
            }
        }
        metrics.into_iter().for_each(|(metric, value)| lane.measure(None, metric, value));
        let entered = is_new.then(|| Box::new((lane.origin(), lane.launch(now))));
        if let Some(path) = path {
            if is_new {
                self.entered[event.correlation as usize] = entered;
            }
            let scope = if path.recursive { path.parent } else { event.correlation };
            self.lanes[self.thread.1].as_mut()?.1.push((frame, scope));
        }
        if task.is_running() {
            self.tasks.entry((event.correlation, event.at)).or_default().push(task);
        }
        let ending = if event.flags.unfinished { Ending::Never } else { ending };
        let order = (event.end, Reverse(self.events));
        self.open.push(Open { order, thread: self.thread.1, frame, context, ending });
        Some(())
    }

    /// A mark; and if it took time, a metric of the function that was open meanwhile.
    fn driver_event(&mut self, event: &Event, name: Link) -> Option<()> {
        let (name, category) = (self.entities.string(name), self.entities.string(event.category));
        let value = event.readings.first().map(|&(_, value)| value as u64);
        let kind = category.to_ascii_uppercase();
        if kind.contains("DROPPED") {
            self.journal.lose(Lost::DriverDropped, value.unwrap_or(1));
            return Some(());
        }
        let length = event.end - event.start;
        let detail = match value {
            Some(address) if kind.contains("FAULT") => Some(("address", Value::Address(address))),
            Some(bytes) if !kind.contains("QUEUE") => Some(("bytes", Value::Uint(bytes))),
            _ => None,
        };
        let fields = (length > 0).then_some(("duration_ns", Value::Uint(length))).into_iter();
        let (names, values): (Vec<_>, Vec<_>) = fields.chain(detail).unzip();
        let mark = self.definitions.guessed(SiteKind::Mark, name, category, "", names.into_iter());
        let time = self.definitions.guessed(SiteKind::Metric, name, category, "ns", [].into_iter());
        self.at(event, |lane, now| {
            lane.mark(mark, &values, now);
            if length > 0 {
                lane.measure(None, time, length as f64);
            }
        })
    }

    #[inline]
    fn values(&mut self, event: &Event, kind: SiteKind) -> Vec<(&'static Site, f64)> {
        if event.readings.is_empty() {
            return Vec::new();
        }
        let value = |&(counter, value)| Some((self.definitions.value(kind, counter)?, value));
        event.readings.iter().filter_map(value).collect()
    }

    fn sample(&mut self, event: &Event, track: Link) -> Option<()> {
        let &(name, role) = follow(&self.entities.tracks, track)?;
        let declared = match role {
            Some(Role::Launch | Role::Gap | Role::Stack) => return Some(()),
            Some(Role::Future(_)) => return self.end_of_future(event),
            Some(Role::Site(site)) => self.definitions.declared(site),
            None => None,
        };
        if !event.readings.is_empty() {
            let values = self.values(event, SiteKind::Counter);
            return self.at(event, |lane, now| {
                values.into_iter().for_each(|(site, value)| lane.counter(site, value, now))
            });
        }
        let site = declared.unwrap_or_else(|| {
            self.guess(event, self.entities.string(name), |_, _| SiteKind::Mark)
        });
        let fields: Vec<Value> =
            event.arguments.iter().map(|(_, kind, value)| parse_value(kind, value)).collect();
        self.at(event, |lane, now| lane.mark(site, &fields, now))
    }

    fn end_of_future(&mut self, event: &Event) -> Option<()> {
        let argument = |wanted| Some(event.arguments.iter().find(|it| it.0 == wanted)?.2);
        let key = (event.correlation, argument("start_ns")?.parse().ok()?);
        // Its first poll may lie outside a cut.
        let Some(mut same) = self.tasks.remove(&key) else { return Some(()) };
        let task = same.pop()?;
        self.tasks.extend((!same.is_empty()).then_some((key, same)));
        if argument("unfinished").is_none() {
            let mut task = task
                .with_busy(argument("busy_ns").and_then(|ns| ns.parse().ok()).unwrap_or(u64::MAX));
            self.under(event, 0)?.0.finish(
                &mut task,
                argument("cancelled").is_some(),
                Ticks(event.at),
            );
        }
        Some(())
    }

    /// By the event's call path where the file has those, and else by what is open at its time.
    fn launch(&mut self, event: &Event) -> Option<Launch> {
        let here = self.under(event, 0)?.0.launch(Ticks(event.at));
        let is_folded = self.call_path(event.correlation).is_some_and(|path| path.folded);
        if self.process.provenance.is_none() || is_folded {
            return Some(here);
        }
        let (mut launcher, mut captured) = (event.correlation, Vec::new());
        while let Some(path) =
            self.call_path(launcher).filter(|it| it.in_graph && it.parent < launcher)
            && captured.len() < MOST_CAPTURED
        {
            captured.extend(self.definitions.declared(path.site));
            launcher = path.parent;
        }
        let path = self.nearest_entered(launcher);
        let mut launch =
            path.and_then(|path| self.entered(path)).map_or_else(Launch::default, |it| it.1);
        (launch.tid, launch.at) = (here.tid, here.at);
        let site = self.call_path(launcher).and_then(|it| self.definitions.declared(it.site));
        if let Some(site) = site.filter(|site| site.info().kind.is_stand_in()) {
            let caller =
                path.and_then(|path| self.entered(path)).map_or_else(Origin::default, |it| it.0);
            self.under(event, 0)?.0.reassign(&mut launch, caller, site);
        }
        for site in captured.into_iter().rev() {
            launch = self.under(event, 0)?.0.join_site(launch, site);
        }
        Some(launch)
    }

    fn memory(
        &mut self,
        event: &Event,
        agent: Link,
        freed: bool,
        address: u64,
        bytes: u64,
    ) -> Option<()> {
        let stated = (self.definitions.device(agent), bytes);
        let known = if freed {
            self.blocks.remove(&address)
        } else {
            self.blocks.insert(address, stated).and(None)
        };
        let ((device, bytes), at) = (known.unwrap_or(stated), Ticks(event.at));
        let memory =
            Memory { freed, at, launch: Some(self.launch(event)?), device, address, bytes };
        self.under(event, 0).map(|(lane, _)| lane.memory(&memory, at))
    }

    fn work(&mut self, event: &Event, line: Line, work: Work<Ticks, Launch>) -> Option<()> {
        let work = Work {
            queue: self.definitions.queue(line),
            start: Ticks(event.start),
            end: Ticks(event.end),
            launch: if event.is_launch_known { Some(self.launch(event)?) } else { None },
            correlation: self.events,
            counted: event.flags.counted,
            ..work
        };
        self.under(event, 0)?.0.device_work(&work, Ticks(event.at));
        if event.readings.is_empty() {
            return Some(());
        }
        let next = self.counted.entry((work.operation, work.grid, work.block)).or_default();
        let number = std::mem::replace(next, *next + 1);
        let mut units = BTreeMap::<_, Vec<_>>::new();
        for &(counter, value) in &event.readings {
            units.entry(counter).or_default().push(value);
        }
        let reading = |(counter, values)| {
            let value = self.definitions.reduce(counter).apply(values);
            Some(ReadingRecord {
                counter: self.definitions.hardware_counter(counter)?,
                values: vec![value],
                launches: vec![number],
            })
        };
        let work = work.with(work.start, work.end, work.launch.map(|launch| launch.record()));
        let counted = CountedRecord {
            work,
            number,
            pass: 0,
            passes: 1,
            readings: units.into_iter().filter_map(reading).collect(),
        };
        self.journal.define(&Definition::Counted(Box::new(counted))).map(drop)
    }
}

fn describe(process: &Process, start: u64) -> ProcessInfo {
    let info = match &process.provenance {
        Some(ours) => {
            // A cut starts later than the process did.
            let info = ours.clock.unwrap_or_default().move_start(&ours.process, start);
            let boot_id = ours.clock.map_or_else(String::new, |_| info.boot_id.clone());
            ProcessInfo { boot_id, ..info }
        }
        None => {
            // Its arguments may hold a secret, which an export should not spread.
            let command =
                Vec::from_iter(process.command.split_whitespace().next().map(String::from));
            ProcessInfo {
                program: command
                    .first()
                    .and_then(|path| path.rsplit('/').next())
                    .unwrap_or("process")
                    .into(),
                command,
                host: process.host.clone(),
                boot_id: format!("machine {}", process.machine),
                pid: process.pid,
                parent_pid: process.parent_pid,
                start_raw_ns: start,
                start_unix_ns: SOME_UNIX_NS,
                ..Default::default()
            }
        }
    };
    ProcessInfo { mode: Mode::Timeline, start: Ticks(start), ..info }
}
