//! Futures: a span for each poll, and one call from the first poll to the end.

use std::ptr;

use super::lane::{Frame, Lane, Start, add};
use super::node::Node;
use crate::Site;
use crate::format::cell::{node, tasks};
use crate::format::{Record, Ticks, word};
use crate::sync::own::Ordering::Relaxed;

/// A future's state between polls. It may move between threads.
#[derive(Default)]
pub struct Task {
    /// The node of the first poll, which counts the call.
    node: Option<&'static Node>,
    start: u64,
    /// Ticks in finished polls, less the start of the current one.
    busy: u64,
}

impl Task {
    /// A future that has not been polled.
    pub const fn new() -> Self {
        Self { node: None, start: 0, busy: 0 }
    }

    /// For an importer, which knows the ticks in all of a future's polls but not which they were.
    pub fn with_busy(self, busy: u64) -> Self {
        Self { busy, ..self }
    }

    /// Whether it has been polled and has not finished.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.node.is_some()
    }
}

impl Lane {
    /// Starts a poll. The site is of kind `Async` or `Kernel`.
    #[inline]
    pub fn resume(&mut self, task: &mut Task, site: &'static Site, now: Ticks) -> Option<Frame> {
        self.resume_at(task, site, now, 0)
    }

    #[inline]
    pub(crate) fn resume_at(
        &mut self,
        task: &mut Task,
        site: &'static Site,
        now: Ticks,
        pointer: usize,
    ) -> Option<Frame> {
        let resumed = task.node.is_some_and(|first| ptr::eq(first.journal, self.journal));
        let frame = self.start(site, now, Start { pointer, resumed, is_part: true })?;
        if !resumed {
            *task = Task { node: Some(self.top), start: self.last, busy: 0 };
            if let Some(sums) = self.top.second_cell {
                add(&sums[tasks::STARTS], self.last);
            }
            self.write(&Record::TaskStart);
        }
        task.busy = task.busy.wrapping_sub(self.last);
        Some(frame)
    }

    /// Ends a poll.
    #[inline]
    pub fn pause(&mut self, task: &mut Task, frame: Frame, now: Ticks) {
        self.close(frame, now, word::PAUSE);
        task.busy = task.busy.wrapping_add(self.last);
    }

    /// Ends the call, after its last poll or when it is dropped.
    pub fn finish(&mut self, task: &mut Task, cancelled: bool, now: Ticks) {
        let is_ours = |first: &&Node| ptr::eq(first.journal, self.journal);
        let Some(node) = task.node.take().filter(is_ours) else { return };
        self.advance(now);
        let length = self.last.saturating_sub(task.start);
        let busy = task.busy.min(length);
        // The node may be another thread's. Polls never touch these two words.
        if length > busy {
            node.cell[node::WAITING_TICKS].fetch_add(length - busy, Relaxed);
        }
        node.cell[node::ENDED].fetch_add(1, Relaxed);
        match node.second_cell {
            Some(sums) if node.lane == self.id => {
                add(&sums[tasks::STARTS], task.start.wrapping_neg());
                add(&sums[tasks::LENGTHS], length);
            }
            Some(sums) => {
                sums[tasks::ELSEWHERE + tasks::STARTS].fetch_sub(task.start, Relaxed);
                sums[tasks::ELSEWHERE + tasks::LENGTHS].fetch_add(length, Relaxed);
            }
            None => {}
        }
        self.offer_call(node, length);
        self.write(&Record::TaskEnd { node: node.id, start: Ticks(task.start), busy, cancelled });
    }
}
