//! Saving the latest events while the program runs on.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// Saves this process's events of the `last` stretch of time, and its totals so far, to a new
/// folder inside the run's. Returns that folder, which every `cargo rocinstr` command takes.
///
/// With `ROCINSTR_MODE=ring`, this makes a flight recorder. Only the calling thread waits, for as
/// long as the copy and the exports take. With no back end, or with recording off, the error's
/// kind is [`Unsupported`](io::ErrorKind::Unsupported).
///
/// ```no_run
/// # let (took, deadline) = (2, 1);
/// if took > deadline {
///     match rocinstr::save_recent(std::time::Duration::from_secs(5)) {
///         Ok(folder) => eprintln!("slow request; see {}", folder.display()),
///         Err(error) => eprintln!("slow request; nothing saved: {error}"),
///     }
/// }
/// ```
#[inline]
pub fn save_recent(last: Duration) -> io::Result<PathBuf> {
    crate::recording::save_recent(last)
}
