//! The entries of a table. Each takes a whole number of cells and starts with a [`Tag`]; the
//! first zero tag ends the table.

use super::{Definition, Id};
use crate::sync::own::{AtomicU64, Ordering};

/// Words in a cell: one cache line, so threads never share one.
pub const WORDS: usize = 8;
pub type Cell = [AtomicU64; WORDS];

/// Claimed but not yet filled in.
pub const PENDING: u8 = 1;
/// The tag's subject is a length; that many bytes of a `Definition` follow the tag.
pub const DEFINITION: u8 = 2;
pub const NODE: u8 = 3;
pub const WORK_TOTAL: u8 = 4;
pub const VALUE_TOTAL: u8 = 5;
pub const LANE: u8 = 6;
pub const STACK: u8 = 7;
pub const FOLDED: u8 = 8;
/// The subject is an [`Interleaving`](super::Interleaving); the words are those of a [`total`].
pub const INTERLEAVING: u8 = 9;
/// A part of a [`histogram`](super::histogram).
pub const HISTOGRAM: u8 = 10;
pub const FLIGHTS: u8 = 12;
pub const ESTIMATE: u8 = 13;

/// An entry's first word.
#[derive(Clone, Copy, Debug)]
pub struct Tag {
    pub kind: u8,
    pub cells: usize,
    pub subject: u32,
}

impl Tag {
    pub fn pack(self) -> u64 {
        u64::from(self.kind) | (self.cells as u64) << 8 | u64::from(self.subject) << 32
    }

    pub fn unpack(word: u64) -> Self {
        let cells = (word >> 8 & 0xff_ffff) as usize;
        Self { kind: word as u8, cells, subject: (word >> 32) as u32 }
    }
}

/// One step of one lane's call tree. The subject is its site, or 0 for an entered context.
///
/// A node's total is the sum of the self times and the [`folded`] times in and below it.
pub mod node {
    /// A pair: the parent; and flags, or for an entered context the node it was taken at.
    pub const LINKS: usize = 1;
    /// A pair: the lane, and the number that its events call this node by.
    pub const PLACE: usize = 2;
    /// The sum of the lengths of the slices that have ended. In version 1, whether it is recursive.
    pub const SLICE_TICKS: usize = 3;
    pub const CALLS: usize = 4;
    pub const ENDED: usize = 5;
    pub const SELF_TICKS: usize = 6;
    pub const WAITING_TICKS: usize = 7;

    /// Flag: the site was already open.
    pub const RECURSIVE: u32 = 1;
    /// Flag: the site called itself twice or more in a row, and this is its caller's path again.
    pub const REPEATS: u32 = 2;
    /// Flag: it stands for the site's calls that were past the budget of paths, and has no parent.
    pub const FOLDED: u32 = 4;
    /// Flag: the site was open when a graph was captured, and the parent leads to its launch.
    pub const JOINED: u32 = 8;
}

/// The second cell of a node whose site may be a future's. Both sums wrap around.
pub mod tasks {
    /// The sum of the first polls' times, over the futures that have not ended.
    pub const STARTS: usize = 0;
    /// The sum of the lengths of those that have.
    pub const LENGTHS: usize = 1;
    /// That many words further on are the amounts that other lanes add to those two.
    pub const ELSEWHERE: usize = 2;
}

/// Device work by operation, in ticks; or values by site, as the bits of `f64`s.
pub mod total {
    /// A pair: the node it belongs to, and for work the queue.
    pub const OWNER: usize = 1;
    pub const FLAGS: usize = 2;
    pub const COUNT: usize = 3;
    pub const SUM: usize = 4;
    pub const MIN: usize = 5;
    pub const MAX: usize = 6;
    pub const BYTES: usize = 7;

    /// Flag: hardware counters slowed this work.
    pub const COUNTED: u64 = 1;
    /// Flag: nobody knows which call launched it.
    pub const UNATTRIBUTED: u64 = 2;
    /// Flag: mode `light` timed a sample of this work. It has no events, and a second cell.
    pub const ESTIMATED: u64 = 4;

    /// In that cell: the launches that were not timed.
    pub const UNTIMED: usize = 0;
    /// Of the sum, in ticks squared, as the bits of an `f64`.
    pub const VARIANCE: usize = 1;
    /// By how many ticks the way of timing may have put the sum off.
    pub const DOUBT: usize = 2;
}

/// The launches of one operation, which is the subject, on one queue by one caller.
pub mod flights {
    /// A pair: the node that they belong to, and the queue.
    pub const OWNER: usize = 1;
    pub const MADE: usize = 2;
    /// How many of those have been timed or dropped.
    pub const LANDED: usize = 3;
    /// The time of the latest launch.
    pub const LATEST: usize = 4;
    /// If `SEEN` is not 0, the oldest that has not landed was running from `SINCE` until then.
    pub const SINCE: usize = 5;
    pub const SEEN: usize = 6;
    /// The definition of a fault that came while that one was first on its queue, or 0.
    pub const FAULT: usize = 7;

    /// In place of a node: nobody knows which call launched them.
    pub const UNKNOWN_OWNER: u32 = u32::MAX;

    /// How many have not landed.
    pub fn count(words: &[super::AtomicU64]) -> u64 {
        // In this order, a launch that is made and lands meanwhile cannot hide another.
        let landed = super::load_acquire(&words[LANDED]);
        super::load_acquire(&words[MADE]).saturating_sub(landed)
    }
}

/// The calls of a node, which is the subject, that mode `light` did not time. The node's times
/// include an estimate of theirs.
pub mod estimate {
    pub const SKIPPED: usize = 1;
    /// Of the sum of their self times, in ticks squared, as the bits of an `f64`.
    pub const VARIANCE: usize = 2;
    /// What long calls among them may have taken, going by those that were found.
    pub const DOUBT_NS: usize = 3;
    /// What was taken off each sample for reading the clock.
    pub const CLOCK_TICKS: usize = 4;

    /// A skipped call is found to be long if one of these intervals ends during it.
    pub const BEAT_NS: u64 = 4_000_000;
}

/// A stream of events, written by one thread at a time.
pub mod lane {
    /// Twice the chunk's sequence number; one less while the chunk is being reused.
    pub const TURN: usize = 1;
    /// Event words written to the chunk.
    pub const USED: usize = 2;
    /// The chunk's offset in the file.
    pub const CHUNK: usize = 3;
    /// The time that the chunk's first event counts from.
    pub const START: usize = 4;
    /// The time of the latest event.
    pub const LAST: usize = 5;
    /// In version 1 only: the innermost open node.
    pub const TOP: usize = 6;
    /// While it keeps no timeline: one more than the words used by then.
    pub const FROZEN: usize = 7;
    /// In its second cell: the thread's id and name.
    pub const TID: usize = 8;
    pub const NAME: std::ops::Range<usize> = 9..13;
    /// The cells from this one on hold the first slots of its [`stack`](super::stack).
    pub const FIRST_SLOTS: usize = 2;
}

/// An open span: its node, or 0 past the innermost; and when its current slice began.
pub type Slot = [AtomicU64; 2];

/// More slots of a lane's stack, from the entry's second cell on. The subject is the lane.
pub mod stack {
    /// How many slots come before these.
    pub const BELOW: usize = 1;

    /// The words of a slot.
    pub const NODE: usize = 0;
    pub const START: usize = 1;
}

/// What was folded inside a node's spans. The node is at [`total::OWNER`].
pub mod folded {
    pub const CALLS: usize = 2;
    pub const TICKS: usize = 3;
    /// The device time of what those calls launched.
    pub const DEVICE_TICKS: usize = 4;
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

pub fn unpair(word: u64) -> (u32, u32) {
    (word as u32, (word >> 32) as u32)
}

/// The entries of a table that may still be growing, with their words.
pub fn entries(table: &[AtomicU64], first: Id) -> impl Iterator<Item = (Id, Tag, &[AtomicU64])> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let tag = Tag::unpack(load_acquire(table.get(at * WORDS)?));
        let words = table.get(at * WORDS..(at + tag.cells) * WORDS).filter(|w| !w.is_empty())?;
        let id = Id(first.0.wrapping_add(at as u32));
        at += tag.cells;
        Some((id, tag, words))
    })
}

/// Only relaxed loads are allowed on a read-only mapping.
pub fn load_acquire(word: &AtomicU64) -> u64 {
    let value = word.load(Ordering::Relaxed);
    crate::sync::own::fence(Ordering::Acquire);
    value
}

pub fn load_bytes(words: &[AtomicU64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_le_bytes()).collect()
}

/// The definition in a table's entry, unless it is damaged.
pub fn definition(tag: Tag, words: &[AtomicU64]) -> Option<Definition<'static>> {
    let bytes = load_bytes(words.get(1..).filter(|_| tag.kind == DEFINITION)?);
    postcard::from_bytes(bytes.get(..tag.subject as usize)?).ok()
}
