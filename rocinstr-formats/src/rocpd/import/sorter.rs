//! Sorting more records than memory holds. SQLite's own sorter takes several times as long, since
//! it decodes its rows at each comparison.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;

/// The bytes that are sorted in memory at a time. Each such run then goes to a temporary file.
const RUN_BYTES: usize = 4 << 20;
/// The bytes of each run that are in memory while the runs are merged.
const MERGE_BYTES: usize = 16 << 10;

/// Sorts byte strings by keys of `N` words. Those with equal keys stay in their order.
pub struct Sorter<const N: usize> {
    run_bytes: usize,
    /// Each record's key, and its start and length in `bytes`.
    entries: Vec<([u64; N], u32, u32)>,
    bytes: Vec<u8>,
    /// The earlier runs, back to back. A record is its key, its length and its bytes.
    file: Option<BufWriter<File>>,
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
        self.entries.push((key, start as u32, length));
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
        let Some(file) = &mut self.file else { return Ok(()) };
        file.flush().map_err(failed)?;
        let (mut runs, mut heads, mut offset) = (Vec::new(), BinaryHeap::new(), 0);
        for (index, &length) in self.runs.iter().enumerate() {
            let mut run = Run::new(file.get_ref(), offset, length);
            heads.extend(run.next().map_err(failed)?.map(|key| Reverse((key, index))));
            runs.push(run);
            offset += length;
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((key, index)) = *head;
            visit(key, &runs[index].record)?;
            match runs[index].next().map_err(failed)? {
                Some(key) => *head = Reverse((key, index)),
                None => _ = PeekMut::pop(head),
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
        let mut file = match self.file.take() {
            Some(file) => file,
            None => BufWriter::with_capacity(1 << 16, tempfile::tempfile()?),
        };
        for (key, record) in self.sorted() {
            file.write_all(key.map(u64::to_ne_bytes).as_flattened())?;
            file.write_all(&(record.len() as u32).to_ne_bytes())?;
            file.write_all(record)?;
        }
        self.runs.push((self.entries.len() * (8 * N + 4) + self.bytes.len()) as u64);
        self.file = Some(file);
        self.entries.clear();
        self.bytes.clear();
        Ok(())
    }
}

/// Reads one sorted run.
struct Run<'a> {
    reader: BufReader<FileFrom<'a>>,
    /// The bytes that have not been read yet.
    left: u64,
    /// The record of the latest key.
    record: Vec<u8>,
}

impl<'a> Run<'a> {
    fn new(file: &'a File, offset: u64, length: u64) -> Self {
        let reader = BufReader::with_capacity(MERGE_BYTES, FileFrom { file, offset });
        Self { reader, left: length, record: Vec::new() }
    }

    #[inline]
    fn next<const N: usize>(&mut self) -> io::Result<Option<[u64; N]>> {
        if self.left == 0 {
            return Ok(None);
        }
        let (mut key, mut length) = ([[0; 8]; N], [0; 4]);
        self.reader.read_exact(key.as_flattened_mut())?;
        self.reader.read_exact(&mut length)?;
        self.record.resize(u32::from_ne_bytes(length) as usize, 0);
        self.reader.read_exact(&mut self.record)?;
        self.left -= (8 * N + 4 + self.record.len()) as u64;
        Ok(Some(key.map(u64::from_ne_bytes)))
    }
}

/// A place in a file that other readers share.
struct FileFrom<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for FileFrom<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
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
