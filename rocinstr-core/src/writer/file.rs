//! The journal's file.

use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use super::ahead::Ahead;
use super::heap::leak;
use super::journal::{Journal, Options};
use super::space::{Sizes, Stop, Storage};
use crate::format::block::{HEAD_BYTES, Head};
use crate::format::{ProcessInfo, header};
use crate::os::disk::{self, Share};
use crate::os::{KeptFile, without_write_signals};
use crate::sync::own::{AtomicU16, AtomicU64, Ordering};

pub struct JournalFile {
    /// Never closed: threads may write until the process ends.
    file: &'static KeptFile,
    /// `None` where only the size cap limits it.
    share: Option<&'static Share>,
    /// `None` for an importer, which holds up no program.
    ahead: Option<&'static Ahead>,
    salt: u32,
}

impl Journal {
    /// Starts a journal in an empty file that is open for reading and writing.
    pub fn create(file: File, process: ProcessInfo, options: Options) -> io::Result<&'static Self> {
        Self::create_in(Box::leak(Box::new(KeptFile::unnamed(file)?)), None, process, options)
    }

    pub(crate) fn create_in(
        file: &'static KeptFile,
        share: Option<&'static Share>,
        process: ProcessInfo,
        options: Options,
    ) -> io::Result<&'static Self> {
        let _ = file.with(|file| {
            disk::overwrite_in_place(file);
            Ok(())
        });
        let salt = rustc_hash::FxBuildHasher.hash_one((process.pid, process.start_unix_ns)) as u32;
        // As for blocks, the last part under the cap is kept for the totals.
        let ahead = || Some(&*leak(Ahead::new(file, options.max_size / 4 * 3))?);
        let ahead = options.tick_ns.is_none().then(ahead).flatten();
        Self::on(
            Box::new(JournalFile { file, share, ahead, salt }),
            salt,
            process,
            options,
            Sizes::DEFAULT,
        )
    }

    /// Notes that another copy of rocinstr in this process began a journal first.
    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub(crate) fn mark_further_copy(&self) {
        self.space.header[header::FURTHER_COPY].store(1, Ordering::Relaxed);
    }
}

impl JournalFile {
    /// The limit on file size can be set at any moment, and passing it raises `SIGXFSZ`.
    fn write<T>(&self, work: impl FnMut(&File) -> io::Result<T>) -> io::Result<T> {
        without_write_signals(|| self.file.with(work))
    }

    /// # Safety
    /// Zero bytes must be a valid `Word`, and others may change it through shared references.
    unsafe fn map<Word>(&self, offset: u64, words: usize) -> io::Result<&'static [Word]> {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        let bytes = words * size_of::<Word>();
        let mapping = self.write(|file| {
            // A store to a page that the disk cannot back raises SIGBUS, so claim the space first.
            for done in (0..bytes).step_by(ZEROS.len()) {
                file.write_all_at(&ZEROS[..ZEROS.len().min(bytes - done)], offset + done as u64)?;
            }
            memmap2::MmapOptions::new().offset(offset).len(bytes).map_raw(file)
        })?;
        let first = ManuallyDrop::new(mapping).as_ptr().cast();
        // SAFETY: the mapping is `bytes` long, zeroed, aligned to 64 bytes and never unmapped.
        Ok(unsafe { std::slice::from_raw_parts(first, words) })
    }
}

impl Storage for JournalFile {
    fn map_table(&self, offset: u64, words: usize) -> io::Result<&'static [AtomicU64]> {
        // SAFETY: an atomic integer has the layout of the plain one.
        unsafe { self.map(offset, words) }
    }

    fn map_chunks(&self, offset: u64, words: usize) -> io::Result<&'static [AtomicU16]> {
        // SAFETY: as above.
        unsafe { self.map(offset, words) }
    }

    fn admit(&self, end: u64) -> Result<(), Stop> {
        // As under the size cap, the last part is kept for the totals.
        let limit = disk::file_size_limit();
        if end > limit - (limit / 4).min(64 << 20) {
            return Err(io::Error::from_raw_os_error(libc::EFBIG).into());
        }
        let free = || self.file.with(|file| Ok(disk::free_space(file))).ok()?;
        if self.share.is_none_or(|it| it.admits(end, free)) { Ok(()) } else { Err(Stop::DiskShare) }
    }

    fn write_block(&self, offset: u64, head: Head, events: &[AtomicU16]) -> io::Result<()> {
        // SAFETY: the words are plain integers in memory, and their only writer is the caller.
        let events =
            unsafe { std::slice::from_raw_parts(events.as_ptr().cast(), size_of_val(events)) };
        let bytes = head.extent();
        let head = Head { checksum: crc32fast::hash(events), ..head }.encode(self.salt);
        let start = Instant::now();
        let parts = [io::IoSlice::new(&head), io::IoSlice::new(events)];
        self.write(|file| {
            // SAFETY: an `IoSlice` is an `iovec`, and both slices outlive the call.
            let written =
                unsafe { libc::pwritev(file.as_raw_fd(), parts.as_ptr().cast(), 2, offset as i64) };
            if usize::try_from(written) == Ok(HEAD_BYTES + events.len()) {
                return Ok(());
            }
            // Interrupted, short or failed: these calls retry, or name the cause.
            file.write_all_at(&head, offset)?;
            file.write_all_at(events, offset + HEAD_BYTES as u64)
        })?;
        if let Some(ahead) = self.ahead {
            ahead.wrote(offset + bytes, bytes, start.elapsed(), |end| self.admit(end).is_ok());
        }
        Ok(())
    }
}
