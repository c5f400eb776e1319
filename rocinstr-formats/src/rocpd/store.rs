//! Where a database is built, and how it reaches its destination whole or not at all.

use super::Error;
use atomic_write_file::AtomicWriteFile;
use rusqlite::{Connection, MAIN_DB};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// A half-built database is never seen, so it needs no journal and no syncs. The writer's ids
/// already guarantee every reference.
const PRAGMAS: &str = "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE; PRAGMA foreign_keys = OFF;";

/// The bytes that are moved at a time.
const PIECE: u64 = 4 << 20;

pub(super) struct Store {
    pub db: Connection,
    /// The file that SQLite writes, unless the database is in memory. It has no name, so a kill
    /// leaves nothing behind.
    scratch: Option<File>,
    destination: PathBuf,
}

impl Store {
    pub fn on_disk(destination: &Path) -> Result<Self, Error> {
        let failed = |cause| Error::File { path: destination.to_owned(), cause };
        let destination = std::path::absolute(destination).map_err(failed)?;
        let folder = destination.parent().unwrap_or(&destination);
        let (scratch, name) = tempfile::NamedTempFile::new_in(folder).map_err(failed)?.into_parts();
        let store = Self::start(Connection::open(&name)?, Some(scratch), &destination);
        drop(name);
        store
    }

    pub fn in_memory(destination: &Path) -> Result<Self, Error> {
        Self::start(Connection::open_in_memory()?, None, destination)
    }

    fn start(db: Connection, scratch: Option<File>, destination: &Path) -> Result<Self, Error> {
        db.set_prepared_statement_cache_capacity(64);
        db.execute_batch(PRAGMAS)?;
        db.execute_batch("BEGIN")?;
        Ok(Self { db, scratch, destination: destination.to_owned() })
    }

    /// The file that holds everything inserted, to be read from its start.
    pub fn into_scratch(self) -> Result<File, Error> {
        self.db.execute_batch("COMMIT")?;
        let mut scratch = self.scratch.ok_or(Error::Incomplete)?;
        scratch.rewind().map_err(|cause| Error::File { path: self.destination, cause })?;
        Ok(scratch)
    }

    /// As [`publish`](Self::publish), but a file is moved and not copied, so that neither the disk
    /// nor the page cache has to hold it twice.
    pub fn finish(mut self) -> Result<(), Error> {
        if self.scratch.is_none() {
            return self.publish();
        }
        let path = self.destination.clone();
        let scratch = self.into_scratch()?;
        replace(&path, |file| move_contents(&scratch, file))
            .map_err(|cause| Error::File { path, cause })
    }

    /// Replaces the destination, in one step, with everything inserted so far.
    pub fn publish(&mut self) -> Result<(), Error> {
        self.db.execute_batch("COMMIT; BEGIN")?;
        let written = match &mut self.scratch {
            Some(scratch) => replace(&self.destination, |file| {
                scratch.rewind()?;
                io::copy(scratch, file).map(drop)
            }),
            None => {
                let image = self.db.serialize(MAIN_DB)?;
                replace(&self.destination, |file| file.write_all(&image))
            }
        };
        written.map_err(|cause| Error::File { path: self.destination.clone(), cause })
    }
}

fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut file = AtomicWriteFile::open(path)?;
    fill(file.as_file_mut())?;
    file.commit()
}

/// From the end backwards, since only there can a file give its space back.
fn move_contents(mut from: &File, to: &mut File) -> io::Result<()> {
    for start in (0..from.metadata()?.len().div_ceil(PIECE)).rev().map(|piece| piece * PIECE) {
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from, to)?;
        from.set_len(start)?;
    }
    Ok(())
}
