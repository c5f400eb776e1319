//! Both sides of the chunk hand-over: a writer that reuses its chunk, and a reader that copies
//! it meanwhile. Neither waits.

use super::Ticks;
use super::cell::{Cell, lane, load_acquire};
use crate::sync::own::{AtomicU16, Ordering, Publish, fence};

/// Empties a lane's chunk, whose events are in the file by now, or moves it to `offset`.
pub fn reuse(cell: &Cell, sequence: u64, offset: u64, start: Ticks) {
    cell[lane::TURN].store((2 * sequence).saturating_sub(1), Ordering::Release);
    Publish::ChunkReuse.fence();
    cell[lane::USED].store(0, Ordering::Relaxed);
    cell[lane::FROZEN].store(0, Ordering::Relaxed);
    cell[lane::CHUNK].store(offset, Ordering::Relaxed);
    cell[lane::START].store(start.0, Ordering::Relaxed);
    cell[lane::TURN].store(2 * sequence, Ordering::Release);
}

/// A lane at one instant: every chunk before `sequence` has been handed to the file, and
/// `events` is the start of the next.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub sequence: u64,
    pub start: Ticks,
    pub events: Vec<u8>,
    /// The timeline ends here although the thread went on.
    pub frozen: bool,
    /// The chunk lies outside the file.
    pub missing: bool,
}

/// Copies a lane's chunk. `map` finds a count of words at an offset of the file.
pub fn snapshot<Words: AsRef<[AtomicU16]>>(
    cell: &Cell,
    map: impl FnOnce(u64, usize) -> Option<Words>,
) -> Snapshot {
    let turn = load_acquire(&cell[lane::TURN]);
    // Read before `FROZEN`: after the freeze, it counts words that are not in the chunk.
    let used = load_acquire(&cell[lane::USED]);
    let frozen = load_acquire(&cell[lane::FROZEN]).checked_sub(1);
    let used = frozen.unwrap_or(used).min(super::block::MAX_BYTES as u64 / 2) as usize;
    let start = Ticks(cell[lane::START].load(Ordering::Relaxed));
    let events = match used {
        0 => Some(Vec::new()),
        _ => map(cell[lane::CHUNK].load(Ordering::Relaxed), used).map(|words| {
            words.as_ref().iter().flat_map(|w| w.load(Ordering::Relaxed).to_le_bytes()).collect()
        }),
    };
    fence(Ordering::Acquire);
    let turn_after = load_acquire(&cell[lane::TURN]);
    let sequence = turn_after.div_ceil(2);
    if turn_after != turn || turn % 2 == 1 {
        return Snapshot { sequence, ..Snapshot::default() };
    }
    let (frozen, missing) = (frozen.is_some(), events.is_none());
    Snapshot { sequence, start, events: events.unwrap_or_default(), frozen, missing }
}
