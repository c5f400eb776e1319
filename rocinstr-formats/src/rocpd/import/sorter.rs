//! Sorting more records than memory holds. SQLite's own sorter takes several times as long, since
//! it decodes its rows at each comparison.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::packing::Coder;

/// The bytes that are sorted in memory at a time. Each such run then goes to a temporary file.
const RUN_BYTES: usize = 4 << 20;
/// The bytes of each run that are in memory while the runs are merged.
const MERGE_BYTES: usize = 16 << 10;
/// The bytes of each write.
const WRITE_BYTES: usize = 64 << 10;
/// A record is moved at once past this many earlier ones. Rows come nearly in order, as a call is
/// written just after its callees, and what is left to sort is then a few long stretches.
const NEARBY: usize = 16;

/// Sorts byte strings by keys of `N` words. Those with equal keys stay in their order.
pub struct Sorter<const N: usize> {
    run_bytes: usize,
    /// Each record's key, and its start and length in `bytes`.
    entries: Vec<([u64; N], u32, u32)>,
    bytes: Vec<u8>,
    /// The earlier runs, back to back. A record is how its key differs from the one before, its
    /// length and its bytes.
    file: Option<File>,
    /// The bytes of each of those runs.
    runs: Vec<u64>,
}

impl<const N: usize> Sorter<N> {
    pub fn new() -> Self {
        let (entries, bytes, runs) = Default::default();
        Self { run_bytes: RUN_BYTES, entries, bytes, file: None, runs }
    }

    /// Adds the record that `write` appends to its argument.
    #[inline]
    pub fn push(&mut self, key: [u64; N], write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let start = self.bytes.len();
        write(&mut self.bytes);
        let length = u32::try_from(self.bytes.len() - start).map_err(io::Error::other)?;
        let nearby = self.entries.iter().rev().take(NEARBY);
        let later = nearby.take_while(|entry| is_before(&key, &entry.0)).count();
        self.entries.push((key, start as u32, length));
        if later > 0 && later < NEARBY {
            let first = self.entries.len() - 1 - later;
            self.entries.copy_within(first..first + later, first + 1);
            self.entries[first] = (key, start as u32, length);
        }
        if self.bytes.len() + size_of_val(&self.entries[..]) >= self.run_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// Shows `visit` each record, in order. `failed` makes its kind of error of the file's.
    pub fn for_each<E>(
        mut self,
        failed: fn(io::Error) -> E,
        mut visit: impl FnMut([u64; N], &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.file.is_none() {
            return self.sorted().try_for_each(|(key, record)| visit(key, record));
        }
        self.spill().map_err(failed)?;
        (self.entries, self.bytes) = Default::default();
        let Some(file) = &self.file else { return Ok(()) };
        let (mut runs, mut heads, mut offset) = (Vec::new(), BinaryHeap::new(), 0);
        for (index, &length) in self.runs.iter().enumerate() {
            let mut run = Run::<N>::new(file, offset..offset + length);
            heads.extend(run.next().map_err(failed)?.map(|key| Reverse((key, index))));
            runs.push(run);
            offset += length;
        }
        while let Some(Reverse((mut key, index))) = heads.pop() {
            let (run, rival) = (&mut runs[index], heads.peek().map(|head| head.0));
            // Runs seldom overlap much, so one gives many records in a row.
            loop {
                visit(key, &run.buffer[run.record.clone()])?;
                let Some(next) = run.next().map_err(failed)? else { break };
                key = next;
                if rival.is_some_and(|rival| !is_before(&key, &rival.0) && rival < (key, index)) {
                    heads.push(Reverse((key, index)));
                    break;
                }
            }
        }
        Ok(())
    }

    fn sorted(&mut self) -> impl Iterator<Item = ([u64; N], &[u8])> {
        self.entries.sort_by_key(|entry| entry.0);
        let record = |start: u32, length: u32| &self.bytes[start as usize..][..length as usize];
        self.entries.iter().map(move |&(key, start, length)| (key, record(start, length)))
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        let mut file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let (mut out, mut previous, mut written) = (Vec::new(), [0; N], 0);
        for (key, record) in self.sorted() {
            previous = code_key(&mut out, previous, key);
            out.number(record.len() as u64);
            out.extend_from_slice(record);
            if out.len() >= WRITE_BYTES {
                file.write_all(&out)?;
                written += out.len();
                out.clear();
            }
        }
        file.write_all(&out)?;
        self.runs.push((written + out.len()) as u64);
        self.file = Some(file);
        self.entries.clear();
        self.bytes.clear();
        Ok(())
    }
}

/// As `<`, which is several times slower on arrays.
#[inline(always)]
fn is_before<const N: usize>(key: &[u64; N], other: &[u64; N]) -> bool {
    key.iter().zip(other).find(|(ours, theirs)| ours != theirs).is_some_and(|it| it.0 < it.1)
}

#[inline(always)]
fn code_key<'a, const N: usize>(
    coder: &mut impl Coder<'a>,
    previous: [u64; N],
    mut key: [u64; N],
) -> [u64; N] {
    for (word, previous) in key.iter_mut().zip(previous) {
        *word = coder.near(previous, *word);
    }
    key
}

/// Reads one sorted run.
struct Run<'a, const N: usize> {
    file: &'a File,
    /// The part of the file that has not been read yet.
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// The latest key, and the place of its record in the buffer.
    key: [u64; N],
    record: Range<usize>,
}

impl<'a, const N: usize> Run<'a, N> {
    /// A number takes at most 10 bytes.
    const LONGEST_HEAD: usize = 10 * (N + 1);

    fn new(file: &'a File, unread: Range<u64>) -> Self {
        Self { file, unread, buffer: Vec::new(), key: [0; N], record: 0..0 }
    }

    #[inline(always)]
    fn next(&mut self) -> io::Result<Option<[u64; N]>> {
        let head = self.fill(self.record.end, Self::LONGEST_HEAD)?;
        let mut rest @ [_, ..] = &self.buffer[head..] else { return Ok(None) };
        self.key = code_key(&mut rest, self.key, [0; N]);
        let length = rest.number(0) as usize;
        let start = self.fill(self.buffer.len() - rest.len(), length)?;
        self.record = start..self.buffer.len().min(start + length);
        Ok(Some(self.key))
    }

    /// Has the buffer hold `count` bytes from `from` on, if the run does. Gives their new place.
    #[inline(always)]
    fn fill(&mut self, from: usize, count: usize) -> io::Result<usize> {
        if self.buffer.len() - from >= count {
            return Ok(from);
        }
        self.read_more(from, count).map(|()| 0)
    }

    #[cold]
    fn read_more(&mut self, from: usize, count: usize) -> io::Result<()> {
        self.buffer.drain(..from);
        let (kept, left) = (self.buffer.len(), self.unread.end - self.unread.start);
        let more = left.min((count.max(MERGE_BYTES) - kept) as u64);
        self.buffer.resize(kept + more as usize, 0);
        self.file.read_exact_at(&mut self.buffer[kept..], self.unread.start)?;
        self.unread.start += more;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_a_stable_sort_however_many_runs_it_takes() {
        let record = |index: u64| {
            let mixed = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let length = if index == 77 { 3 * MERGE_BYTES } else { (mixed >> 20) as usize % 9 };
            ([mixed >> 61, mixed >> 40 & 3], vec![index as u8; length])
        };
        for (count, run_bytes) in [(0, 1), (40, 1), (3000, 1000), (3000, RUN_BYTES)] {
            let mut expected: Vec<_> = (0..count).map(record).collect();
            let (mut sorter, mut found) = (Sorter { run_bytes, ..Sorter::new() }, Vec::new());
            for (key, bytes) in &expected {
                sorter.push(*key, |out| out.extend(bytes)).unwrap();
            }
            let keep = |key, bytes: &[u8]| {
                found.push((key, bytes.to_vec()));
                Ok(())
            };
            sorter.for_each(|error| error, keep).unwrap();
            expected.sort_by_key(|(key, _)| *key);
            assert!(found == expected, "{count} records in runs of {run_bytes} bytes");
        }
    }
}
