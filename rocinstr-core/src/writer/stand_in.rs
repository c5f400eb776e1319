//! Call paths that no span is ever on. They say how a launch came by its owner, so that totals, cuts
//! and exports keep that apart as they do any other path.

use super::lane::Lane;
use super::node::address;
use super::origin::{Launch, Origin};
use super::path::Path;
use crate::Site;
use crate::format::cell;

impl Lane {
    /// The path of `site` under `caller`, which any thread may have taken.
    pub(super) fn stand_in(
        &mut self,
        caller: Option<&'static Path>,
        site: &'static Site,
    ) -> Option<&'static Path> {
        let (journal, key) = (self.journal, (caller.map_or(0, address), address(site)));
        journal.paths.get(key).or_else(|| {
            let links = cell::pair(caller.map_or(0, |caller| caller.id.0), 0);
            // A guess must not have a launch captured or counted.
            let path = |id| {
                let mut path = Path::new(journal, key, id, caller, site);
                path.kernel_site = None;
                path
            };
            self.new_span_node(key, site, links, (key, path), |node| node)?.path
        })
    }

    /// Moves a launch to `site` under `caller`. The site's kind is no span's.
    pub fn reassign(&mut self, launch: &mut Launch, caller: Origin, site: &'static Site) {
        if caller.path.is_none_or(|path| self.owns(path))
            && let path @ Some(_) = self.stand_in(caller.path, site)
        {
            launch.origin = Origin::at(path);
        }
    }

    /// As [`Thread::new`](super::Thread::new) was told.
    pub(crate) fn thread_name(&self) -> &str {
        self.thread.name()
    }

    /// Changes whenever the open spans do.
    #[inline(always)]
    pub(crate) fn place(&self) -> usize {
        address(self.top)
    }
}

impl Launch {
    /// The spans that it belongs to.
    pub(crate) fn origin_mut(&mut self) -> &mut Origin {
        &mut self.origin
    }
}

impl Origin {
    /// Whether one of the program's own spans is open, and not only calls into a runtime.
    #[inline]
    pub fn is_annotated(&self) -> bool {
        self.stack().any(|site| site.info().kind.is_annotation())
    }

    /// Without the calls into runtimes that it ends in.
    #[inline]
    pub fn annotated(self) -> Self {
        let mut callers = self.path.into_iter().flat_map(Path::callers);
        match self.tail {
            Some(_) => self,
            None => Self::at(callers.find(|path| path.site.info().kind.is_annotation())),
        }
    }

    #[cfg(feature = "relay")]
    pub(crate) fn is_folded(&self) -> bool {
        self.tail.is_some()
    }

    /// A number that tells stacks apart: 0 for the empty one.
    #[inline]
    pub fn key(&self) -> usize {
        use std::hash::BuildHasher;
        let path = self.path.map_or(0, address);
        let folded = |tail| rustc_hash::FxBuildHasher.hash_one((path, address(tail), self.open));
        self.tail.map_or(path, |tail| folded(tail) as usize | 1)
    }

    /// Whether the stack that has this [`key`](Self::key) is one of its callers.
    #[inline]
    pub fn is_within(&self, key: usize) -> bool {
        key == 0 || self.path.into_iter().flat_map(Path::callers).any(|path| address(path) == key)
    }
}
