//! What one thread can see of the others' open spans.
//!
//! It reads the stacks that the lanes keep in the journal anyway, so a span pays nothing for it.
//! Those may change while they are read: an answer was true a moment ago, and no more than that.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::lane::Lane;
use super::node::Node;
use super::origin::Origin;
use super::path::Path;
use super::registry::Registry;
use crate::format::Id;
use crate::format::cell::{self, Slot, lane, stack};
use crate::sync::own::{AtomicU64, Ordering::Relaxed};

/// The lanes of a running program. An importer's journal has none.
pub struct Peers {
    lanes: Registry<Peer>,
    deeper: Registry<Deeper>,
    /// The path of each node that is not folded.
    paths: Registry<(Id, &'static Path)>,
}

/// A lane, as other threads see it.
pub struct Peer {
    id: Id,
    entry: &'static [AtomicU64],
}

/// The slots that a lane's stack gained when it had `below`.
struct Deeper {
    lane: Id,
    below: usize,
    slots: &'static [Slot],
}

/// A thread's innermost open span.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub origin: Origin,
    /// When it began, which tells one call from the next.
    pub start: u64,
}

impl Peer {
    /// The thread that has the lane, or had it last.
    pub fn tid(&self) -> u32 {
        self.entry[lane::TID].load(Relaxed) as u32
    }
}

impl Peers {
    fn new() -> Option<Self> {
        let (lanes, deeper) = (Registry::new(8)?, Registry::new(64)?);
        Some(Self { lanes, deeper, paths: Registry::new(2048)? })
    }

    pub fn all(&self) -> impl Iterator<Item = &'static Peer> {
        self.lanes.values()
    }

    /// The innermost open span of a lane that is not folded.
    pub fn innermost(&self, peer: &Peer) -> Option<Sighting> {
        let sight = |slot: &Slot| {
            let node = Id(slot[stack::NODE].load(Relaxed) as u32);
            let (_, path) = self.paths.get(node.0.into(), |(id, _)| *id == node)?;
            Some(Sighting {
                origin: Origin::at(Some(path)),
                start: slot[stack::START].load(Relaxed),
            })
        };
        let open = || self.slots(peer).take_while(|slot| slot[stack::NODE].load(Relaxed) != 0);
        sight(open().last()?).or_else(|| open().filter_map(sight).last())
    }

    fn slots(&self, peer: &Peer) -> impl Iterator<Item = &'static Slot> {
        let (lane, mut below) = (peer.id, 0);
        let mut first = Some(peer.entry[lane::FIRST_SLOTS * cell::WORDS..].as_chunks().0);
        let next = move || {
            let is_next = |it: &Deeper| (it.lane, it.below) == (lane, below);
            let deeper =
                || Some(self.deeper.get(FxBuildHasher.hash_one((lane, below)), is_next)?.slots);
            first.take().or_else(deeper).inspect(|slots| below += slots.len())
        };
        std::iter::from_fn(next).flatten()
    }
}

impl Lane {
    /// Lets other threads see this lane's spans. Call it before the lane's first.
    pub(crate) fn join_peers(&self) {
        let shared = &self.journal.paths.peers;
        if shared.get().is_none() {
            Peers::new().map(|peers| shared.set(peers));
        }
        if let Some(peers) = self.peers() {
            let peer = || Some(Peer { id: self.id, entry: self.entry });
            peers.lanes.get_or_insert(self.id.0.into(), |it| it.id == self.id, peer);
        }
    }

    pub(crate) fn peers(&self) -> Option<&'static Peers> {
        self.journal.paths.peers.get()
    }

    pub(super) fn show_node(&self, node: &Node) {
        if let (Some(peers), Some(path), false) = (self.peers(), node.path, node.is_folded) {
            peers.paths.get_or_insert(node.id.0.into(), |_| false, || Some((node.id, path)));
        }
    }

    pub(super) fn show_slots(&self, below: usize, slots: &'static [Slot]) {
        if let Some(peers) = self.peers() {
            let deeper = || Some(Deeper { lane: self.id, below, slots });
            peers.deeper.get_or_insert(FxBuildHasher.hash_one((self.id, below)), |_| false, deeper);
        }
    }
}
