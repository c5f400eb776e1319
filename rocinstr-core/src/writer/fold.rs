//! Calls past the budget of paths.
//!
//! Such a call, and every call inside it, is counted by its site alone. A site has two nodes for
//! that: one for calls inside another call of it, and one for the others, whose lengths add up to
//! its total. The span that the first folded call was made from keeps their sum.

use std::hash::BuildHasher;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::heap::Slab;
use super::lane::{Lane, add};
use super::node::{Node, address, subkey};
use super::origin::{INLINE_SITES, Origin, Tail};
use super::path::{Path, as_kernel};
use super::registry::Registry;
use crate::Site;
use crate::format::Lost;
use crate::format::cell::{self, Cell, folded, node};

/// The most list entries for open sites that have no bit.
const MOST_LISTED: usize = 1 << 16;

/// In place of a caller, in the keys of a site's two nodes and paths.
const OUTER: usize = 1;
const INNER: usize = 2;

/// What the lanes share of folding.
pub struct FoldedSites {
    count: AtomicUsize,
    by_number: Slab<OnceLock<&'static Path>>,
    tails: Registry<Tail>,
    listed: AtomicUsize,
}

impl FoldedSites {
    pub fn new(buckets: usize) -> Option<Self> {
        Some(Self {
            count: 0.into(),
            by_number: Slab::new(INLINE_SITES, |_| OnceLock::new())?,
            tails: Registry::new(buckets)?,
            listed: 0.into(),
        })
    }

    /// The one copy of a list's entry. A new one that `is_counted` must be within the limit.
    fn intern(&self, tail: Tail, is_counted: bool) -> Option<&'static Tail> {
        let key =
            |it: &Tail| (it.path.map(address), it.kernel_site.map(address), it.rest.map(address));
        let make =
            || (!is_counted || self.listed.fetch_add(1, Relaxed) < MOST_LISTED).then_some(tail);
        let hash = rustc_hash::FxBuildHasher.hash_one(key(&tail));
        self.tails.get_or_insert(hash, |known| key(known) == key(&tail), make)
    }
}

/// What is known of the stack at one depth, where it is folded.
#[derive(Clone, Copy, Default)]
pub(super) struct Fold {
    /// Where folding began, or the context that was entered since; with the bits now set.
    pub origin: Origin,
    /// The innermost folded annotation and `#[profile_kernel]`.
    owner: Option<&'static Path>,
    kernel_site: Option<&'static Site>,
    /// The depth of the innermost call whose site has no bit, or 0.
    unlisted: usize,
    /// The sum that these folded calls count towards.
    sum: Option<&'static Cell>,
}

impl Lane {
    /// The node for a folded call of `site`. It must be pushed next.
    pub(super) fn folded_callee(&mut self, site: &'static Site) -> Option<&'static Node> {
        let outer = self.folded_node(site, OUTER)?;
        let mut fold = match self.top.folds {
            true => self.folds[self.depth],
            false => Fold { origin: Origin::at(self.top.path), ..Fold::default() },
        };
        if !self.top.is_folded {
            let below = self.top.scope();
            fold.sum = self.total((address(below), subkey::FOLDED), (cell::FOLDED, 0), below.id);
        }
        let (path, depth) = (outer.path?, self.depth + 1);
        let number = path.folded?;
        let is_open = match fold.origin.open.get(number / 64) {
            Some(word) => word & 1 << (number % 64) != 0,
            None => self.unlisted(&fold).chain(fold.origin.listed()).any(|it| ptr::eq(it, path)),
        };
        let node = if is_open || fold.origin.path.is_some_and(|path| path.contains(site)) {
            self.folded_node(site, INNER)?
        } else {
            match fold.origin.open.get_mut(number / 64) {
                Some(word) => *word |= 1 << (number % 64),
                None => fold.unlisted = depth,
            }
            outer
        };
        if site.info().kind.is_annotation() {
            (fold.owner, fold.kernel_site) = (node.path, as_kernel(site).or(fold.kernel_site));
        }
        self.folds.set(depth, fold).or_else(|| self.journal.lose_one())?;
        Some(node)
    }

    fn folded_node(&mut self, site: &'static Site, which: usize) -> Option<&'static Node> {
        let (journal, key, recursive) = (self.journal, (which, address(site)), which == INNER);
        if let known @ Some(_) = self.index.get(key) {
            return known;
        }
        let sites = &journal.folded;
        let new_path = |id| {
            let mut path = Path::new(journal, key, id, None, site);
            path.folded =
                Some(if recursive { usize::MAX } else { sites.count.fetch_add(1, Relaxed) });
            path
        };
        let links = cell::pair(0, node::FOLDED | if recursive { node::RECURSIVE } else { 0 });
        let complete = |node| Node { recursive, folds: true, is_folded: true, ..node };
        let node = self.new_span_node(key, site, links, (key, new_path), complete)?;
        let path = node.path?;
        sites.by_number.get(path.folded?).map(|slot| slot.set(path));
        Some(node)
    }

    /// Prepares for a context whose spans are all folded, and whose node is pushed next.
    pub(super) fn begin_folded_context(&mut self, origin: &Origin) -> Option<()> {
        let Tail { path: owner, kernel_site, .. } = origin.tail.copied().unwrap_or_default();
        let sum = if self.top.is_folded { self.folds[self.depth].sum } else { None };
        let fold = Fold { origin: *origin, owner, kernel_site, unlisted: 0, sum };
        self.folds.set(self.depth + 1, fold).or_else(|| self.journal.lose_one())
    }

    /// Counts a call in the sum of folded ones, if the innermost span is one.
    pub(super) fn count_folded_call(&self) {
        if let Some(sum) = self.top.is_folded.then(|| self.folds[self.depth].sum).flatten() {
            add(&sum[folded::CALLS], 1);
        }
    }

    /// Adds the innermost span's length to that sum, if folding began with it.
    pub(super) fn count_folded_time(&self, now: u64) {
        if self.top.is_folded
            && !self.stack[self.depth - 1].node.is_folded
            && let Some(sum) = self.folds[self.depth].sum
        {
            add(
                &sum[folded::TICKS],
                now.max(self.last).wrapping_sub(self.stack[self.depth].start()),
            );
        }
    }

    /// The open sites of this thread that have no bit.
    fn unlisted(&self, fold: &Fold) -> impl Iterator<Item = &'static Path> {
        let some = |depth: usize| Some(depth).filter(|depth| *depth > 0);
        let next = move |&depth: &usize| {
            self.stack[depth - 1].node.folds.then(|| self.folds[depth - 1].unlisted).and_then(some)
        };
        std::iter::successors(some(fold.unlisted), next).filter_map(|at| self.stack[at].node.path)
    }

    #[cold]
    #[inline(never)]
    pub(super) fn folded_origin(&self) -> Origin {
        let (fold, sites) = (&self.folds[self.depth], &self.journal.folded);
        let head = Tail { path: fold.owner, kernel_site: fold.kernel_site, rest: None };
        let inherited = fold.origin.tail.and_then(|tail| tail.rest);
        let list =
            |rest, path| sites.intern(Tail { path, kernel_site: None, rest }, true).map(Some);
        let whole = (self.unlisted(fold).map(Some).try_fold(inherited, list))
            .and_then(|rest| sites.intern(Tail { rest, ..head }, rest.is_some()));
        let tail = whole.or_else(|| {
            self.journal.lose(Lost::FoldedCallers, 1);
            sites.intern(head, false)
        });
        Origin { tail, ..fold.origin }
    }

    /// Gives device time to the callers of a folded launch. Its owner has it already.
    #[cold]
    #[inline(never)]
    pub(super) fn credit_folded_callers(&mut self, origin: &Origin, ticks: u64) {
        let numbered = self.journal.folded.by_number.iter().enumerate();
        let numbered =
            numbered.filter(|(number, _)| origin.open[number / 64] & 1 << (number % 64) != 0);
        let open = numbered.filter_map(|(_, path)| path.get().copied()).chain(origin.listed());
        for caller in open.chain(origin.path) {
            if origin.owner().is_some_and(|owner| !ptr::eq(owner, caller))
                && let Some(sum) =
                    self.total((address(caller), subkey::FOLDED), (cell::FOLDED, 0), caller.id)
            {
                add(&sum[folded::DEVICE_TICKS], ticks);
            }
        }
    }
}
