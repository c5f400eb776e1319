//! The lock that tells readers that a journal's process still runs.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::run_folder::above_standard_streams;

/// A lock lasts while any process has its file open or mapped, and a forked child keeps the
/// journal's mappings. So the lock is on a descriptor of its own, which the child closes.
pub struct Liveness {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
}

impl Liveness {
    pub fn hold(journal: &Path) -> Option<Self> {
        // NFS grants the lock only on a file that is open for writing.
        let file =
            File::options().write(true).open(journal).and_then(above_standard_streams).ok()?;
        file.try_lock().ok()?;
        Some(Self { identity: identity(&file)?, file: ManuallyDrop::new(file) })
    }

    /// In a forked child, once.
    pub fn disown(&self) {
        // The program may have closed the descriptor, and opened a file of its own in its place.
        if identity(&self.file) == Some(self.identity) {
            // SAFETY: the descriptor is ours, and this process does not use it again.
            unsafe { libc::close(self.file.as_raw_fd()) };
        }
    }
}

fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
