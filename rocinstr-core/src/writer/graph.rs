//! The callers of a graph's nodes.
//!
//! A node is captured under one call stack, and runs each time another stack launches the graph.
//! Its work goes to a path that joins the two: the launcher's spans, then the captured ones.

use std::ptr;

use super::lane::Lane;
use super::node::{Node, address};
use super::origin::{Launch, Origin};
use super::path::{Path, as_kernel};
use super::totals::{BYTES, FLOPS};
use crate::Site;
use crate::format::cell::{self, node};
use crate::format::{Record, Ticks};

/// How many nested `#[profile_kernel]`s one node can carry the amounts of.
const MOST_STATED: usize = 3;
/// Tells the key of a joined path from that of a real call of the same site.
const JOINED: usize = 4;

/// The bytes and FLOPs that one call of a `#[profile_kernel]` has stated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Amounts([f64; 2]);

/// The amounts of the span with this token, until a graph's node takes them.
pub(super) type Stated = (u64, Amounts);

/// What a graph's node remembers of the thread that captured or added it.
#[derive(Clone, Copy, Debug)]
pub struct Captured {
    pub(crate) launch: Launch,
    /// Only the first node of each call has its amounts, so they count once for a graph's launch.
    stated: [Option<(&'static Site, Amounts)>; MOST_STATED],
}

impl Captured {
    /// The launch that its work is recorded with.
    pub fn launch(&self) -> Launch {
        self.launch
    }

    /// Whether its work would be given to the same callers, with the same amounts.
    pub fn is_like(&self, other: &Self) -> bool {
        let stated = |it: &Self| it.stated.map(|it| it.map(|(site, sums)| (address(site), sums)));
        self.launch.record().node == other.launch.record().node && stated(self) == stated(other)
    }
}

impl From<Launch> for Captured {
    fn from(launch: Launch) -> Self {
        Self { launch, stated: [None; MOST_STATED] }
    }
}

impl Lane {
    /// Keeps a value of the span at this depth, in case that span is being captured.
    #[inline]
    pub(super) fn keep_stated(&mut self, depth: usize, metric: &Site, value: f64) {
        let Some(index) = [&BYTES, &FLOPS].iter().position(|it| ptr::eq(*it, metric)) else {
            return;
        };
        let token = self.token_at(depth);
        if depth >= self.stated.len() {
            self.stated.set(depth, Stated::default());
        }
        let Some((of, amounts)) = self.stated.get_mut(depth) else { return };
        if *of != token {
            (*of, *amounts) = (token, Amounts::default());
        }
        amounts.0[index] += value;
    }

    /// Notes that a launch which this thread is making becomes a node of a graph.
    pub fn capture(&mut self, launch: Launch) -> Captured {
        let mut captured = Captured::from(launch);
        let mut slots = captured.stated.iter_mut();
        for depth in (1..self.stated.len().min(self.depth + 1)).rev() {
            let (token, amounts) = self.stated[depth];
            if token == self.token_at(depth)
                && amounts != Amounts::default()
                && let Some(site) = self.stack[depth].node.site.and_then(as_kernel)
                && let Some(slot) = slots.next()
            {
                *slot = Some((site, amounts));
                self.stated[depth].1 = Amounts::default();
            }
        }
        captured
    }

    /// The node as `launcher` runs it, or adds it to another graph. Its thread and time are the
    /// launcher's. Past the budget of paths it keeps only the captured spans.
    pub fn join(&mut self, launcher: Launch, node: &Captured) -> Captured {
        let (under, captured) = (launcher.origin, node.launch.origin);
        let origin = match (captured.path, captured.tail.or(under.tail)) {
            _ if captured.is_empty() => under,
            (Some(path), None) if self.owns(path) => {
                self.joined_path(under.path, path).map_or(captured, Origin::at)
            }
            _ => captured,
        };
        Captured { launch: Launch { origin, stack: node.launch.stack, ..launcher }, ..*node }
    }

    /// For an importer: the launch, as that of a node which was captured inside `site`.
    pub fn join_site(&mut self, launch: Launch, site: &'static Site) -> Launch {
        let Origin { path, tail: None, .. } = launch.origin else { return launch };
        Launch {
            origin: self.joined_callee(path, site).map_or(launch.origin, Origin::at),
            ..launch
        }
    }

    /// Counts the amounts that a joined node carries, for one run of it.
    pub fn count_stated(&mut self, joined: &Captured, now: Ticks) {
        let launch = joined.launch;
        if !self.prepare_for_work(launch.at, now) {
            return;
        }
        for (site, amounts) in joined.stated.into_iter().flatten() {
            let mut callers = launch.origin.owner().into_iter().flat_map(Path::callers);
            let Some(path) = callers.find(|it| it.is_joined && ptr::eq(it.site, site)) else {
                continue;
            };
            for (metric, value) in [&BYTES, &FLOPS].into_iter().zip(amounts.0) {
                if value != 0.0
                    && let Some(site) = self.add_value(path.into(), metric, value)
                {
                    self.record(now, &Record::Stated { node: path.id, at: launch.at, site, value });
                }
            }
        }
    }

    /// `under`, followed by the annotations of `captured` that it does not have already.
    fn joined_path(
        &mut self,
        under: Option<&'static Path>,
        captured: &'static Path,
    ) -> Option<Option<&'static Path>> {
        let caller = captured.caller.map_or(Some(under), |it| self.joined_path(under, it))?;
        self.joined_callee(caller, captured.site)
    }

    fn joined_callee(
        &mut self,
        caller: Option<&'static Path>,
        site: &'static Site,
    ) -> Option<Option<&'static Path>> {
        let journal = self.journal;
        let key = (caller.map_or(0, address), address(site) | JOINED);
        if let Some(node) = self.index.get(key) {
            return Some(node.path);
        }
        let kind = site.info().kind;
        let is_kept = kind.is_annotation() || kind == crate::SiteKind::Inferred;
        if !is_kept || caller.is_some_and(|it| it.contains(site)) {
            return Some(caller);
        }
        let paths = &journal.paths;
        let has_room = caller.is_none_or(|caller| paths.has_room_for_path(caller, site));
        if !(has_room || paths.get(key).is_some()) || !paths.has_room_for_node() {
            return None;
        }
        let links = cell::pair(caller.map_or(0, |it| it.id.0), node::JOINED);
        let new_path = |id| {
            let mut path = Path::new(journal, key, id, caller, site);
            path.is_joined = true;
            path
        };
        let node = self.new_span_node(key, site, links, (key, new_path), |node: Node| node)?;
        paths.count_node();
        Some(node.path)
    }
}
