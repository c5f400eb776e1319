//! Saving the latest events while the program runs on.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::{run_folder, thread};
use crate::{clock, reader};

/// Copies the totals, and the events of the last `length`, to a journal in a new folder inside
/// the run's. Returns that journal.
pub fn save_recent(length: Duration) -> io::Result<PathBuf> {
    let session = thread::session().ok_or(io::ErrorKind::Unsupported)?;
    let name = session.path.file_name().unwrap_or_default();
    let stem = session.path.file_stem().unwrap_or_default().display();
    let (folder, ()) = run_folder::first_free(
        |suffix| session.home.run.join(format!("saved-{stem}{suffix}")),
        |folder| fs::create_dir(folder),
    )?;
    let (copy, now) = (folder.join(name), clock::now());
    session.journal.calibrate(now);
    let length_ns = length.as_nanos().try_into().unwrap_or(u64::MAX);
    let saved = File::create_new(&copy).and_then(|file| {
        reader::save_recent(&session.path, now, length_ns, file).map_err(io::Error::other)
    });
    saved.inspect_err(|_| drop(fs::remove_dir_all(&folder))).map(|()| copy)
}
