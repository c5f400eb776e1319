//! Claiming and publishing the entries of the mapped tables.

use std::io;

use super::heap::leak;
use super::space::{Space, Stop};
use crate::errno::Errno;
use crate::format::cell::{self, Cell, Tag};
use crate::format::{ALIGN, Id, header};
use crate::sync::own::{AtomicPtr, AtomicU64, AtomicUsize, Mutex, Ordering, Publish};

/// Tables double up to this many cells (4 MiB).
const LARGEST_TABLE: usize = 1 << 16;

struct Table {
    words: &'static [AtomicU64],
    first: u32,
    /// No cell before this is free.
    hint: AtomicUsize,
    /// Other threads may still be in it, so it stays. This shows leak checkers that it is not lost.
    _before: Option<&'static Table>,
}

pub struct Tables {
    current: AtomicPtr<Table>,
    /// The count of tables; `None` once one could not be added. Held only to add one.
    count: Mutex<Option<usize>>,
}

/// Cells that are the caller's to fill. Readers skip them until they are published.
pub struct Entry {
    pub id: Id,
    pub words: &'static [AtomicU64],
}

impl Entry {
    pub fn publish(&self, kind: u8, subject: u32) {
        let tag = Tag { kind, cells: self.words.len() / cell::WORDS, subject };
        self.words[0].store(tag.pack(), Publish::Cell.ordering());
    }
}

impl Tables {
    pub fn new() -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), count: Mutex::new(Some(0)) }
    }

    /// Publishes an entry, of which `fields` gives the words that are not zero.
    pub fn add(
        &self,
        space: &Space,
        (kind, subject): (u8, u32),
        cells: usize,
        fields: &[(usize, u64)],
    ) -> Result<(Id, &'static [Cell]), Stop> {
        let entry = self.claim(space, cells)?;
        for (index, value) in fields {
            entry.words[*index].store(*value, Ordering::Relaxed);
        }
        entry.publish(kind, subject);
        Ok((entry.id, entry.words.as_chunks().0))
    }

    pub fn claim(&self, space: &Space, cells: usize) -> Result<Entry, Stop> {
        loop {
            let current = self.current.load(Ordering::Acquire);
            // SAFETY: it is null or a leaked table, which the load acquired.
            let table = unsafe { current.as_ref() };
            match table.and_then(|table| table.claim(cells)) {
                Some(entry) => {
                    space.header[header::CELLS].fetch_add(cells as u64, Ordering::Release);
                    return Ok(entry);
                }
                None => self.grow(space, table, cells)?,
            }
        }
    }

    fn grow(&self, space: &Space, full: Option<&'static Table>, least: usize) -> Result<(), Stop> {
        let _errno = Errno::save();
        let mut count = self.count.lock().map_err(|_| Stop::Cap)?;
        let seen = full.map_or(std::ptr::null(), std::ptr::from_ref);
        if !std::ptr::eq(self.current.load(Ordering::Relaxed), seen) {
            return Ok(());
        }
        let index = count.take().ok_or(Stop::Cap)?;
        let slot = space.header[header::DIRECTORY].get(index).ok_or(Stop::Cap)?;
        let before = full.map_or(0, |table| table.words.len() / cell::WORDS);
        // Near the cap, smaller tables keep the file under it for longer.
        let room = (space.room() / ALIGN) as usize;
        let most = if room < space.sizes.first_table { LARGEST_TABLE } else { room / 2 };
        let cells = (2 * before).min(most).clamp(space.sizes.first_table, LARGEST_TABLE).max(least);
        let (offset, words) = space.table(cells * cell::WORDS)?;
        let first = full.map_or(1, |table| table.first + before as u32);
        let table = leak(Table { words, first, hint: AtomicUsize::new(0), _before: full });
        let table = table.ok_or(io::Error::from(io::ErrorKind::OutOfMemory))?;
        slot.store(header::table_entry(offset, cells), Ordering::Release);
        self.current.store(table, Ordering::Release);
        *count = Some(index + 1);
        Ok(())
    }
}

impl Table {
    /// Setting the tag is the claim, so a kill at any instant leaves a table that can be walked.
    fn claim(&self, cells: usize) -> Option<Entry> {
        let relaxed = Ordering::Relaxed;
        let pending = Tag { kind: cell::PENDING, cells, subject: 0 }.pack();
        let mut at = self.hint.load(Ordering::Acquire);
        loop {
            let words = self.words.get(at * cell::WORDS..(at + cells) * cell::WORDS)?;
            match words[0].compare_exchange(0, pending, relaxed, relaxed) {
                Ok(_) => {
                    self.hint.store(at + cells, Ordering::Release);
                    return Some(Entry { id: Id(self.first + at as u32), words });
                }
                Err(taken) => at += Tag::unpack(taken).cells.max(1),
            }
        }
    }
}
