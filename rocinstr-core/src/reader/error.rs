//! Why a recording could not be read.

use std::io;
use std::path::{Path, PathBuf};

/// Why a recording could not be read. Damage that leaves something whole is not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system refused.
    #[error("cannot read {0:?}: {1}")]
    Io(PathBuf, io::Error),
    /// A copy of the journal could not be written.
    #[error("cannot save a copy of {0:?}: {1}")]
    Copy(PathBuf, io::Error),
    /// A process could not be asked for a mode.
    #[error("cannot switch the mode of {0:?}, which only its owner may: {1}")]
    Switch(PathBuf, io::Error),
    /// The folder holds no journal, and no run that does.
    #[error("no recording in {0:?}; run a program built with a rocinstr feature first")]
    NoRun(PathBuf),
    /// The file is something else.
    #[error("{0:?} is not a rocinstr journal")]
    NotAJournal(PathBuf),
    /// A later release wrote it.
    #[error(
        "{0:?} has format version {1}, and this release reads up to version {own}; upgrade rocinstr",
        own = crate::format::VERSION
    )]
    Version(PathBuf, u64),
    /// Not even the description of the process is whole.
    #[error("{0:?} is cut or damaged at its start, so nothing in it can be read")]
    Damaged(PathBuf),
    /// The totals of a cut were asked for, and there are no events to count them from.
    #[error("this run was recorded in summary or light mode, so it has no timeline to cut")]
    NoTimeline,
}

impl Error {
    pub(super) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io(path.to_owned(), error)
    }
}
