//! One thread's spans: its stack, and the call tree that the stack walks.

use std::num::NonZeroU64;

use super::events::Events;
use super::heap::{Room, Slab, leak};
use super::journal::Journal;
use super::loss;
use super::node::{Index, Key, Launch, Node, Origin, address};
use crate::format::cell::{self, Cell, lane, node};
use crate::format::{Id, Record, Ticks, word};
use crate::sync::own::{AtomicU64, Ordering::Relaxed};
use crate::{Site, SiteKind};

/// With more spans than this open above it, a span that ends out of order lasts until they end, or
/// until half of the stack is overdue: splitting them all each time would be quadratic.
const MOST_SPLIT: usize = 32;
/// The token of such a span.
const OVERDUE: u64 = 0;
/// Marks the token above one, to keep its end off the fast path.
const ABOVE_OVERDUE: u64 = 1 << 63;
/// Marks the token of a slice whose call is counted elsewhere, whatever its site's kind.
const PART_OF_CALL: u64 = 1 << 62;

/// An open span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(NonZeroU64);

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

#[derive(Clone, Copy)]
pub(super) struct Open {
    pub node: &'static Node,
    token: u64,
}

impl Open {
    fn is_overdue(&self) -> bool {
        self.token & !ABOVE_OVERDUE == OVERDUE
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
    nodes: u32,
    pub(super) id: Id,
    pub(super) journal: &'static Journal,
    pub(super) thread: Thread,
    pub(super) next_idle: Option<&'static mut Lane>,
}

/// Adds to a word that only this thread writes.
#[inline(always)]
pub(super) fn add(word: &AtomicU64, amount: u64) {
    word.store(word.load(Relaxed).wrapping_add(amount), Relaxed);
}

impl Lane {
    pub(super) fn new(journal: &'static Journal, now: Ticks) -> Option<Self> {
        // What a lane takes is never given back, and a thread with none asks again at each event.
        std::hint::black_box(Slab::new(128, |_| [0u64; 8])?);
        let (id, cell) = journal.add_cell((cell::LANE, 0), &[(lane::LAST, now.0)])?;
        let unmapped: &Cell = leak(std::array::from_fn(|_| AtomicU64::new(0)))?;
        let root = Node::new(journal, (0, 0), Id::default(), unmapped).leak(Room::new()?);
        Some(Self {
            events: Events::new(journal, cell, now)?,
            cell,
            top: root,
            last: now.0,
            index: Index::new(root)?,
            stack: Slab::new(16, |_| Open { node: root, token: ABOVE_OVERDUE })?,
            depth: 0,
            overdue: 0,
            // A forked child's lanes start later, so its parent's frames match none of theirs.
            next_token: NonZeroU64::MIN | (now.0 ^ u64::from(id.0) << 40) & (PART_OF_CALL / 2 - 1),
            nodes: 0,
            id,
            journal,
            thread: Thread::new(0, ""),
            next_idle: None,
        })
    }

    pub(super) fn begin_thread(&mut self, thread: Thread, now: Ticks) {
        self.thread = thread;
        if self.events.is_empty() {
            self.events.restart(self.cell, now);
            self.last = now.0;
        }
        self.advance(now);
        self.restate();
    }

    pub(super) fn end_thread(&mut self, now: Ticks) {
        self.record(now, &Record::ThreadEnd);
        (self.depth, self.overdue) = (0, 0);
        self.set_top(self.stack[0].node);
    }

    /// Starts a span. `None` if the site is off, or there is no room for a new call path.
    #[inline(always)]
    pub fn enter(&mut self, site: &'static Site, now: Ticks) -> Option<Frame> {
        let node = self.child(site)?;
        self.open(node, now, false)
    }

    /// Ends a span. Spans above it go on, under its parent; a frame that is not open is ignored.
    #[inline(always)]
    pub fn leave(&mut self, frame: Frame, now: Ticks) {
        self.close(frame, now, word::END);
    }

    /// The open call stack, for another thread to enter.
    pub fn origin(&self) -> Origin {
        Origin::at(self.top)
    }

    /// Until the frame is left, spans and launches belong under `origin`.
    pub fn enter_origin(&mut self, origin: Origin, now: Ticks) -> Option<Frame> {
        let origin = origin.0.filter(|origin| self.owns(origin))?;
        if self.origin().0.is_some_and(|current| std::ptr::eq(current, origin)) {
            return None;
        }
        let node = self.link(origin)?;
        self.open(node, now, true)
    }

    /// Notes who is launching device work now.
    #[inline]
    pub fn launch(&self, now: Ticks) -> Launch {
        let origin = Origin((self.depth > 0).then_some(self.top));
        Launch { origin, tid: self.thread.tid, at: now }
    }

    /// A forked child inherits handles into its parent's journal, and must not write there.
    pub(super) fn owns(&self, node: &Node) -> bool {
        std::ptr::eq(node.journal, self.journal)
    }

    #[inline(always)]
    pub(super) fn child(&mut self, site: &'static Site) -> Option<&'static Node> {
        match self.index.get((self.top.scope, address(site))) {
            Some(node) => Some(node),
            None => self.new_child(site),
        }
    }

    #[cold]
    #[inline(never)]
    fn new_child(&mut self, site: &'static Site) -> Option<&'static Node> {
        let id = self.journal.site(site)?;
        self.new_node((self.top.scope, address(site)), id, Some(site), None)
    }

    fn link(&mut self, origin: &'static Node) -> Option<&'static Node> {
        let key = (self.top.scope, address(origin));
        self.index.get(key).or_else(|| self.new_node(key, Id::default(), None, Some(origin)))
    }

    fn new_node(
        &mut self,
        key: Key,
        subject: Id,
        site: Option<&'static Site>,
        origin: Option<&'static Node>,
    ) -> Option<&'static Node> {
        let parent = self.top.scope();
        let mut above = std::iter::successors(Some(parent), |node| node.parent);
        let recursive = site.is_some_and(|site| above.any(|node| node.is_at(site)));
        let number = self.nodes;
        let fields = [
            (node::LINKS, cell::pair(parent.id.0, origin.map_or(0, |origin| origin.id.0))),
            (node::PLACE, cell::pair(self.id.0, number)),
            (node::RECURSIVE, recursive.into()),
        ];
        let own_kernel = site.filter(|site| site.info().kind == SiteKind::Kernel);
        self.insert(key, (cell::NODE, subject.0), &fields, |node| Node {
            scope: if recursive { address(parent) } else { 0 },
            number,
            site,
            parent: Some(parent),
            origin,
            kernel_site: own_kernel.or(origin.unwrap_or(parent).kernel_site),
            ..node
        })
        .inspect(|_| self.nodes += 1)
    }

    /// Adds a cell to the journal, and a node for it to the index.
    pub(super) fn insert(
        &mut self,
        key: Key,
        tag: (u8, u32),
        fields: &[(usize, u64)],
        complete: impl FnOnce(Node) -> Node,
    ) -> Option<&'static Node> {
        let journal = self.journal;
        // A cell with no node would share its number with the next.
        let node = self.index.reserve().and_then(|()| Room::new()).and_then(|room| {
            let (id, cell) = journal.add_cell(tag, fields)?;
            Some(complete(Node::new(journal, key, id, cell)).leak(room))
        });
        node.inspect(|node| self.index.insert(node)).or_else(|| journal.lose_one())
    }

    #[inline(always)]
    pub(super) fn open(&mut self, node: &'static Node, now: Ticks, resumed: bool) -> Option<Frame> {
        if self.depth + 1 >= self.stack.len() {
            self.grow_stack()?;
        }
        let token = self.next_token;
        self.next_token = token.saturating_add(1);
        self.push(Open { node, token: token.get() }, now, resumed);
        if !resumed {
            add(&node.cell[node::CALLS], 1);
        }
        Some(Frame(token))
    }

    /// As [`Lane::open`], for one of the several slices of a call.
    #[inline(always)]
    pub(super) fn open_part(
        &mut self,
        node: &'static Node,
        now: Ticks,
        resumed: bool,
    ) -> Option<Frame> {
        let token = self.open(node, now, resumed)?.0 | PART_OF_CALL;
        self.stack.get_mut(self.depth)?.token = token.get();
        Some(Frame(token))
    }

    #[cold]
    #[inline(never)]
    fn grow_stack(&mut self) -> Option<()> {
        let larger = Slab::new(2 * self.stack.len(), |at| self.stack[at.min(self.depth)]);
        self.stack = larger.or_else(|| self.journal.lose_one())?;
        Some(())
    }

    #[inline(always)]
    fn push(&mut self, open: Open, now: Ticks, resumed: bool) {
        self.write_start(open.node.number, now, resumed);
        self.depth += 1;
        if let Some(slot) = self.stack.get_mut(self.depth) {
            *slot = open;
        }
        self.set_top(open.node);
    }

    #[inline(always)]
    pub(super) fn close(&mut self, frame: Frame, now: Ticks, how: u16) {
        match self.stack.get(self.depth) {
            Some(open) if open.token == frame.0.get() => self.pop(now, how),
            _ => self.close_out_of_order(frame, now, how),
        }
    }

    #[inline(always)]
    fn pop(&mut self, now: Ticks, how: u16) {
        if how == word::END {
            add(&self.top.cell[node::ENDED], 1);
        }
        self.write_end(now, how);
        self.depth -= 1;
        if let Some(below) = self.stack.get(self.depth) {
            self.set_top(below.node);
        }
    }

    #[cold]
    #[inline(never)]
    fn close_out_of_order(&mut self, frame: Frame, now: Ticks, how: u16) {
        let Some(at) = self.position(frame) else { return };
        let top = self.depth;
        if top - at > MOST_SPLIT {
            return self.end_later(at, now);
        }
        while self.depth > at {
            self.pop_for_good_or_pause(now);
        }
        self.pop(now, how);
        while self.depth > 0 && self.stack[self.depth].is_overdue() {
            self.pop_for_good_or_pause(now);
        }
        for above in at + 1..=top {
            self.reopen(self.stack[above], now);
        }
    }

    /// Spans that end in the order they began, as in a queue of requests, never uncover the overdue
    /// ones. Those are all ended once that splits no more spans than it ends.
    fn end_later(&mut self, at: usize, now: Ticks) {
        self.journal.lose(loss::LATE_END, 1);
        self.stack[at].token = OVERDUE;
        self.stack[at + 1].token |= ABOVE_OVERDUE;
        self.overdue += 1;
        let top = self.depth;
        if 2 * self.overdue > top {
            while self.overdue > 0 {
                self.pop_for_good_or_pause(now);
            }
            for above in self.depth + 1..=top {
                self.reopen(self.stack[above], now);
            }
        }
    }

    /// Where in the stack a span is, if it is open.
    pub(super) fn position(&self, frame: Frame) -> Option<usize> {
        let is_it = |open: &Open| open.token & !ABOVE_OVERDUE == frame.0.get();
        self.stack[..=self.depth].iter().rposition(is_it)
    }

    fn pop_for_good_or_pause(&mut self, now: Ticks) {
        let overdue = self.stack[self.depth].is_overdue();
        self.overdue -= usize::from(overdue);
        self.pop(now, if overdue && self.top.counts_calls() { word::END } else { word::PAUSE });
    }

    /// Goes on with a paused span under the current top. Its call is counted where it will end.
    fn reopen(&mut self, paused: Open, now: Ticks) {
        let token = paused.token & !ABOVE_OVERDUE;
        let node = match (paused.node.site, paused.node.origin) {
            _ if token == OVERDUE => None,
            (Some(site), _) => self.child(site),
            (None, origin) => origin.and_then(|origin| self.link(origin)),
        };
        let Some(node) = node else { return };
        self.push(Open { node, token }, now, true);
        if node.counts_calls() && token & PART_OF_CALL == 0 {
            add(&node.cell[node::CALLS], 1);
            add(&paused.node.cell[node::CALLS], u64::MAX);
        }
    }

    #[inline(always)]
    fn set_top(&mut self, node: &'static Node) {
        self.top = node;
        self.cell[lane::TOP].store(node.id.0.into(), Relaxed);
    }

    /// Gives the time since the last event to the innermost span.
    #[inline(always)]
    pub(super) fn spend(&mut self, ticks: u64) {
        self.last = self.last.wrapping_add(ticks);
        self.cell[lane::LAST].store(self.last, Relaxed);
        add(&self.top.cell[node::SELF_TICKS], ticks);
    }
}
