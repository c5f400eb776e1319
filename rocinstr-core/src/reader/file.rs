//! Finding the parts of one journal's file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::Error;
use super::liveness::Liveness;
use crate::format::block::{HEAD_BYTES, Head};
use crate::format::{ALIGN, ClockMatch, Definition, Id, ProcessInfo, VERSION, cell, header};
use crate::sync::own::{AtomicU16, AtomicU64};

/// A word that the writer's process may be changing.
pub trait Word {}
impl Word for AtomicU16 {}
impl Word for AtomicU64 {}

/// A read-only view of words in the file.
pub struct Mapped<W>(memmap2::MmapRaw, PhantomData<W>);

impl<W: Word> AsRef<[W]> for Mapped<W> {
    fn as_ref(&self) -> &[W] {
        // SAFETY: the mapping is aligned and lies within the file, which only grows. The words
        // are atomic integers, so any bytes are valid, and they are only ever loaded, relaxed.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / size_of::<W>()) }
    }
}

/// As much of a table as the file holds.
pub struct Table {
    pub first: Id,
    pub words: Mapped<AtomicU64>,
}

pub struct JournalFile {
    pub path: PathBuf,
    file: File,
    header: Mapped<AtomicU64>,
    liveness: OnceLock<Liveness>,
}

impl JournalFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut file = File::open(path).map_err(Error::io(path))?;
        let mut start = Vec::new();
        file.by_ref().take(16).read_to_end(&mut start).map_err(Error::io(path))?;
        let word = |index: usize| start.as_chunks().0.get(index).copied().map(u64::from_le_bytes);
        match (word(header::MAGIC), word(header::VERSION)) {
            (Some(header::SIGNATURE), Some(version)) if version > VERSION => {
                return Err(Error::Version(path.to_owned(), version));
            }
            // The writer sets the signature last: all zeros is a process killed while starting.
            (Some(header::SIGNATURE | 0) | None, _) => {}
            _ => return Err(Error::NotAJournal(path.to_owned())),
        }
        let header =
            map(&file, 0, header::WORDS).filter(|words| words.as_ref().len() == header::WORDS);
        let header = header.filter(|_| word(header::VERSION).is_some_and(|version| version > 0));
        let header = header.ok_or_else(|| Error::Damaged(path.to_owned()))?;
        Ok(Self { path: path.to_owned(), file, header, liveness: OnceLock::new() })
    }

    pub fn header(&self) -> &[AtomicU64] {
        self.header.as_ref()
    }

    pub fn word(&self, index: usize) -> u64 {
        cell::load_acquire(&self.header()[index])
    }

    pub fn length(&self) -> u64 {
        self.file.metadata().map_or(0, |metadata| metadata.len())
    }

    pub fn is_being_written(&self) -> bool {
        self.liveness() == Liveness::Running
    }

    /// As it was when first asked.
    pub fn liveness(&self) -> Liveness {
        *self.liveness.get_or_init(|| {
            let lock = self.file.try_lock_shared();
            let _ = self.file.unlock();
            Liveness::of(&self.path, &self.process_info().unwrap_or_default(), lock)
        })
    }

    pub fn is_further_copy(&self) -> bool {
        self.word(header::FURTHER_COPY) != 0
    }

    /// Exactly `count` words at `offset`.
    pub fn chunk(&self, offset: u64, count: usize) -> Option<Mapped<AtomicU16>> {
        map(&self.file, offset, count).filter(|words| words.as_ref().len() == count)
    }

    pub fn tables(&self) -> impl Iterator<Item = Table> {
        let entries =
            header::DIRECTORY.map(|index| self.word(index)).take_while(|entry| *entry != 0);
        let mut next = 1u32;
        entries.map(header::table_place).filter_map(move |(offset, cells)| {
            let first = Id(next);
            next = next.saturating_add(cells as u32);
            Some(Table { first, words: map(&self.file, offset, cells * cell::WORDS)? })
        })
    }

    pub fn process_info(&self) -> Result<ProcessInfo, Error> {
        let first = self.tables().next().and_then(|table| {
            let (_, tag, words) = cell::entries(table.words.as_ref(), table.first).next()?;
            cell::definition(tag, words)
        });
        match first {
            Some(Definition::Process(info)) => Ok(*info),
            _ => Err(Error::Damaged(self.path.clone())),
        }
    }

    /// The measurements of the process's clock, in order.
    pub fn clock_matches(&self) -> Vec<ClockMatch> {
        let mut matches = Vec::new();
        for table in self.tables() {
            for (_, tag, words) in cell::entries(table.words.as_ref(), table.first) {
                if let Some(Definition::ClockMatch(found)) = cell::definition(tag, words) {
                    matches.push(found);
                }
            }
        }
        matches
    }

    /// Every block with a whole head, and its offset. Whatever lies between is stepped over.
    pub fn blocks(&self) -> io::Result<Vec<(Head, u64)>> {
        const SEARCH_BYTES: usize = 32 << 10;
        let (salt, length) = (self.word(header::SALT) as u32, self.length());
        let (mut blocks, mut window) = (Vec::new(), Vec::new());
        let (mut offset, mut stride) = (8 * header::WORDS as u64, SEARCH_BYTES);
        while offset < length {
            self.read(offset, stride, &mut window)?;
            let mut places = window.chunks(ALIGN as usize).zip((offset..).step_by(ALIGN as usize));
            (offset, stride) = match places.find_map(|(b, at)| Some((Head::decode(b, salt)?, at))) {
                Some((head, at)) => {
                    blocks.push((head, at));
                    (at + head.extent(), ALIGN as usize)
                }
                None => (offset + stride as u64, SEARCH_BYTES),
            };
        }
        Ok(blocks)
    }

    /// Reads a block's events; false if they are not what its head says.
    pub fn events(&self, head: &Head, offset: u64, events: &mut Vec<u8>) -> io::Result<bool> {
        self.read(offset + HEAD_BYTES as u64, head.bytes as usize, events)?;
        Ok(events.len() == head.bytes as usize && crc32fast::hash(events) == head.checksum)
    }

    fn read(&self, offset: u64, most: usize, into: &mut Vec<u8>) -> io::Result<()> {
        into.resize(most, 0);
        (&self.file).seek(SeekFrom::Start(offset))?;
        // `read_to_end` would take several calls for one block.
        let mut filled = 0;
        while filled < most {
            match (&self.file).read(&mut into[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        into.truncate(filled);
        Ok(())
    }
}

/// Up to `count` words at `offset`: as many as the file holds.
fn map<W: Word>(file: &File, offset: u64, count: usize) -> Option<Mapped<W>> {
    let held = file.metadata().ok()?.len().checked_sub(offset)?;
    let bytes = held.min((count * size_of::<W>()) as u64) as usize;
    (bytes > 0 && offset.is_multiple_of(size_of::<W>() as u64)).then_some(())?;
    let mapping = memmap2::MmapOptions::new().offset(offset).len(bytes).map_raw_read_only(file);
    Some(Mapped(mapping.ok()?, PhantomData))
}
