//! The lock that tells readers that a journal's process still runs.

use std::fs::File;
use std::path::Path;

use memmap2::{Advice, MmapOptions};

/// Locks the journal until this process ends or calls `exec`.
///
/// A lock lasts while its file is open or mapped. So the journal is opened once more and held by
/// a mapping alone, which the program cannot close and a forked child does not inherit.
pub fn hold(journal: &Path) -> Option<()> {
    // NFS grants the lock only on a file that is open for writing.
    let file = File::options().read(true).write(true).open(journal).ok()?;
    file.try_lock().ok()?;
    let mapping = MmapOptions::new().len(1).map_raw_read_only(&file).ok()?;
    mapping.advise(Advice::DontFork).ok()?;
    std::mem::forget(mapping);
    Some(())
}
