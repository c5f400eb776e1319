//! Reads chunks by digest, from a run's packs or from a single-file capture.
//!
//! A pack is chunks end to end. Its index is a list of entries:
//!
//! | bytes | field |
//! |---|---|
//! | 16 | digest |
//! | 8 | offset in the pack, little-endian |
//! | 4 | length, little-endian |

use super::address_range::{AddressRange, CHUNK};
use super::descriptor::PAGE;
use super::digest::Digest;
use super::error::{Result, at, damaged};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The folder of packs, beside the descriptors.
pub(crate) const FOLDER: &str = "store";

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub digest: Digest,
    pub offset: u64,
    pub length: u32,
}

impl Entry {
    pub const SIZE: usize = 28;

    pub fn append_to(self, index: &mut Vec<u8>) {
        index.extend(self.digest.0);
        index.extend(self.offset.to_le_bytes());
        index.extend(self.length.to_le_bytes());
    }

    fn read(index: &mut impl Read) -> io::Result<Self> {
        let (mut digest, mut offset, mut length) = ([0; Digest::SIZE], [0; 8], [0; 4]);
        index.read_exact(&mut digest)?;
        index.read_exact(&mut offset)?;
        index.read_exact(&mut length)?;
        let (offset, length) = (u64::from_le_bytes(offset), u32::from_le_bytes(length));
        Ok(Self { digest: Digest(digest), offset, length })
    }

    /// The entries up to the first that is cut short or impossible, as a kill may leave one.
    pub fn all(index: impl Read) -> impl Iterator<Item = Self> {
        let mut index = BufReader::with_capacity(CHUNK, index);
        std::iter::from_fn(move || Self::read(&mut index).ok())
            .take_while(|entry| (1..=CHUNK as u32).contains(&entry.length))
    }
}

/// Opens a plain file. A link could lead out of the capture's folder, and a pipe would block.
pub(crate) fn open_plain(path: &Path) -> Result<File> {
    if !fs::symlink_metadata(path).map_err(at(path))?.is_file() {
        damaged!("{} is not a plain file", path.display());
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    File::options().read(true).custom_flags(flags).open(path).map_err(at(path))
}

/// The files of `folder` that have this extension, in order of name.
pub(crate) fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).map_err(at(folder))? {
        let path = entry.map_err(at(folder))?.path();
        if path.extension().is_some_and(|found| found == extension) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

#[derive(Default)]
pub(crate) struct Store {
    /// Each is opened when first read: a job of many ranks leaves more than a process may open.
    packs: Vec<(PathBuf, OnceLock<File>)>,
    places: HashMap<Digest, (usize, Entry)>,
}

impl Store {
    /// Reads the indexes in a run's store.
    pub fn open(folder: &Path) -> Result<Self> {
        if !fs::symlink_metadata(folder).map_err(at(folder))?.is_dir() {
            damaged!("{} is not a plain folder", folder.display());
        }
        let mut store = Self::default();
        for index in files_in(folder, "index")? {
            let pack = index.with_extension("pack");
            store.add(&open_plain(&pack)?, pack, open_plain(&index)?)?;
        }
        Ok(store)
    }

    /// A store of one file, which may be reached through a link.
    pub fn of_file(pack: File, path: PathBuf, index: impl Read) -> Result<Self> {
        let mut store = Self::default();
        store.add(&pack, path, index)?;
        store.packs[0].1 = pack.into();
        Ok(store)
    }

    fn add(&mut self, pack: &File, path: PathBuf, index: impl Read) -> Result<()> {
        let size = pack.metadata().map_err(at(&path))?.len();
        let held = |entry: &Entry| entry.offset.saturating_add(entry.length.into()) <= size;
        let number = self.packs.len();
        self.places.extend(Entry::all(index).filter(held).map(|e| (e.digest, (number, e))));
        self.packs.push((path, OnceLock::new()));
        Ok(())
    }

    fn place(&self, digest: Digest, length: usize) -> Result<(usize, u64)> {
        match self.places.get(&digest) {
            Some((pack, entry)) if entry.length as usize == length => Ok((*pack, entry.offset)),
            Some(_) => damaged!("chunk {digest} has the wrong length"),
            None => damaged!("chunk {digest} is missing from the store"),
        }
    }

    /// Fills `bytes` with a chunk, and checks it against its digest.
    pub fn read(&self, digest: Digest, bytes: &mut [u8]) -> Result<()> {
        let (pack, offset) = self.place(digest, bytes.len())?;
        let (path, file) = &self.packs[pack];
        let file = match file.get() {
            Some(file) => file,
            None => open_plain(path).map(|opened| file.get_or_init(|| opened))?,
        };
        file.read_exact_at(bytes, offset).map_err(at(path))?;
        if Digest::of(bytes) != digest {
            damaged!("{} does not match its checksum at {offset}", path.display());
        }
        Ok(())
    }

    /// The digest of each chunk of `size` bytes, from the pages of their table. Every one of
    /// those chunks is in the store.
    pub fn table(&self, size: u64, pages: &[Digest]) -> Result<Vec<Digest>> {
        let whole = AddressRange { address: 0, size };
        let mut table = Vec::new();
        for page in pages {
            let mut bytes = vec![0; (whole.chunk_count() - table.len()).min(PAGE) * Digest::SIZE];
            self.read(*page, &mut bytes)?;
            table.extend(bytes.as_chunks().0.iter().copied().map(Digest));
        }
        for (chunk, digest) in whole.chunks().zip(&table) {
            self.place(*digest, chunk.size as usize)?;
        }
        Ok(table)
    }

    pub fn content(&self, size: u64, pages: &[Digest]) -> Result<Vec<u8>> {
        let table = self.table(size, pages)?;
        let mut bytes = vec![0; size as usize];
        bytes.chunks_mut(CHUNK).zip(table).try_for_each(|(chunk, name)| self.read(name, chunk))?;
        Ok(bytes)
    }
}

/// Something that keeps chunks.
pub(crate) trait Keep {
    /// Keeps each chunk that is not there yet.
    fn keep(&mut self, chunks: &[(Digest, &[u8])]) -> Result<()>;

    /// Keeps a chunk table, and returns the digests of its pages.
    fn keep_table(&mut self, table: &[Digest]) -> Result<Vec<Digest>> {
        let bytes: Vec<u8> = table.iter().flat_map(|digest| digest.0).collect();
        self.keep_pieces(&bytes, PAGE * Digest::SIZE)
    }

    /// Keeps `bytes` and their table, and returns the digests of the table's pages.
    fn keep_content(&mut self, bytes: &[u8]) -> Result<Vec<Digest>> {
        let table = self.keep_pieces(bytes, CHUNK)?;
        self.keep_table(&table)
    }

    fn keep_pieces(&mut self, bytes: &[u8], size: usize) -> Result<Vec<Digest>> {
        let pieces: Vec<_> = bytes.chunks(size).map(|piece| (Digest::of(piece), piece)).collect();
        self.keep(&pieces)?;
        Ok(pieces.into_iter().map(|(digest, _)| digest).collect())
    }
}
