//! A lane's private index of its call tree.

use std::ptr;

use super::heap::{Room, Slab};
use super::histogram::{Countdown, Histogram};
use super::journal::Journal;
use super::path::Path;
use crate::format::Id;
use crate::format::cell::Cell;
use crate::{Site, SiteKind};

/// What a node is looked up by: the address of the node above, and of its site or the like.
pub type Key = (usize, usize);

/// Second halves of keys that no address can be.
pub mod subkey {
    pub const FOLDED: usize = 8;
    pub const FOLDED_CONTEXT: usize = 16;
    pub const HISTOGRAM: usize = 24;
    /// The first of several, 8 apart.
    pub const INTERLEAVING: usize = 32;
}

/// A step of a call path on one lane, or a total that hangs from one. Never moved or freed.
#[repr(C, align(64))]
pub struct Node {
    // A span and a launch read only this cache line.
    pub key: Key,
    pub cell: &'static Cell,
    /// The address of the node that callees hang from: this one, or its parent if that has the
    /// same path.
    pub scope: usize,
    pub id: Id,
    /// What events call a span's node; for a total, its site's id.
    pub number: u32,
    /// Its call path; for an entered context, where that was taken.
    pub path: Option<&'static Path>,
    pub countdown: Countdown,
    pub lane: Id,
    /// Its site was already open.
    pub recursive: bool,
    /// Its callees are folded.
    pub folds: bool,
    /// It is a folded call, or a context inside one.
    pub is_folded: bool,
    /// It is in a context that was entered inside a span, so a lane may have many like it.
    pub is_in_nested_context: bool,

    /// For a span's node, the sums over its futures, if its site may have any.
    pub second_cell: Option<&'static Cell>,
    pub histogram: Histogram,
    pub journal: &'static Journal,
    pub site: Option<&'static Site>,
    /// The node above, on this thread.
    pub parent: Option<&'static Node>,
}

static_assertions::const_assert_eq!(size_of::<Node>(), 128);

pub fn address<T>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

impl Node {
    /// A node with no place in a tree yet.
    pub fn new(journal: &'static Journal, key: Key, id: Id, cell: &'static Cell) -> Self {
        Self {
            key,
            cell,
            scope: 0,
            id,
            number: 0,
            path: None,
            second_cell: None,
            lane: Id::default(),
            countdown: Countdown::default(),
            histogram: Histogram::default(),
            recursive: false,
            folds: false,
            is_folded: false,
            is_in_nested_context: false,
            journal,
            site: None,
            parent: None,
        }
    }

    pub fn leak(self, room: Room<Self>) -> &'static Self {
        let node = room.leak(self);
        if node.scope == 0 {
            node.scope = address(node);
        }
        node
    }

    /// The node that callees hang from.
    pub fn scope(&'static self) -> &'static Self {
        self.parent.filter(|_| self.scope != address(self)).unwrap_or(self)
    }

    #[inline]
    pub fn is_on(&self, path: &Path) -> bool {
        self.path.is_some_and(|own| ptr::eq(own, path))
    }

    /// Whether each start is a call, which polls and contexts are not.
    pub fn counts_calls(&self) -> bool {
        self.site.is_some_and(|site| site.info().kind != SiteKind::Async)
    }
}

/// A hash table of nodes, kept sparse so that the first probe nearly always hits.
pub struct Index {
    slots: Slab<&'static Node>,
    /// Fills the empty slots, so the first probe needs no test for emptiness.
    vacant: &'static Node,
    count: usize,
}

impl Index {
    /// `vacant` must have a key that is never looked up.
    pub fn new(vacant: &'static Node) -> Option<Self> {
        Some(Self { slots: Slab::new(32, |_| vacant)?, vacant, count: 0 })
    }

    #[inline(always)]
    fn home(&self, key: Key) -> usize {
        (key.0.wrapping_mul(3) ^ key.1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
    }

    #[inline(always)]
    fn slot(&self, at: usize) -> &'static Node {
        let slots = &*self.slots;
        // SAFETY: the length is a power of two, so the masked index is below it.
        unsafe { *slots.as_ptr().wrapping_add(at & (slots.len() - 1)) }
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&'static Node> {
        let mut at = self.home(key);
        loop {
            let node = self.slot(at);
            if node.key.0 == key.0 && node.key.1 == key.1 {
                return Some(node);
            }
            std::hint::cold_path();
            if ptr::eq(node, self.vacant) {
                return None;
            }
            at += 1;
        }
    }

    /// Makes room for one more node.
    pub fn reserve(&mut self) -> Option<()> {
        if 4 * self.count >= self.slots.len() {
            let vacant = self.vacant;
            let larger = Slab::new(2 * self.slots.len(), |_| vacant)?;
            let old = std::mem::replace(&mut self.slots, larger);
            self.count = 0;
            old.iter().filter(|node| !ptr::eq(**node, vacant)).for_each(|node| self.insert(node));
        }
        Some(())
    }

    pub fn insert(&mut self, node: &'static Node) {
        let mut at = self.home(node.key);
        while !ptr::eq(self.slot(at), self.vacant) {
            at += 1;
        }
        let mask = self.slots.len() - 1;
        self.slots[at & mask] = node;
        self.count += 1;
    }
}
