//! The journal's first 4,096 bytes, as indices of 64-bit words.

pub const WORDS: usize = 512;
pub const SIGNATURE: u64 = u64::from_le_bytes(*b"rocinstr");

pub const MAGIC: usize = 0;
pub const VERSION: usize = 1;
/// Seeds the checksum of block heads, so that recorded text cannot pose as one.
pub const SALT: usize = 2;
/// Nanoseconds per tick, as the bits of an `f64`. Refined as the run gets longer.
pub const TICK_NS: usize = 3;
/// When the process began a normal exit; 0 before.
pub const EXITED_AT: usize = 4;
/// The file is known to have been at least this long.
pub const WRITTEN: usize = 5;
/// The tables are known to have had at least this many cells in use.
pub const CELLS: usize = 6;
/// In a copy of a running process's journal: when it was saved. Otherwise 0.
pub const SAVED_AT: usize = 7;
/// In such a copy: the time before which its events do not count.
pub const SAVED_SINCE: usize = 8;
/// When a watcher outside the process last saw it alive. Otherwise 0.
pub const SEEN_AT: usize = 9;
/// Not 0 if the watcher saw it die then: 1 more than the signal, or 1 if none is known.
pub const DIED: usize = 10;
/// 1 more than its exit status, or 0 if that is not known.
pub const STATUS: usize = 11;
/// The latest [request](super::switch) for a mode; 0 before version 3.
pub const MODE: usize = 12;
/// Not 0 if another copy of rocinstr in the same process, as in a plug-in, began a journal first.
pub const FURTHER_COPY: usize = 15;

/// One word a table: see [`table_entry`]. Ids count cells through the tables in order, from 1.
pub const DIRECTORY: std::ops::Range<usize> = 16..112;

/// Slots of a count and a zero-padded reason. They are here so that a full disk can be counted.
pub const LOSSES: std::ops::Range<usize> = 112..WORDS;
pub const LOSS_WORDS: usize = 16;

static_assertions::const_assert_eq!((LOSSES.end - LOSSES.start) % LOSS_WORDS, 0);

pub fn table_entry(offset: u64, cells: usize) -> u64 {
    ((offset / super::ALIGN) << 24) | cells as u64
}

/// A table's offset and its count of cells.
pub fn table_place(entry: u64) -> (u64, usize) {
    ((entry >> 24) * super::ALIGN, (entry & 0xff_ffff) as usize)
}
