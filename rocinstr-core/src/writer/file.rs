//! The journal's file.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use super::space::Storage;
use crate::format::block::{HEAD_BYTES, Head};
use crate::sync::own::{AtomicU16, AtomicU64};

pub struct JournalFile {
    /// Never closed: by then the descriptor might be someone else's.
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    salt: u32,
    /// Writing past `RLIMIT_FSIZE` would kill the program with `SIGXFSZ`.
    size_limit: u64,
}

impl JournalFile {
    pub fn new(file: File, salt: u32) -> io::Result<Self> {
        let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
        // SAFETY: `limit` is valid for writes.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        let identity = identity(&file)?;
        Ok(Self { file: ManuallyDrop::new(file), identity, salt, size_limit: limit.rlim_cur })
    }

    /// A program that closes every descriptor and opens its own files must not find our events
    /// in them.
    fn check(&self, end: u64) -> io::Result<()> {
        if identity(&self.file)? != self.identity {
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        if end > self.size_limit {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        Ok(())
    }

    /// # Safety
    /// Zero bytes must be a valid `Word`, and others may change it through shared references.
    unsafe fn map<Word>(&self, offset: u64, words: usize) -> io::Result<&'static [Word]> {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        let bytes = words * size_of::<Word>();
        self.check(offset + bytes as u64)?;
        // A store to a page that the disk cannot back raises SIGBUS, so claim the space first.
        for done in (0..bytes).step_by(ZEROS.len()) {
            let zeros = &ZEROS[..ZEROS.len().min(bytes - done)];
            self.file.write_all_at(zeros, offset + done as u64)?;
        }
        let mapping = memmap2::MmapOptions::new().offset(offset).len(bytes).map_raw(&*self.file)?;
        let first = ManuallyDrop::new(mapping).as_ptr().cast();
        // SAFETY: the mapping is `bytes` long, zeroed, aligned to 64 bytes and never unmapped.
        Ok(unsafe { std::slice::from_raw_parts(first, words) })
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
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

    fn write_block(&self, offset: u64, head: Head, events: &[AtomicU16]) -> io::Result<()> {
        self.check(offset + head.extent())?;
        // SAFETY: the words are plain integers in memory, and their only writer is the caller.
        let events =
            unsafe { std::slice::from_raw_parts(events.as_ptr().cast(), size_of_val(events)) };
        let head = Head { checksum: crc32fast::hash(events), ..head }.encode(self.salt);
        let parts = [io::IoSlice::new(&head), io::IoSlice::new(events)];
        // SAFETY: an `IoSlice` is an `iovec`, and both slices outlive the call.
        let written = unsafe {
            libc::pwritev(self.file.as_raw_fd(), parts.as_ptr().cast(), 2, offset as i64)
        };
        if usize::try_from(written) == Ok(HEAD_BYTES + events.len()) {
            return Ok(());
        }
        // Interrupted, short or failed: these calls retry, or name the cause.
        self.file.write_all_at(&head, offset)?;
        self.file.write_all_at(events, offset + HEAD_BYTES as u64)
    }
}
