//! Appends chunks to a run's store.
//!
//! Each process writes packs of its own, one per thread, since writes to one file take turns. An
//! index entry is written after its chunk and a descriptor after its entries, so whatever a kill
//! leaves behind is whole or unreferenced.

use super::digest::Digest;
use super::error::{Error, Result, at};
use super::parallel;
use super::store::{self, Entry, Keep};
use rocinstr_core::os::KeptFile;
use rocinstr_core::recorder::free_space;
use std::collections::{HashMap, HashSet};
use std::fs::{DirBuilder, File};
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

struct Pack {
    path: PathBuf,
    data: KeptFile,
    index: KeptFile,
    length: u64,
    index_length: u64,
    /// The length that the index on disk covers.
    committed: u64,
    entries: Vec<u8>,
}

impl Pack {
    /// Creates a pack under a name that no process, on any host, has used.
    fn create(folder: &Path) -> Result<Self> {
        let create = || tempfile::Builder::new().prefix("").suffix(".pack").tempfile_in(folder);
        let (data, path) = create().and_then(|file| Ok(file.keep()?)).map_err(at(folder))?;
        let index = path.with_extension("index");
        let index = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&index)
            .and_then(|file| KeptFile::new(file, &index))
            .map_err(at(&index))?;
        let data = KeptFile::new(data, &path).map_err(at(&path))?;
        Ok(Self {
            path,
            data,
            index,
            length: 0,
            index_length: 0,
            committed: 0,
            entries: Vec::new(),
        })
    }

    fn append(&mut self, chunks: &[(Digest, &[u8])]) -> io::Result<()> {
        let start = self.length;
        for (digest, bytes) in chunks {
            let entry = Entry { digest: *digest, offset: self.length, length: bytes.len() as u32 };
            entry.append_to(&mut self.entries);
            self.length += bytes.len() as u64;
        }
        self.data.with(|mut data| {
            data.seek(SeekFrom::Start(start))?;
            let mut slices: Vec<_> = chunks.iter().map(|(_, bytes)| IoSlice::new(bytes)).collect();
            let mut left = &mut slices[..];
            while !left.is_empty() {
                match data.write_vectored(left) {
                    Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                    Ok(written) => IoSlice::advance_slices(&mut left, written),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(())
        })
    }
}

fn free_space_in(folder: &Path) -> Option<u64> {
    free_space(&File::open(folder).ok()?)
}

pub(crate) struct Packs {
    folder: PathBuf,
    packs: Vec<Pack>,
    held: HashSet<Digest>,
    /// How much of each other process's index is in `held`.
    adopted: HashMap<PathBuf, u64>,
    limit: Option<u64>,
    /// With no limit, the free space that must remain. Processes that share a disk share it.
    reserve: u64,
}

impl Packs {
    /// Opens the store in `captures`, to add at most `limit` bytes, or half of the free space.
    pub fn open(captures: &Path, limit: Option<u64>) -> Result<Self> {
        let folder = captures.join(store::FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(at(&folder))?;
        let reserve = free_space_in(&folder).unwrap_or(0) / 2;
        let (held, adopted) = Default::default();
        Ok(Self { folder, packs: Vec::new(), held, adopted, limit, reserve })
    }

    /// Learns what the run's other processes have stored, so as not to store it again.
    pub fn adopt(&mut self) -> Result<()> {
        for path in store::files_in(&self.folder, "index")? {
            let pack = path.with_extension("pack");
            if self.packs.iter().any(|own| own.path.file_name() == pack.file_name()) {
                continue;
            }
            let mut index = store::open_plain(&path)?;
            let read = self.adopted.entry(path.clone()).or_default();
            index.seek(SeekFrom::Start(*read)).map_err(at(&path))?;
            for entry in Entry::all(index) {
                self.held.insert(entry.digest);
                *read += Entry::SIZE as u64;
            }
        }
        Ok(())
    }

    /// Makes what was kept so far visible to readers.
    pub fn commit(&mut self) -> Result<()> {
        for pack in &mut self.packs {
            pack.committed = pack.length;
            let entries = std::mem::take(&mut pack.entries);
            let write = |index: &File| index.write_all_at(&entries, pack.index_length);
            pack.index.with(write).map_err(at(&pack.path))?;
            pack.index_length += entries.len() as u64;
        }
        Ok(())
    }

    /// Gives back the space of what was kept since the last commit.
    pub fn abandon(self) {
        for pack in self.packs {
            // On failure the bytes stay, unreferenced.
            drop(pack.data.with(|data| data.set_len(pack.committed)));
        }
    }

    fn make_room(&self, bytes: u64) -> Result<()> {
        let written: u64 = self.packs.iter().map(|pack| pack.length).sum();
        let problem = match self.limit {
            Some(limit) if written + bytes > limit => {
                format!("captures would pass ROCINSTR_RECORD_MAX_SIZE ({limit} bytes)")
            }
            None if free_space_in(&self.folder).is_some_and(|free| free < self.reserve + bytes) => {
                "captures would take over half of the free disk space (set \
                 ROCINSTR_RECORD_MAX_SIZE to allow more)"
                    .into()
            }
            _ => return Ok(()),
        };
        Err(Error::Full(problem))
    }
}

impl Keep for Packs {
    fn keep(&mut self, chunks: &[(Digest, &[u8])]) -> Result<()> {
        let new: Vec<_> =
            chunks.iter().copied().filter(|chunk| self.held.insert(chunk.0)).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.make_room(new.iter().map(|(_, bytes)| bytes.len() as u64).sum())?;
        let shares = new.chunks(parallel::share(new.len()));
        while self.packs.len() < shares.len() {
            self.packs.push(Pack::create(&self.folder)?);
        }
        let jobs = self.packs.iter_mut().zip(shares).collect();
        let append = |(pack, share): (&mut Pack, _)| pack.append(share).map_err(at(&pack.path));
        parallel::map(jobs, append).into_iter().collect()
    }
}
