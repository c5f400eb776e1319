//! Sharing out the journal's file among tables, chunks and blocks, under the size cap.

use std::io;

use crate::errno::Reason;
use crate::format::block::{HEAD_BYTES, Head};
use crate::format::{ALIGN, Id, Mode, Ticks, header};
use crate::os::disk;
use crate::sync::own::{AtomicBool, AtomicU16, AtomicU64, Mutex, Ordering::Relaxed};

/// Where a journal's bytes go: a file, or memory in the models.
pub trait Storage: Send + Sync {
    /// Zeroed words at `offset`, backed so that a store cannot fault, and never unmapped.
    fn map_table(&self, offset: u64, words: usize) -> io::Result<&'static [AtomicU64]>;
    /// The same, for chunks.
    fn map_chunks(&self, offset: u64, words: usize) -> io::Result<&'static [AtomicU16]>;
    /// Whether the timeline may take the file to this length.
    fn admit(&self, _end: u64) -> Result<(), Stop> {
        Ok(())
    }
    /// Writes a block. Its checksum is filled in here. Only the caller writes to `events`.
    fn write_block(&self, offset: u64, head: Head, events: &[AtomicU16]) -> io::Result<()>;
}

/// Why a lane's timeline ends.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("the journal reached its size cap (ROCINSTR_MAX_SIZE)")]
    Cap,
    #[error(
        "the runs in ROCINSTR_OUT have taken their quarter of the free disk space (delete some, \
         or set ROCINSTR_MAX_SIZE)"
    )]
    DiskShare,
    #[error("the journal cannot grow: {}", Reason(.0))]
    Storage(#[from] io::Error),
}

/// The sizes that the format leaves open.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// Cells in the first table; later ones double.
    pub first_table: usize,
    /// Words in a lane's first chunk, its second and the rest: quiet threads stay small.
    pub chunks: [usize; 3],
    /// The least words mapped for chunks at once.
    pub chunk_region: usize,
    pub site_buckets: usize,
}

impl Sizes {
    pub const DEFAULT: Self = Self {
        first_table: 256,
        chunks: [512, 4608, 64 << 10],
        chunk_region: 8 << 10,
        site_buckets: 1024,
    };
}

/// Chunks larger than a lane's first take at most this much together. It bounds resident memory.
const GROWTH_BUDGET: u64 = 24 << 20;

/// The most that a ring takes which shares the cap with timelines.
const LATER_RING: u64 = 24 << 20;

#[derive(Clone, Copy)]
pub struct Chunk {
    pub offset: u64,
    pub words: &'static [AtomicU16],
}

pub struct Space {
    storage: Box<dyn Storage>,
    pub header: &'static [AtomicU64],
    pub sizes: Sizes,
    /// It has been a ring from the start, which may then take most of the cap.
    is_all_ring: AtomicBool,
    cap: AtomicU64,
    /// What the cap rises to at a switch to a timeline.
    pub timeline_cap: AtomicU64,
    end: AtomicU64,
    stopped: AtomicBool,
    /// Where the ring starts and its length, once the first block needs it.
    ring: Mutex<Option<(u64, u64)>>,
    ring_written: AtomicU64,
    /// What is left of the latest region of chunks.
    spare: Mutex<Chunk>,
    grown: AtomicU64,
}

impl Space {
    pub fn new(storage: Box<dyn Storage>, mode: Mode, cap: u64, sizes: Sizes) -> io::Result<Self> {
        Ok(Self {
            header: storage.map_table(0, header::WORDS)?,
            storage,
            sizes,
            is_all_ring: AtomicBool::new(mode == Mode::Ring),
            cap: AtomicU64::new(cap),
            timeline_cap: AtomicU64::new(cap),
            end: AtomicU64::new(8 * header::WORDS as u64),
            stopped: AtomicBool::new(false),
            ring: Mutex::new(None),
            ring_written: AtomicU64::new(0),
            spare: Mutex::new(Chunk { offset: 0, words: &[] }),
            grown: AtomicU64::new(0),
        })
    }

    /// Whether this is the first time that the timeline has had to stop.
    pub fn stop(&self) -> bool {
        !self.stopped.swap(true, Relaxed)
    }

    /// Gives a new mode a fresh try, since it may have room. True if the last had to stop.
    pub fn go_on_in(&self, mode: Mode) -> bool {
        if mode == Mode::Timeline {
            self.is_all_ring.store(false, Relaxed);
            self.cap.fetch_max(self.timeline_cap.load(Relaxed), Relaxed);
        }
        self.stopped.swap(false, Relaxed)
    }

    fn cap(&self) -> u64 {
        self.cap.load(Relaxed)
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Tables may pass the cap, since the totals must stay exact; blocks leave them room.
    pub fn table(&self, words: usize) -> io::Result<(u64, &'static [AtomicU64])> {
        let bytes = 8 * words as u64;
        let offset = self.end.fetch_add(bytes, Relaxed);
        let table = self.storage.map_table(offset, words)?;
        self.wrote_until(offset + bytes);
        Ok((offset, table))
    }

    /// A lane's first chunk, or one that a long record needs.
    pub fn chunk(&self, words: usize) -> Result<Chunk, Stop> {
        let mut spare = self.spare.lock().map_err(|_| Stop::Cap)?;
        if spare.words.len() < words {
            // With many threads, one mapping serves several.
            let shared = (self.grown.load(Relaxed) as usize / 64).next_multiple_of(ALIGN as usize);
            let region = words.max(self.sizes.chunk_region).max(shared);
            let offset = self.claim(2 * region as u64, self.cap())?;
            *spare = Chunk { offset, words: self.storage.map_chunks(offset, region)? };
            self.wrote_until(offset + 2 * region as u64);
        }
        let (taken, rest) = spare.words.split_at(words);
        let offset = spare.offset;
        *spare = Chunk { offset: offset + 2 * words as u64, words: rest };
        Ok(Chunk { offset, words: taken })
    }

    /// The next size up from a chunk of `words`, while the budget lasts.
    pub fn larger_chunk(&self, words: usize) -> Option<Chunk> {
        let larger = self.sizes.chunks.into_iter().find(|size| *size > words)?;
        // The largest chunks get only a third of the budget, so that many threads can each have some.
        let share = if larger == self.sizes.chunks[2] { 3 } else { 1 };
        let budget = GROWTH_BUDGET.min(self.cap() / 8) / share;
        let grow = |grown| Some(grown + 2 * larger as u64).filter(|grown| *grown <= budget);
        self.grown.fetch_update(Relaxed, Relaxed, grow).ok()?;
        self.chunk(larger).ok()
    }

    pub fn append(
        &self,
        mode: Mode,
        lane: Id,
        sequence: u64,
        start: Ticks,
        events: &[AtomicU16],
    ) -> Result<(), Stop> {
        if self.stopped.load(Relaxed) {
            return Err(Stop::Cap);
        }
        let head = Head { lane, sequence, start, bytes: 2 * events.len() as u32, checksum: 0 };
        let offset = match mode {
            Mode::Ring => self.ring_slot(head.extent())?,
            // A ring that has taken most of the cap lends its room to a timeline.
            _ => self.claim(head.extent(), self.cap() - self.reserve()).or_else(|stop| {
                let has_ring = self.ring.lock().is_ok_and(|ring| ring.is_some());
                if has_ring { self.ring_slot(head.extent()) } else { Err(stop) }
            })?,
        };
        self.storage.admit(offset + head.extent())?;
        self.storage.write_block(offset, head, events)?;
        self.wrote_until(offset + HEAD_BYTES as u64 + u64::from(head.bytes));
        Ok(())
    }

    /// Room kept under the cap for the tables and chunks that later calls and threads need.
    fn reserve(&self) -> u64 {
        (self.cap() / 4).min(64 << 20)
    }

    /// The bytes left under the cap, and under any limit on file size.
    pub fn room(&self) -> u64 {
        self.cap().min(disk::file_size_limit()).saturating_sub(self.end.load(Relaxed))
    }

    fn claim(&self, bytes: u64, limit: u64) -> Result<u64, Stop> {
        let bytes = bytes.next_multiple_of(ALIGN);
        let extend = |end: u64| end.checked_add(bytes).filter(|end| *end <= limit);
        self.end.fetch_update(Relaxed, Relaxed, extend).map_err(|_| Stop::Cap)
    }

    fn ring_slot(&self, bytes: u64) -> Result<u64, Stop> {
        let (start, length) = {
            let mut ring = self.ring.lock().map_err(|_| Stop::Cap)?;
            let room = self.room().saturating_sub(self.reserve());
            let length = match self.is_all_ring.load(Relaxed) {
                true => room.max(self.cap() / 4),
                false => LATER_RING.min(self.cap() / 4),
            };
            let length = length.next_multiple_of(ALIGN);
            *ring.get_or_insert_with(|| (self.end.fetch_add(length, Relaxed), length))
        };
        if bytes > length {
            return Err(Stop::Cap);
        }
        // A block that would straddle the end goes to the start.
        let place = |written: u64| match written % length + bytes > length {
            true => written.next_multiple_of(length),
            false => written,
        };
        let before = self.ring_written.fetch_update(Relaxed, Relaxed, |w| Some(place(w) + bytes));
        Ok(start + place(before.unwrap_or_else(|written| written)) % length)
    }

    fn wrote_until(&self, end: u64) {
        self.header[header::WRITTEN].fetch_max(end, Relaxed);
    }
}
