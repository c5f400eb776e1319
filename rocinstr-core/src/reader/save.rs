//! Copying the end of a journal that is still being written into a journal of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use super::Error;
use super::file::{JournalFile, Table};
use super::process::snapshot_lanes;
use crate::format::cell::{self, lane};
use crate::format::chunk::Snapshot;
use crate::format::{ALIGN, Id, Ticks, header};

/// Writes into the empty `copy` the totals of `journal`, and its events from `length_ns` before
/// `now` on. The journal's writers are not held up.
pub fn save_recent(
    journal: &Path,
    now: Ticks,
    length_ns: u64,
    copy: impl Write + Seek,
) -> Result<(), Error> {
    let file = JournalFile::open(journal)?;
    let length = length_ns as f64 / f64::from_bits(file.word(header::TICK_NS));
    let since = Ticks(now.0.saturating_sub(length as u64));
    write(&file, since, now, &mut Parts { out: BufWriter::new(copy), end: 0 })
        .map_err(|error| Error::Copy(journal.to_owned(), error))
}

fn write(
    file: &JournalFile,
    since: Ticks,
    now: Ticks,
    parts: &mut Parts<impl Write + Seek>,
) -> io::Result<()> {
    // In the order that reading takes them: whatever an event refers to is then in the copy.
    let (lanes, _) = snapshot_lanes(file);
    let mut head: Vec<u64> = (0..header::WORDS).map(|index| file.word(index)).collect();
    let mut tables: Vec<_> = file.tables().map(|table| copy_table(&table)).collect();
    file.tables().zip(&mut tables).for_each(|(table, (words, _))| copy_stacks(&table, words));
    parts.put(&[&bytes(&head)])?;
    copy_blocks(file, &lanes, since, parts)?;

    head[header::DIRECTORY].fill(0);
    for ((words, lane_cells), slot) in tables.iter_mut().zip(header::DIRECTORY) {
        for (id, at) in lane_cells {
            let snapshot = lanes.get(id).cloned().unwrap_or_default();
            let (cell, used) = (&mut words[*at..], snapshot.events.len() as u64 / 2);
            cell[lane::TURN] = 2 * snapshot.sequence;
            cell[lane::USED] = used;
            cell[lane::CHUNK] = parts.put(&[&snapshot.events])?;
            cell[lane::START] = snapshot.start.0;
            cell[lane::FROZEN] = if snapshot.frozen { used + 1 } else { 0 };
        }
        head[slot] = header::table_entry(parts.put(&[&bytes(words)])?, words.len() / cell::WORDS);
    }
    head[header::WRITTEN] = parts.end;
    head[header::SAVED_AT] = now.0;
    head[header::SAVED_SINCE] = since.0;
    parts.out.rewind()?;
    parts.out.write_all(&bytes(&head))?;
    parts.out.flush()
}

/// A table's words, and where among them each lane's cell starts.
fn copy_table(table: &Table) -> (Vec<u64>, Vec<(Id, usize)>) {
    let (mut words, mut lanes) = (Vec::new(), Vec::new());
    for (id, tag, entry) in cell::entries(table.words.as_ref(), table.first) {
        lanes.extend((tag.kind == cell::LANE).then_some((id, words.len())));
        // The tag as it was before the rest was read: the entry may have been published since.
        words.push(tag.pack());
        words.extend(entry[1..].iter().map(cell::load_acquire));
    }
    words.resize(table.words.as_ref().len(), 0);
    (words, lanes)
}

/// Copies the open spans again, after the nodes, so that none that ended meanwhile counts twice.
fn copy_stacks(table: &Table, copy: &mut [u64]) {
    for (id, tag, entry) in cell::entries(table.words.as_ref(), table.first) {
        let copy = copy.iter_mut().skip(id.0.wrapping_sub(table.first.0) as usize * cell::WORDS);
        if matches!(tag.kind, cell::LANE | cell::STACK) {
            let slots = copy.zip(entry).skip(cell::WORDS);
            slots.for_each(|(copy, word)| *copy = cell::load_acquire(word));
        }
    }
}

/// Newest first, since the ring is overwriting the oldest meanwhile.
fn copy_blocks(
    file: &JournalFile,
    lanes: &BTreeMap<Id, Snapshot>,
    since: Ticks,
    parts: &mut Parts<impl Write>,
) -> io::Result<()> {
    let mut blocks = file.blocks()?;
    blocks.sort_unstable_by_key(|(head, _)| std::cmp::Reverse((head.start, head.sequence)));
    let (mut reached, mut events) = (BTreeSet::new(), Vec::new());
    for (head, offset) in blocks {
        let is_wanted = |lane: &Snapshot| {
            head.sequence < lane.sequence && (lane.events.is_empty() || lane.start > since)
        };
        if lanes.get(&head.lane).is_some_and(is_wanted)
            && !reached.contains(&head.lane)
            && file.events(&head, offset, &mut events)?
        {
            parts.put(&[&head.encode(file.word(header::SALT) as u32), &events])?;
            reached.extend((head.start <= since).then_some(head.lane));
        }
    }
    Ok(())
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A journal's file, written from start to end.
struct Parts<W: Write> {
    out: BufWriter<W>,
    end: u64,
}

impl<W: Write> Parts<W> {
    /// Appends one part, given in pieces, and returns its offset.
    fn put(&mut self, pieces: &[&[u8]]) -> io::Result<u64> {
        let (offset, length) =
            (self.end, pieces.iter().map(|piece| piece.len() as u64).sum::<u64>());
        pieces.iter().try_for_each(|piece| self.out.write_all(piece))?;
        self.end += length.next_multiple_of(ALIGN);
        self.out.write_all(&[0; ALIGN as usize][..(self.end - offset - length) as usize])?;
        Ok(offset)
    }
}
