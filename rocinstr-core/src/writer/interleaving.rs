//! Work that runs inside a span without being called by it.
//!
//! A job that a waiting thread took from a pool can be undone: the spans that it interrupted pause
//! until it ends. The other kinds are only noted. All are looked for where a span gains a new
//! callee or ends out of order, so a span's usual path pays nothing for it.

use std::hash::BuildHasher;

use super::lane::{Frame, Lane, OVERDUE, SLOW, add};
use super::native::{self, ThreadStack};
use super::node::{Node, address, subkey};
use super::origin::Origin;
use super::stack::Open;
use crate::format::cell::{self, Cell, node, total};
use crate::format::{Interleaving, Ticks, word};
use crate::{Site, SiteKind};

/// Frames that are further apart than this may be on different stacks.
const NEARBY_BYTES: usize = 16 << 10;

/// The spans that an interruption has paused, outermost first, and then the interruption.
#[derive(Clone, Copy)]
pub(super) enum Paused {
    /// With a context's origin, and when the call began.
    Span(Open, Origin, u64),
    Interruption {
        token: u64,
        is_over: bool,
        start: u64,
        total: Option<&'static Cell>,
    },
}

/// What a lane has learnt of its thread's native stack.
#[derive(Default)]
pub(super) struct Findings {
    stack: Option<ThreadStack>,
    /// Hashes of the calls that were found to be stolen. Finding out again takes microseconds.
    stolen: [u64; 16],
}

impl Lane {
    /// As [`Lane::enter_origin`]; but the spans that are open on this thread pause meanwhile,
    /// unless they are the origin's own.
    pub fn take_over(&mut self, origin: Origin, now: Ticks) -> Option<Frame> {
        self.take_over_at(&origin, now, 0)
    }

    pub(crate) fn take_over_at(
        &mut self,
        origin: &Origin,
        now: Ticks,
        pointer: usize,
    ) -> Option<Frame> {
        let is_known = origin.owner().is_some_and(|path| self.owns(path));
        let enter = |lane: &mut Self| is_known.then(|| lane.open_context(origin, now, pointer))?;
        if self.depth == 0 || self.is_at(origin) {
            return enter(self);
        }
        self.interrupt(now, None, |lane| enter(lane).or_else(|| Some(lane.new_frame(0))))
    }

    /// Pauses every open span until the frame that `begin` gives is closed.
    pub(super) fn interrupt(
        &mut self,
        now: Ticks,
        total: Option<&'static Cell>,
        begin: impl FnOnce(&mut Self) -> Option<Frame>,
    ) -> Option<Frame> {
        let (first, count) = (self.paused_count, self.depth);
        let interruption = |frame: Option<Frame>| Paused::Interruption {
            token: frame.map_or(OVERDUE, Frame::token),
            is_over: frame.is_none(),
            start: now.0,
            total,
        };
        self.paused.set(first + count, interruption(None)).or_else(|| self.journal.lose_one())?;
        self.paused_count += count + 1;
        while self.depth > 0 {
            let at = self.depth;
            let span = Paused::Span(self.stack[at], self.context_at(at), self.beginning(at));
            self.paused[first + self.depth - 1] = span;
            self.pop_for_good_or_pause(now);
        }
        let frame = begin(self);
        self.innermost().token |= SLOW;
        self.paused[first + count] = interruption(frame);
        self.resume_paused(now);
        frame
    }

    /// If an interruption has paused this span: its node, and when it began.
    pub(super) fn paused_call(&self, frame: Frame) -> Option<(&'static Node, u64)> {
        self.paused[..self.paused_count].iter().rev().find_map(|paused| match paused {
            Paused::Span(open, _, beginning) if open.token & !SLOW == frame.token() => {
                Some((open.node, *beginning))
            }
            _ => None,
        })
    }

    /// Ends the interruption that `frame` began, or the paused span that it is.
    pub(super) fn close_paused(&mut self, frame: Frame, now: Ticks, how: u16) {
        for at in (0..self.paused_count).rev() {
            match &mut self.paused[at] {
                Paused::Interruption { token, is_over, start, total }
                    if *token == frame.token() =>
                {
                    *is_over = true;
                    total.inspect(|total| add(&total[total::SUM], now.0.saturating_sub(*start)));
                    return self.resume_paused(now);
                }
                Paused::Span(open, ..) if open.token & !SLOW == frame.token() => {
                    // It may have begun an earlier interruption too, so the search goes on.
                    open.token = OVERDUE;
                    if how == word::END {
                        add(&open.node.cell[node::ENDED], 1);
                    }
                }
                _ => {}
            }
        }
    }

    fn resume_paused(&mut self, now: Ticks) {
        while let Some(last) = self.paused_count.checked_sub(1)
            && let Paused::Interruption { is_over: true, .. } = self.paused[last]
        {
            let is_span = |at: &usize| matches!(self.paused[*at], Paused::Span(..));
            self.paused_count = (0..last).rev().take_while(is_span).last().unwrap_or(last);
            for at in self.paused_count..last {
                if let Paused::Span(open, origin, beginning) = self.paused[at] {
                    self.reopen(open, &origin, beginning, now);
                }
            }
        }
    }

    fn call_hash(&self, site: &Site, pointer: usize) -> (usize, u64) {
        let hash = rustc_hash::FxBuildHasher.hash_one((self.top.scope, address(site), pointer));
        (hash as usize % self.findings.stolen.len(), hash)
    }

    /// Whether this call, from this very frame, has been found to be stolen work.
    pub(super) fn was_stolen(&self, site: &Site, pointer: usize) -> bool {
        let (slot, hash) = self.call_hash(site, pointer);
        self.findings.stolen[slot] == hash
    }

    /// Looks at a call that the innermost span has not made before. True if it is stolen work.
    pub(super) fn inspect_new_call(&mut self, site: &Site, pointer: usize) -> bool {
        let (caller, top) = (self.innermost().pointer, self.top);
        if pointer == 0 || caller == 0 {
            return false;
        }
        if self.are_on_different_stacks(caller, pointer) {
            self.note(Interleaving::Coroutine, top);
            return false;
        }
        if site.info().kind == SiteKind::Async
            && top.site.is_some_and(|site| !site.info().file.is_empty())
            && let Some(opener) = native::frame_of_guard(caller)
            && self.thread_stack().holds(pointer)
            && native::has_returned(opener)
        {
            self.note(Interleaving::Await, top);
        }
        let is_stolen = self.thread.tid != std::process::id()
            && native::can_steal()
            && self.thread_stack().holds(pointer)
            && native::has_stolen_since(caller);
        if is_stolen {
            let (slot, hash) = self.call_hash(site, pointer);
            self.findings.stolen[slot] = hash;
        }
        is_stolen
    }

    /// Notes why the span at depth `at` ends while later ones are open.
    pub(super) fn inspect_early_end(&mut self, at: usize, now: Ticks, how: u16) {
        let (ending, next) = (self.stack[at], self.stack[at + 1]);
        if ending.pointer == 0 || next.pointer == 0 {
            return;
        }
        let is_poll = how == word::PAUSE && ending.node.second_cell.is_some();
        let (cause, node) = match self.are_on_different_stacks(ending.pointer, next.pointer) {
            true => (Interleaving::Coroutine, ending.node),
            false if is_poll => {
                (Interleaving::Await, next.node.site.map_or(ending.node, |_| next.node))
            }
            false if ending.node.site.is_none() => return,
            false => (Interleaving::Overlap, ending.node),
        };
        if let Some(total) = self.note(cause, node) {
            add(&total[total::SUM], now.0.saturating_sub(next.start()));
        }
    }

    /// Counts one case of interleaving inside `node`'s span.
    pub(super) fn note(&mut self, cause: Interleaving, node: &Node) -> Option<&'static Cell> {
        let key = (address(node), subkey::INTERLEAVING + 8 * cause as usize);
        let total = self.total(key, (cell::INTERLEAVING, cause as u32), node.id)?;
        add(&total[total::COUNT], 1);
        Some(total)
    }

    /// Whether a span on a coroutine's stack has gained a callee on another. A span on the
    /// thread's own stack does call the coroutines that it resumes.
    fn are_on_different_stacks(&mut self, outer: usize, inner: usize) -> bool {
        outer.abs_diff(inner) > NEARBY_BYTES && !self.thread_stack().holds(outer)
    }

    fn thread_stack(&mut self) -> &ThreadStack {
        self.findings.stack.get_or_insert_with(ThreadStack::current)
    }
}
