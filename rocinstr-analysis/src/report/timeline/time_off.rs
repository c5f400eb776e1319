//! The time within a call in which its thread did none of the call's work.

use super::Timeline;
use super::sketch::Span;
use rocinstr_core::reader::PathId;

/// Stretches of time that do not overlap on any one thread: by thread and end, each with the sum up
/// to it.
#[derive(Default)]
struct Sums(Vec<((u32, u64), u64)>);

impl Sums {
    fn push(&mut self, tid: u32, end: u64, ns: u64) {
        let before = self.0.last().map_or(0, |it| it.1);
        self.0.push(((tid, end), before.saturating_add(ns)));
    }

    fn within(&self, span: &Span) -> u64 {
        let until = |time| {
            let earlier = &self.0[..self.0.partition_point(|it| it.0 <= (span.tid, time))];
            earlier.last().map_or(0, |it| it.1)
        };
        until(span.end).saturating_sub(until(span.start))
    }
}

#[derive(Default)]
pub struct TimeOff {
    /// By path: whether it is a wait for a device or another process, or has one below it.
    has_waits: Vec<bool>,
    waits: Sums,
    /// Outside those: the waits for a core, and the pauses of which that part is not known.
    for_core: Sums,
    unexplained: Sums,
}

impl TimeOff {
    pub fn of(Timeline { reading, sketch, clock, .. }: &Timeline) -> Self {
        let process = reading.process;
        let mut it = Self { has_waits: vec![false; process.paths.len()], ..Self::default() };
        for (index, path) in process.paths.iter().enumerate().rev() {
            it.has_waits[index] |= reading.is_wait(PathId(index as u32));
            if let Some(parent) = path.parent {
                it.has_waits[parent.0 as usize] |= it.has_waits[index];
            }
        }
        let mut is_in_wait = Vec::new();
        for path in &process.paths {
            let is_below = |it: PathId| reading.is_wait(it) || is_in_wait[it.0 as usize];
            is_in_wait.push(path.parent.is_some_and(is_below));
        }
        let is_outer = |it: &&Span| reading.is_wait(it.path) && !is_in_wait[it.path.0 as usize];
        let waits = Vec::from_iter(sketch.spans.iter().filter(is_outer));
        for wait in &waits {
            it.waits.push(wait.tid, wait.end, clock.between(wait.start, wait.end));
        }
        for &(tid, pause) in sketch.pauses.iter().flatten() {
            let (start, end) = (pause.start.0, pause.end.0);
            let next = waits.get(waits.partition_point(|it| (it.tid, it.end) < (tid, end)));
            match pause.for_core_ns {
                _ if next.is_some_and(|wait| wait.tid == tid && wait.start < end) => {}
                Some(ns) => it.for_core.push(tid, end, ns),
                None => it.unexplained.push(tid, end, end.saturating_sub(start)),
            }
        }
        it
    }

    pub fn has_waits(&self, path: PathId) -> bool {
        self.has_waits[path.0 as usize]
    }

    /// In waits for a device or another process.
    pub fn waited(&self, call: &Span) -> u64 {
        if self.has_waits(call.path) { self.waits.within(call) } else { 0 }
    }

    /// In waits for a core that are known.
    pub fn for_core(&self, call: &Span) -> u64 {
        self.for_core.within(call)
    }

    /// The time in which there may have been more of those.
    pub fn unexplained(&self, call: &Span) -> u64 {
        // A future has no thread, and a process with no such wait may not have been able to tell.
        match call.tid == 0 || self.for_core.0.is_empty() {
            true => call.end.saturating_sub(call.start),
            false => self.unexplained.within(call),
        }
    }
}
