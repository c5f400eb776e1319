//! Growing a lane's call tree: the first visit to a call path, or to a context.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::heap::Room;
use super::lane::Lane;
use super::node::{Key, Node, address, subkey};
use super::origin::Origin;
use super::path::Path;
use crate::format::Id;
use crate::format::cell::{self, Cell, node};
use crate::{Site, SiteKind};

/// Every lane may have this many nodes, whatever the others have taken.
const OWN_NODES: u32 = 64;

impl Lane {
    /// The node for a call of `site` from the innermost span. It must be pushed next.
    pub(super) fn callee(&mut self, site: &'static Site) -> Option<&'static Node> {
        match self.index.get((self.top.scope, address(site))) {
            Some(node) => Some(node),
            None if self.has_room_for(site)? => self.new_callee(site),
            None => self.folded_callee(site),
        }
    }

    /// Whether a call of `site` from the innermost span may have a node of its own. `None` if the
    /// site is not recorded.
    pub(super) fn has_room_for(&self, site: &'static Site) -> Option<bool> {
        if self.top.folds {
            return Some(false);
        }
        let (paths, known) = (&self.journal.paths, self.journal.known_site(site)?);
        let Some(caller) = self.top.path.filter(|_| known.has_path.load(Relaxed)) else {
            return Some(true);
        };
        Some(match paths.get(Path::key(Some(caller), site)) {
            Some(path) => self.is_free(path) || self.has_room_for_node(),
            None => self.has_room_for_node() && paths.has_room_for_path(caller, site),
        })
    }

    /// A node for a site's first path takes no more room than folding the call would.
    fn is_free(&self, path: &Path) -> bool {
        path.is_first && !self.top.is_in_nested_context
    }

    fn has_room_for_node(&self) -> bool {
        self.nodes < OWN_NODES || self.journal.paths.has_room_for_node()
    }

    pub(super) fn new_callee(&mut self, site: &'static Site) -> Option<&'static Node> {
        let (journal, parent) = (self.journal, self.top.scope());
        let known = journal.known_site(site)?;
        let mut above = std::iter::successors(Some(parent), |node| node.parent);
        let recursive = above.any(|node| node.site.is_some_and(|it| ptr::eq(it, site)));
        let repeats = parent.path.is_some_and(|caller| caller.repeats(site));
        let flags =
            if recursive { node::RECURSIVE } else { 0 } | if repeats { node::REPEATS } else { 0 };
        let path_key = Path::key(parent.path, site);
        let new_path = |id| {
            let mut path = Path::new(journal, path_key, id, parent.path, site);
            path.is_first = !known.has_path.swap(true, Relaxed);
            path
        };
        let links = cell::pair(parent.id.0, flags);
        let key = (parent.scope, address(site));
        let node = self.new_span_node(key, site, links, (path_key, new_path), |node| Node {
            scope: if repeats && parent.site.is_some() { parent.scope } else { 0 },
            parent: Some(parent),
            recursive,
            is_in_nested_context: parent.is_in_nested_context,
            ..node
        })?;
        if !node.path.is_some_and(|path| self.is_free(path)) {
            journal.paths.count_node();
        }
        Some(node)
    }

    /// Adds a node for a site, and its path if no lane has taken that yet.
    pub(super) fn new_span_node(
        &mut self,
        key: Key,
        site: &'static Site,
        links: u64,
        (path_key, new_path): (Key, impl FnOnce(Id) -> Path),
        complete: impl FnOnce(Node) -> Node,
    ) -> Option<&'static Node> {
        let (journal, number, lane) = (self.journal, self.nodes, self.id);
        let tag = (cell::NODE, journal.site(site)?.0);
        let fields = [(node::LINKS, links), (node::PLACE, cell::pair(lane.0, number))];
        let is_polled = matches!(site.info().kind, SiteKind::Async | SiteKind::Kernel);
        let add = || journal.add_cells(tag, 1 + usize::from(is_polled), &fields);
        // A cell with no node would share its number with the next, so memory is taken first.
        let node = self.index.reserve().and_then(|()| Room::new()).and_then(|room| {
            let mut added = None;
            let make = || add().map(|cells| new_path(added.insert(cells).0));
            let path = Some(journal.paths.get_or_insert(path_key, make)?);
            let (id, cells) = added.or_else(add)?;
            let (node, second_cell) = (Node::new(journal, key, id, cells.first()?), cells.get(1));
            Some(
                complete(Node { number, lane, path, site: Some(site), second_cell, ..node })
                    .leak(room),
            )
        });
        self.nodes += u32::from(node.is_some());
        node.inspect(|node| self.show_node(node));
        node.inspect(|node| self.index.insert(node)).or_else(|| journal.lose_one())
    }

    /// The node for entering `origin` from the innermost span. It must be pushed next.
    pub(super) fn link(&mut self, origin: &Origin) -> Option<&'static Node> {
        if let (Some(path), None, false) = (origin.path, origin.tail, self.top.folds) {
            let key = (self.top.scope, address(path));
            if let known @ Some(_) = self.index.get(key) {
                return known;
            }
            if path.is_first && self.depth == 0 {
                return self.new_link(key, Some(path));
            }
            if self.has_room_for_node() {
                self.journal.paths.count_node();
                return self.new_link(key, Some(path));
            }
        }
        self.begin_folded_context(origin)?;
        let key = (self.top.scope, subkey::FOLDED_CONTEXT);
        self.index.get(key).or_else(|| self.new_link(key, None))
    }

    /// With no path, the node stands for every context whose spans are folded.
    fn new_link(&mut self, key: Key, path: Option<&'static Path>) -> Option<&'static Node> {
        let (parent, number, is_nested) = (self.top.scope(), self.nodes, self.depth > 0);
        let fields = [
            (node::LINKS, cell::pair(parent.id.0, path.map_or(0, |path| path.id.0))),
            (node::PLACE, cell::pair(self.id.0, number)),
        ];
        self.insert(key, (cell::NODE, 0), &fields, |node| Node {
            // Entering the stack that is open already leads to the same callees.
            scope: if path.is_some_and(|path| parent.is_on(path)) { parent.scope } else { 0 },
            number,
            path,
            parent: Some(parent),
            folds: path.is_none(),
            is_folded: parent.is_folded,
            is_in_nested_context: is_nested,
            ..node
        })
        .inspect(|_| self.nodes += 1)
        .inspect(|node| self.show_node(node))
    }

    /// Adds a cell to the journal, and a node for it to the index.
    pub(super) fn insert(
        &mut self,
        key: Key,
        tag: (u8, u32),
        fields: &[(usize, u64)],
        complete: impl FnOnce(Node) -> Node,
    ) -> Option<&'static Node> {
        self.insert_cells(key, tag, 1, fields, complete)
    }

    /// As [`Lane::insert`], for an entry of one cell or two.
    pub(super) fn insert_cells(
        &mut self,
        key: Key,
        tag: (u8, u32),
        count: usize,
        fields: &[(usize, u64)],
        complete: impl FnOnce(Node) -> Node,
    ) -> Option<&'static Node> {
        let journal = self.journal;
        let node = self.index.reserve().and_then(|()| Room::new()).and_then(|room| {
            let (id, cells) = journal.add_cells(tag, count, fields)?;
            let node = Node::new(journal, key, id, cells.first()?);
            Some(complete(Node { second_cell: cells.get(1), ..node }).leak(room))
        });
        node.inspect(|node| self.index.insert(node)).or_else(|| journal.lose_one())
    }

    /// The cell under `key` that belongs to the node `owner`, added if need be.
    pub(super) fn total(&mut self, key: Key, tag: (u8, u32), owner: Id) -> Option<&'static Cell> {
        let fields = [(cell::total::OWNER, owner.0.into())];
        Some(self.index.get(key).or_else(|| self.insert(key, tag, &fields, |node| node))?.cell)
    }
}
