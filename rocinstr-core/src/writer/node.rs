//! A lane's private index of its call tree, and the handles that point into it.

use std::ptr;

use super::heap::{Room, Slab};
use super::journal::Journal;
use crate::format::cell::Cell;
use crate::format::{Id, LaunchRecord, Ticks};
use crate::{Site, SiteKind};

/// What a node is looked up by: the address of the node above, and of its site or the like.
pub type Key = (usize, usize);

/// A step of a call path, or a total that hangs from one. Never changed or freed.
#[repr(C, align(64))]
pub struct Node {
    // A span reads only these five, which share a cache line.
    pub key: Key,
    pub cell: &'static Cell,
    /// The address of the node that callees hang from: this one, or for recursion its parent.
    pub scope: usize,
    pub id: Id,
    /// What events call a span's node; for a total, its site's id.
    pub number: u32,

    pub journal: &'static Journal,
    pub site: Option<&'static Site>,
    /// The node above, on this thread.
    pub parent: Option<&'static Node>,
    /// For an entered context, where it was taken.
    pub origin: Option<&'static Node>,
    /// The innermost `#[profile_kernel]`, through contexts too.
    pub kernel_site: Option<&'static Site>,
}

pub fn address<T>(value: &T) -> usize {
    ptr::from_ref(value).addr()
}

impl Node {
    /// A node with no place in a tree yet.
    pub fn new(journal: &'static Journal, key: Key, id: Id, cell: &'static Cell) -> Self {
        let (site, parent, origin, kernel_site) = (None, None, None, None);
        Self { key, cell, scope: 0, id, number: 0, journal, site, parent, origin, kernel_site }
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

    pub fn is_at(&self, site: &Site) -> bool {
        self.site.is_some_and(|own| ptr::eq(own, site))
    }

    /// Whether each start is a call, which polls and contexts are not.
    pub fn counts_calls(&self) -> bool {
        self.site.is_some_and(|site| site.info().kind != SiteKind::Async)
    }

    /// This node and those it was called from, following contexts to where they were taken.
    fn callers(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), |node| node.origin.or(node.parent))
    }
}

/// A call stack that can be sent to another thread.
#[derive(Clone, Copy, Default)]
pub struct Origin(pub(super) Option<&'static Node>);

impl Origin {
    /// A site that is already among its callers stands for that caller, so tasks that spawn
    /// tasks cannot grow the tree without end.
    pub(super) fn at(top: &'static Node) -> Self {
        let innermost = top.scope().callers().find_map(|node| node.site);
        Self(innermost.and_then(|site| top.callers().filter(|node| node.is_at(site)).last()))
    }

    /// The open sites, innermost first.
    pub fn stack(&self) -> impl Iterator<Item = &'static Site> + use<> {
        self.0.into_iter().flat_map(Node::callers).filter_map(|node| node.site)
    }
}

impl std::fmt::Debug for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.stack().map(Site::name)).finish()
    }
}

/// The host's side of a launch, kept until the device reports on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    pub(super) origin: Origin,
    /// The launching thread.
    pub tid: u32,
    /// When it launched.
    pub at: Ticks,
}

impl Launch {
    /// The innermost `#[profile_kernel]` or `kernel!` around the launch.
    pub fn kernel_site(&self) -> Option<&'static Site> {
        self.origin.0?.kernel_site
    }

    /// The open sites, innermost first.
    pub fn stack(&self) -> impl Iterator<Item = &'static Site> + use<> {
        self.origin.stack()
    }

    /// The launch as a journal stores it.
    pub fn record(&self) -> LaunchRecord {
        let node = self.origin.0.map_or(Id::default(), |node| node.id);
        LaunchRecord { node, tid: self.tid, at: self.at }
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
