//! One run of a scenario, read back.

use std::process::{Command, Output};

use rocinstr_core::format::{Definition, OperationKind};
use rocinstr_core::reader::{
    Cut, Memory, Nanos, Owner, Process, Run, Sink, SiteId, Slice, Thread, Work,
};
use rocinstr_core::{SiteKind, Value};

use crate::Sandbox;

/// A finished span, or a mark.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    site: SiteId,
    /// When it began.
    pub start: Nanos,
    /// When it ended.
    pub end: Nanos,
}

#[derive(Default)]
struct Events {
    intervals: Vec<Interval>,
    work: Vec<Work>,
    memory: Vec<Memory>,
}

impl Sink for Events {
    fn end(&mut self, _: &Thread, slice: &Slice) {
        self.intervals.push(Interval { site: slice.site, start: slice.start, end: slice.end });
    }

    fn mark(&mut self, _: &Thread, at: Nanos, site: SiteId, _: &[Value]) {
        self.intervals.push(Interval { site, start: at, end: at });
    }

    fn work(&mut self, work: &Work) {
        self.work.push(*work);
    }

    fn memory(&mut self, memory: &Memory) {
        self.memory.push(*memory);
    }
}

/// The lengths of the work, to the nearest microsecond.
pub fn microseconds(work: &[Work]) -> Vec<u64> {
    work.iter().map(|work| (work.end.since(work.start) + 500) / 1000).collect()
}

/// What a program printed, and the journal of its first process.
pub struct Recording {
    /// Its exit status and output.
    pub output: Output,
    /// Its definitions and totals.
    pub process: Process,
    /// Where it ran.
    pub sandbox: Sandbox,
    events: Events,
}

impl Recording {
    /// Runs a program that must succeed and lose nothing.
    pub fn of(command: &mut Command) -> Self {
        let recording = Self::of_any(command);
        assert!(recording.output.status.success(), "{:?}", recording.output);
        assert_eq!(recording.process.losses, []);
        recording
    }

    /// Runs a program that may end in any way.
    pub fn of_any(command: &mut Command) -> Self {
        let sandbox = Sandbox::default();
        let out = sandbox.path().join("rocinstr-out");
        command.env("ROCINSTR_OUT", &out).env("ROCINSTR_RUN", "run");
        let output = command.env("ROCINSTR_EXPORT", "none").output().unwrap();
        let run = Run::open(out).unwrap_or_else(|error| panic!("{error}: {output:?}"));
        let process = run.processes().next().unwrap().unwrap();
        let mut events = Events::default();
        process.replay(&Cut::default(), &mut events).unwrap();
        Self { output, process, sandbox, events }
    }

    /// The spans or marks of a name, in order on each thread.
    pub fn spans(&self, name: &str) -> Vec<Interval> {
        let is_named = |interval: &&Interval| self.process.site(interval.site).name == name;
        self.events.intervals.iter().filter(is_named).copied().collect()
    }

    /// The time that `name` spent in calls that wait for a device.
    pub fn waited_ns(&self, name: &str) -> u64 {
        let paths = self.process.paths.iter();
        let waits = paths.filter(|path| self.process.site(path.site).kind == SiteKind::Wait);
        let inside = waits
            .filter(|wait| wait.parent.is_some_and(|path| self.is_in(Owner::Path(path), name)));
        inside.map(|wait| wait.busy_ns).sum()
    }

    /// All work of a kind, in order of start.
    pub fn work(&self, kind: OperationKind) -> Vec<Work> {
        let is_of_kind =
            |work: &&Work| self.process.operation(work.operation).unwrap().kind == kind;
        let mut work: Vec<_> = self.events.work.iter().filter(is_of_kind).copied().collect();
        work.sort_by_key(|work| work.start);
        work
    }

    /// The work of a kind that was launched inside the span `name`.
    pub fn work_in(&self, kind: OperationKind, name: &str) -> Vec<Work> {
        let mut work = self.work(kind);
        work.retain(|work| work.launch.is_some_and(|launch| self.is_in(launch.owner, name)));
        work
    }

    /// All allocations and frees, in order.
    pub fn memory(&self) -> Vec<Memory> {
        let mut all = self.events.memory.clone();
        all.sort_by_key(|memory| memory.at);
        all
    }

    /// The allocations and frees made inside the span `name`.
    pub fn memory_in(&self, name: &str) -> Vec<Memory> {
        let is_inside =
            |memory: &&Memory| memory.launch.is_some_and(|by| self.is_in(by.owner, name));
        self.events.memory.iter().filter(is_inside).copied().collect()
    }

    /// How many things were dropped, for each reason in the order of the alphabet.
    pub fn losses(&self) -> Vec<(u64, &str)> {
        let mut all: Vec<_> =
            self.process.losses.iter().map(|it| (it.count, &*it.reason)).collect();
        all.sort_by_key(|loss| loss.1);
        all
    }

    /// The name and the bytes of each copy or fill that was launched inside the span `name`.
    pub fn transfers(&self, kind: OperationKind, name: &str) -> Vec<String> {
        self.work_in(kind, name)
            .iter()
            .map(|it| format!("{} {}", self.name(it), it.bytes))
            .collect()
    }

    /// Whether a note of the report contains `text`.
    pub fn has_note(&self, text: &str) -> bool {
        let mut definitions = self.process.definitions.values();
        definitions.any(|it| matches!(it, Definition::Note { text: all, .. } if all.contains(text)))
    }

    /// The name of what ran.
    pub fn name(&self, work: &Work) -> String {
        self.process.operation_name(work.operation)
    }

    /// The lines on standard error that contain `text`.
    pub fn messages(&self, text: &str) -> Vec<String> {
        let errors = String::from_utf8_lossy(&self.output.stderr);
        errors.lines().filter(|line| line.contains(text)).map(str::to_owned).collect()
    }

    fn is_in(&self, owner: Owner, name: &str) -> bool {
        let Owner::Path(path) = owner else { return false };
        self.process.callers(path).any(|caller| self.process.site(caller.site).name == name)
    }
}
