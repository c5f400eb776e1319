//! The process's call paths, which all lanes share, and the budget that bounds them.

use std::hash::BuildHasher;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::journal::Journal;
use super::node::{Key, address};
use super::peers::Peers;
use super::registry::Registry;
use crate::format::Id;
use crate::{Site, SiteKind};

/// Any path may be added while there are fewer than half this many. The other half is kept for
/// shallow ones. The first path to each site is not counted.
const PATH_BUDGET: usize = 24 << 10;
/// The longest path, unless it is the first to its site.
const MOST_DEPTH: usize = 256;
/// The same for the lanes' nodes: each thread that takes a path has its own.
const NODE_BUDGET: usize = 1 << 16;
/// Under a small size cap there is one node for this many bytes, which leaves room for its totals.
const CAP_BYTES_PER_NODE: u64 = 2048;

/// A site, as reached through one chain of callers on whatever threads. Never changed or freed.
pub struct Path {
    key: Key,
    pub journal: &'static Journal,
    /// The first node that took it.
    pub id: Id,
    pub site: &'static Site,
    pub caller: Option<&'static Path>,
    /// The innermost `#[profile_kernel]`.
    pub kernel_site: Option<&'static Site>,
    /// No path led to its site before.
    pub is_first: bool,
    /// Its site was open when a graph was captured, and its callers lead to that graph's launch.
    pub is_joined: bool,
    /// If it stands for a site's folded calls: the site's number among those that have any.
    pub folded: Option<usize>,
    depth: usize,
    /// A Bloom filter of its sites.
    sites: u64,
}

fn filter_bit(site: &Site) -> u64 {
    1 << (address(site).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58)
}

pub fn as_kernel(site: &'static Site) -> Option<&'static Site> {
    Some(site).filter(|site| site.info().kind == SiteKind::Kernel)
}

impl Path {
    pub fn new(
        journal: &'static Journal,
        key: Key,
        id: Id,
        caller: Option<&'static Self>,
        site: &'static Site,
    ) -> Self {
        Self {
            key,
            journal,
            id,
            site,
            caller,
            kernel_site: as_kernel(site).or_else(|| caller?.kernel_site),
            is_first: false,
            is_joined: false,
            folded: None,
            depth: 1 + caller.map_or(0, |caller| caller.depth),
            sites: filter_bit(site) | caller.map_or(0, |caller| caller.sites),
        }
    }

    /// The key of the path on which `caller` calls `site`. A site that calls itself gets one
    /// further path, which all the deeper calls share.
    pub fn key(caller: Option<&'static Self>, site: &'static Site) -> Key {
        match caller {
            Some(caller) if caller.repeats(site) => caller.key,
            _ => (caller.map_or(0, address), address(site)),
        }
    }

    /// Whether this is that further path of `site`.
    pub fn repeats(&self, site: &Site) -> bool {
        ptr::eq(self.site, site) && self.caller.is_some_and(|caller| ptr::eq(caller.site, site))
    }

    /// This path and its callers, innermost first.
    pub fn callers(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), |path| path.caller)
    }

    pub fn contains(&'static self, site: &Site) -> bool {
        self.sites & filter_bit(site) != 0 && self.callers().any(|path| ptr::eq(path.site, site))
    }
}

pub struct Paths {
    known: Registry<Path>,
    /// How much of each budget is spent. Threads that race may overspend by one each.
    paths: AtomicUsize,
    nodes: AtomicUsize,
    node_budget: usize,
    pub peers: OnceLock<Peers>,
}

impl Paths {
    pub fn new(buckets: usize, cap: u64) -> Option<Self> {
        let node_budget = NODE_BUDGET.min((cap / CAP_BYTES_PER_NODE) as usize);
        let (known, peers) = (Registry::new(buckets)?, OnceLock::new());
        Some(Self { known, paths: 0.into(), nodes: 0.into(), node_budget, peers })
    }

    pub fn get(&self, key: Key) -> Option<&'static Path> {
        self.known.get(rustc_hash::FxBuildHasher.hash_one(key), |path| path.key == key)
    }

    pub fn get_or_insert(
        &self,
        key: Key,
        make: impl FnOnce() -> Option<Path>,
    ) -> Option<&'static Path> {
        let counted = || {
            let path = make()?;
            self.paths.fetch_add(usize::from(!path.is_first && path.folded.is_none()), Relaxed);
            Some(path)
        };
        let hash = rustc_hash::FxBuildHasher.hash_one(key);
        self.known.get_or_insert(hash, |path| path.key == key, counted)
    }

    /// Whether `caller` may have a new path to `site`. Recursion gets half as far, since it is
    /// what makes paths without end.
    pub fn has_room_for_path(&self, caller: &'static Path, site: &Site) -> bool {
        let (depth, count) = (caller.depth + 1, self.paths.load(Relaxed));
        let allowed = PATH_BUDGET / 2 + PATH_BUDGET / depth;
        let is_mutual = || !ptr::eq(caller.site, site) && caller.contains(site);
        depth <= MOST_DEPTH && count < allowed && (count < allowed / 2 || !is_mutual())
    }

    pub fn has_room_for_node(&self) -> bool {
        self.nodes.load(Relaxed) < self.node_budget
    }

    pub fn count_node(&self) {
        self.nodes.fetch_add(1, Relaxed);
    }
}
