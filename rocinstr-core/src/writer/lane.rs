//! One thread's spans: its stack, and the call tree that the stack walks.

use std::num::NonZeroU64;

use super::bytes;
use super::events::Events;
use super::fold::Fold;
use super::graph::Stated;
use super::heap::{Growing, Room, Slab, leak};
use super::interleaving::{Findings, Paused};
use super::journal::Journal;
use super::light::Shortcuts;
use super::node::{Index, Node, address};
use super::origin::{Launch, Origin};
use super::path::Path;
use super::pauses::Scheduling;
use super::stack::{Open, slots};
use crate::Site;
use crate::format::Lost;
use crate::format::cell::{self, Cell, Slot, lane, node, stack};
use crate::format::{Id, Interleaving, Record, Ticks, word};
use crate::sync::own::{AtomicU64, Ordering::Relaxed};

/// With more spans than this open above it, a span that ends out of order lasts until they end, or
/// until half of the stack is overdue: splitting them all each time would be quadratic.
pub const MOST_SPLIT: usize = 32;
/// The token of such a span.
pub(super) const OVERDUE: u64 = 0;
/// Marks the token of a span whose end may need more than the fast path does.
pub(super) const SLOW: u64 = 1 << 63;
/// Marks the token of a slice whose call is counted elsewhere, whatever its site's kind.
const PART_OF_CALL: u64 = 1 << 62;
/// Mark the tokens of calls in mode `light`: one that is not timed, and one that stands for those.
pub(super) const SKIPPED: u64 = 1 << 61;
pub(super) const SAMPLED: u64 = 1 << 60;
/// The cells of a lane's entry, which leave room for 16 open spans.
const CELLS: usize = lane::FIRST_SLOTS + 4;

/// An open span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(NonZeroU64);

impl Frame {
    #[inline(always)]
    pub(super) fn token(self) -> u64 {
        self.0.get()
    }

    pub(super) fn marked(self, marks: u64) -> Self {
        Self(self.0 | marks)
    }

    #[inline(always)]
    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub(crate) fn is_light(self) -> bool {
        self.token() & (SKIPPED | SAMPLED) != 0
    }
}

/// How a slice starts.
#[derive(Clone, Copy)]
pub(super) struct Start {
    /// As [`Open::pointer`].
    pub pointer: usize,
    /// Its call has been counted.
    pub resumed: bool,
    /// It is one of the several slices of a call.
    pub is_part: bool,
}

/// A thread's identity.
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    pub(super) tid: u32,
    name: [u8; 32],
    length: usize,
}

impl Thread {
    /// Keeps the first 32 bytes of the name.
    pub fn new(tid: u32, name: &str) -> Self {
        let mut thread = Self { tid, name: [0; 32], length: name.floor_char_boundary(32) };
        thread.name[..thread.length].copy_from_slice(&name.as_bytes()[..thread.length]);
        thread
    }

    pub(super) fn name(&self) -> &str {
        std::str::from_utf8(&self.name[..self.length]).unwrap_or_default()
    }
}

impl Open {
    fn is_overdue(&self) -> bool {
        self.token & !SLOW == OVERDUE
    }
}

/// What one thread writes with. Times must not run backwards; one that does counts as no time.
#[repr(align(64))]
pub struct Lane {
    pub(super) events: Events,
    pub(super) cell: &'static Cell,
    pub(super) top: &'static Node,
    /// The time of the latest event.
    pub(super) last: u64,
    pub(super) index: Index,
    /// The root, then the open spans, up to and including `stack[depth]`.
    pub(super) stack: Slab<Open>,
    pub(super) depth: usize,
    /// How many of those have ended, and wait for the spans above them.
    overdue: usize,
    next_token: NonZeroU64,
    /// By depth, for the open spans whose callees are folded.
    pub(super) folds: Growing<Fold>,
    /// By depth, what each `#[profile_kernel]` has stated.
    pub(super) stated: Growing<Stated>,
    /// By depth, for the open spans that have been paused: the token, and when the call began.
    beginnings: Growing<(u64, u64)>,
    pub(super) paused: Growing<Paused>,
    pub(super) paused_count: usize,
    pub(super) findings: Findings,
    pub(super) shortcuts: Shortcuts,
    /// Whether any of its call paths is timed by sample in mode `light`.
    pub(super) has_samplers: bool,
    /// As of the latest long pause, if those are watched.
    pub(super) scheduling: Option<Scheduling>,
    pub(super) nodes: u32,
    pub(super) id: Id,
    pub(super) journal: &'static Journal,
    pub(super) thread: Thread,
    /// All the words of its entry in the journal.
    pub(super) entry: &'static [AtomicU64],
    pub(super) next_idle: Option<&'static mut Lane>,
}

/// Adds to a word that only this thread writes.
#[inline(always)]
pub(super) fn add(word: &AtomicU64, amount: u64) {
    word.store(word.load(Relaxed).wrapping_add(amount), Relaxed);
}

#[inline(always)]
fn count_end(cell: &Cell, how: u16) {
    if how == word::END {
        add(&cell[node::ENDED], 1);
    }
}

impl Lane {
    pub(super) fn new(journal: &'static Journal, now: Ticks) -> Option<Self> {
        // What a lane takes is never given back, and a thread with none asks again at each event.
        std::hint::black_box(Slab::new(128, |_| [0u64; 8])?);
        let (id, cells) = journal.add_cells((cell::LANE, 0), CELLS, &[(lane::LAST, now.0)])?;
        let (cell, slots) = (&cells[0], slots(&cells[lane::FIRST_SLOTS..]));
        let unmapped: &Cell = leak(std::array::from_fn(|_| AtomicU64::new(0)))?;
        let root = Node::new(journal, (0, 0), Id::default(), unmapped).leak(Room::new()?);
        let closed = |at: usize| Open {
            node: root,
            token: SLOW,
            pointer: 0,
            slot: &slots[at.saturating_sub(1)],
        };
        Some(Self {
            events: Events::new(journal, cell, now)?,
            cell,
            top: root,
            last: now.0,
            index: Index::new(root)?,
            stack: Slab::new(1 + slots.len(), closed)?,
            depth: 0,
            overdue: 0,
            // A forked child's lanes start later, so its parent's frames match none of theirs.
            next_token: NonZeroU64::MIN | (now.0 ^ u64::from(id.0) << 40) & (SAMPLED / 2 - 1),
            folds: Growing::EMPTY,
            stated: Growing::EMPTY,
            beginnings: Growing::EMPTY,
            paused: Growing::EMPTY,
            paused_count: 0,
            findings: Findings::default(),
            shortcuts: Shortcuts::default(),
            has_samplers: false,
            scheduling: None,
            nodes: 0,
            id,
            journal,
            thread: Thread::new(0, ""),
            entry: cells.as_flattened(),
            next_idle: None,
        })
    }

    pub(super) fn begin_thread(&mut self, thread: Thread, now: Ticks) {
        (self.thread, self.findings, self.scheduling) = (thread, Findings::default(), None);
        self.entry[lane::TID].store(thread.tid.into(), Relaxed);
        bytes::store(&self.entry[lane::NAME], &thread.name);
        if self.events.is_empty() {
            self.events.restart(self.cell, now);
            self.last = now.0;
        }
        self.advance(now);
        self.follow(now);
        self.restate();
    }

    pub(super) fn end_thread(&mut self, now: Ticks) {
        self.record(now, &Record::ThreadEnd);
        while self.depth > 0 {
            self.count_folded_time(now.0);
            let open = self.stack[self.depth];
            open.slot[stack::NODE].store(0, Relaxed);
            // A folded site's total comes from its slices.
            if open.node.is_folded {
                add(&open.node.cell[node::SLICE_TICKS], self.last.wrapping_sub(open.start()));
            }
            self.depth -= 1;
            self.top = self.stack[self.depth].node;
        }
        (self.overdue, self.paused_count) = (0, 0);
    }

    /// Starts a span. `None` if the site or the mode is off, or there is no room for a new call path.
    #[inline(always)]
    pub fn enter(&mut self, site: &'static Site, now: Ticks) -> Option<Frame> {
        self.enter_at(site, now, 0)
    }

    /// As [`Lane::enter`], on the calling thread and at this place in its native stack.
    #[inline(always)]
    pub(crate) fn enter_at(
        &mut self,
        site: &'static Site,
        now: Ticks,
        pointer: usize,
    ) -> Option<Frame> {
        self.start(site, now, Start { pointer, resumed: false, is_part: false })
    }

    /// Ends a span. Spans above it go on, under its parent; a frame that is not open is ignored.
    #[inline(always)]
    pub fn leave(&mut self, frame: Frame, now: Ticks) {
        let node = self.top;
        match self.close_quickly(frame, now, word::END) {
            // SAFETY: a lane opens only its own nodes.
            Some(length) => unsafe { self.offer_own_call(node, length) },
            None => self.leave_slowly(frame, now),
        }
    }

    #[cold]
    #[inline(never)]
    fn leave_slowly(&mut self, frame: Frame, now: Ticks) {
        let open = self.position(frame).map(|at| (self.stack[at].node, self.beginning(at)));
        let call = open.or_else(|| self.paused_call(frame));
        self.close_slowly(frame, now, word::END);
        if let Some((node, beginning)) = call {
            // SAFETY: as in `leave`.
            unsafe { self.offer_own_call(node, now.0.max(self.last).saturating_sub(beginning)) };
        }
    }

    /// When the call at this depth began, whatever has paused it since.
    pub(super) fn beginning(&self, depth: usize) -> u64 {
        let open = &self.stack[depth];
        let reopened = self.beginnings.get(depth).filter(|it| it.0 == open.token & !SLOW);
        reopened.map_or_else(|| open.start(), |it| it.1)
    }

    /// The open call stack, for another thread to enter.
    #[inline]
    pub fn origin(&self) -> Origin {
        if self.top.folds { self.folded_origin() } else { Origin::at(self.top.path) }
    }

    /// Until the frame is left, spans and launches belong under `origin`.
    pub fn enter_origin(&mut self, origin: Origin, now: Ticks) -> Option<Frame> {
        self.enter_origin_at(&origin, now, 0)
    }

    #[inline]
    pub(crate) fn enter_origin_at(
        &mut self,
        origin: &Origin,
        now: Ticks,
        pointer: usize,
    ) -> Option<Frame> {
        if self.is_at(origin) {
            // The program says that what follows is this span's, even in a job that was stolen.
            let caller = &mut self.innermost().pointer;
            *caller = pointer.min(*caller);
            return None;
        }
        origin.owner().filter(|path| self.owns(path))?;
        self.open_context(origin, now, pointer)
    }

    #[inline]
    pub(super) fn is_at(&self, origin: &Origin) -> bool {
        origin.path.is_some_and(|path| self.top.is_on(path)) && origin.tail.is_none()
    }

    #[inline(always)]
    pub(super) fn open_context(
        &mut self,
        origin: &Origin,
        now: Ticks,
        pointer: usize,
    ) -> Option<Frame> {
        let path = origin.path.filter(|_| origin.tail.is_none());
        let known = path.and_then(|path| self.index.get((self.top.scope, address(path))));
        let how = Start { pointer, resumed: true, is_part: false };
        known.and_then(|node| self.open_quickly(node, now, how)).or_else(|| {
            let node = self.link(origin)?;
            self.open(node, now, how)
        })
    }

    /// If the span at this depth is an entered context, its origin.
    pub(super) fn context_at(&self, depth: usize) -> Origin {
        let node = self.stack[depth].node;
        if node.folds { self.folds[depth].origin } else { Origin::at(node.path) }
    }

    /// Notes who is launching device work now.
    #[inline]
    pub fn launch(&self, now: Ticks) -> Launch {
        Launch { origin: self.origin(), stack: None, tid: self.thread.tid, at: now }
    }

    /// A forked child inherits handles into its parent's journal, and must not write there.
    #[inline]
    pub(super) fn owns(&self, path: &Path) -> bool {
        std::ptr::eq(path.journal, self.journal)
    }

    #[inline(always)]
    pub(super) fn start(&mut self, site: &'static Site, now: Ticks, how: Start) -> Option<Frame> {
        if let Some(node) = self.index.get((self.top.scope, address(site)))
            && let frame @ Some(_) = self.open_quickly(node, now, how)
        {
            return frame;
        }
        self.start_slowly(site, now, how.pointer, how.resumed, how.is_part)
    }

    /// Starts a call that comes after a long time, or is new to the innermost span, folded or
    /// stolen. The arguments come one by one so that the fast path need not store them.
    #[cold]
    #[inline(never)]
    fn start_slowly(
        &mut self,
        site: &'static Site,
        now: Ticks,
        pointer: usize,
        resumed: bool,
        is_part: bool,
    ) -> Option<Frame> {
        self.follow(now);
        if self.is_off() {
            return None;
        }
        let how = Start { pointer, resumed, is_part };
        if let Some(node) = self.index.get((self.top.scope, address(site))) {
            return self.open(node, now, how);
        }
        let was_stolen = !self.top.folds && self.was_stolen(site, pointer);
        let node = if !was_stolen && !self.has_room_for(site)? {
            self.folded_callee(site)?
        } else if was_stolen || self.inspect_new_call(site, pointer) {
            let total = self.note(Interleaving::Stolen, self.top);
            return self.interrupt(now, total, |lane| lane.start(site, now, how));
        } else {
            self.new_callee(site)?
        };
        let frame = self.open(node, now, how)?;
        self.innermost().token |= SLOW;
        if !resumed {
            self.count_folded_call();
        }
        Some(frame)
    }

    #[inline(always)]
    pub(super) fn new_frame(&mut self, marks: u64) -> Frame {
        let token = self.next_token;
        // SAFETY: tokens start below 2^59, and no thread makes enough spans to wrap them to 0.
        self.next_token = unsafe { NonZeroU64::new_unchecked(token.get().wrapping_add(1)) };
        Frame(token | marks)
    }

    /// As [`Lane::open`], or `None` if that would take a call. With none, the compiler keeps
    /// everything in registers.
    #[inline(always)]
    fn open_quickly(&mut self, node: &'static Node, now: Ticks, how: Start) -> Option<Frame> {
        if !self.has_room() || self.is_in_skipped_call() && now.0 != self.last {
            return None;
        }
        let (top, cell, depth) = (self.top, self.cell, self.depth);
        let ticks = self.write_short_start(node.number, now, how.resumed)?;
        self.spend_until(now.0, ticks, cell, top.cell);
        Some(self.count_and_push(depth + 1, node, now.0, how))
    }

    #[inline(never)]
    fn open(&mut self, node: &'static Node, now: Ticks, how: Start) -> Option<Frame> {
        self.make_room()?;
        self.write_start(node.number, now, how.resumed);
        Some(self.count_and_push(self.depth + 1, node, self.last, how))
    }

    #[inline(always)]
    fn count_and_push(
        &mut self,
        depth: usize,
        node: &'static Node,
        start: u64,
        how: Start,
    ) -> Frame {
        let frame = self.new_frame(if how.is_part { PART_OF_CALL } else { 0 });
        self.push(depth, node, frame.token(), how.pointer, start);
        if !how.resumed {
            add(&node.cell[node::CALLS], 1);
        }
        frame
    }

    /// `depth` is one more than now, and there is room for it.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        depth: usize,
        node: &'static Node,
        token: u64,
        pointer: usize,
        start: u64,
    ) {
        (self.depth, self.top) = (depth, node);
        let open = self.innermost();
        let slot = open.slot;
        *open = Open { node, token, pointer, slot };
        slot[stack::START].store(start, Relaxed);
        slot[stack::NODE].store(node.id.0.into(), Relaxed);
    }

    #[inline(always)]
    pub(super) fn close(&mut self, frame: Frame, now: Ticks, how: u16) {
        if self.close_quickly(frame, now, how).is_none() {
            self.close_slowly(frame, now, how);
        }
    }

    /// The slice's length; `None` if closing it would take a call.
    #[inline(always)]
    fn close_quickly(&mut self, frame: Frame, now: Ticks, how: u16) -> Option<u64> {
        let (depth, lane, cell) = (self.depth, self.cell, self.top.cell);
        let Open { token, slot, .. } = *self.innermost();
        // The root's token is no frame's.
        if token == frame.token()
            && let Some(ticks) = self.write_short_end(now, how, || count_end(cell, how))
        {
            self.spend_until(now.0, ticks, lane, cell);
            return Some(self.drop_innermost(depth, slot, cell, now.0));
        }
        None
    }

    fn pop(&mut self, now: Ticks, how: u16) {
        count_end(self.top.cell, how);
        self.write_end(now, how);
        let slot = self.innermost().slot;
        self.drop_innermost(self.depth, slot, self.top.cell, self.last);
    }

    /// Takes what the caller has loaded already: the depth, and the span's slot and cell.
    #[inline(always)]
    pub(super) fn drop_innermost(
        &mut self,
        depth: usize,
        slot: &Slot,
        cell: &Cell,
        end: u64,
    ) -> u64 {
        self.depth = depth - 1;
        self.top = self.innermost().node;
        let length = end.wrapping_sub(slot[stack::START].load(Relaxed));
        // In this order, so that after a kill no time counts twice.
        slot[stack::NODE].store(0, Relaxed);
        add(&cell[node::SLICE_TICKS], length);
        length
    }

    fn pop_slowly(&mut self, now: Ticks, how: u16) {
        self.count_folded_time(now.0);
        self.pop(now, how);
    }

    #[cold]
    #[inline(never)]
    fn close_slowly(&mut self, frame: Frame, now: Ticks, how: u16) {
        if self.innermost().token == frame.token() {
            return self.pop(now, how);
        }
        if let Some(at) = self.position(frame) {
            self.close_at(at, now, how);
        }
        self.close_paused(frame, now, how);
    }

    fn close_at(&mut self, at: usize, now: Ticks, how: u16) {
        let top = self.depth;
        if at < top {
            self.inspect_early_end(at, now, how);
        }
        if top - at > MOST_SPLIT {
            return self.end_later(at, now);
        }
        while self.depth > at {
            self.pop_for_good_or_pause(now);
        }
        self.pop_slowly(now, how);
        while self.depth > 0 && self.stack[self.depth].is_overdue() {
            self.pop_for_good_or_pause(now);
        }
        self.reopen_all(at + 1..top + 1, now);
    }

    /// Spans that end in the order they began, as in a queue of requests, never uncover the overdue
    /// ones. Those are all ended once that splits no more spans than it ends.
    fn end_later(&mut self, at: usize, now: Ticks) {
        self.journal.lose(Lost::LateEnd, 1);
        self.stack[at].token = OVERDUE;
        self.stack[at + 1].token |= SLOW;
        self.overdue += 1;
        let top = self.depth;
        if 2 * self.overdue > top {
            while self.overdue > 0 {
                self.pop_for_good_or_pause(now);
            }
            self.reopen_all(self.depth + 1..top + 1, now);
        }
    }

    /// What tells the span at this depth from every other that was or will be there.
    #[inline]
    pub(super) fn token_at(&self, depth: usize) -> u64 {
        self.stack[depth].token & !SLOW
    }

    /// Where in the stack a span is, if it is open.
    pub(super) fn position(&self, frame: Frame) -> Option<usize> {
        let is_it = |open: &Open| open.token & !SLOW == frame.token();
        self.stack[..=self.depth].iter().rposition(is_it)
    }

    pub(super) fn pop_for_good_or_pause(&mut self, now: Ticks) {
        let overdue = self.stack[self.depth].is_overdue();
        self.overdue -= usize::from(overdue);
        let ends = overdue && self.top.counts_calls();
        self.pop_slowly(now, if ends { word::END } else { word::PAUSE });
    }

    /// Goes on with the spans that were just paused at these depths.
    fn reopen_all(&mut self, depths: std::ops::Range<usize>, now: Ticks) {
        for at in depths {
            self.reopen(self.stack[at], &self.context_at(at), self.beginning(at), now);
        }
    }

    /// Goes on with a paused span under the current top. Its call is counted where it will end.
    pub(super) fn reopen(&mut self, paused: Open, context: &Origin, beginning: u64, now: Ticks) {
        let node = match paused.node.site {
            _ if paused.is_overdue() || self.make_room().is_none() => None,
            Some(site) => self.callee(site),
            None => self.link(context),
        };
        let Some(node) = node else { return };
        self.write_start(node.number, now, true);
        self.push(self.depth + 1, node, paused.token | SLOW, paused.pointer, self.last);
        self.beginnings.set(self.depth, (paused.token & !SLOW, beginning));
        if node.counts_calls() && paused.token & PART_OF_CALL == 0 {
            add(&node.cell[node::CALLS], 1);
            add(&paused.node.cell[node::CALLS], u64::MAX);
        }
    }

    /// Gives the time since the last event to the innermost span.
    #[inline(always)]
    pub(super) fn spend(&mut self, ticks: u64) {
        if self.is_in_skipped_call() {
            return self.spend_in_skipped_call(ticks);
        }
        self.spend_until(self.last.wrapping_add(ticks), ticks, self.cell, self.top.cell);
    }

    #[inline(always)]
    pub(super) fn spend_until(&mut self, now: u64, ticks: u64, lane: &Cell, innermost: &Cell) {
        self.last = now;
        lane[lane::LAST].store(now, Relaxed);
        add(&innermost[node::SELF_TICKS], ticks);
    }
}
