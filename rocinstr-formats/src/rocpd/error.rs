//! What can go wrong with a database.

use super::EntityKind;
use std::path::PathBuf;

/// Why a database could not be written or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An id was left at its default, or came from another writer. Nothing was inserted.
    #[error("the {0:?} referred to was not registered with this writer")]
    Unregistered(EntityKind),
    /// An event ends before it starts, or later than SQLite's integers reach. Nothing was inserted.
    #[error("{start} ns to {end} ns is not a time range that rocpd can hold")]
    TimeRange {
        /// The event's start.
        start: u64,
        /// The event's end.
        end: u64,
    },
    /// An earlier write failed, so the database lacks rows and is not published.
    #[error("an earlier write failed, so the database is incomplete")]
    Incomplete,
    /// The file is in a version of the schema that this release does not read.
    #[error("the database has rocpd schema version {}; this release reads version 3", .0.escape_debug())]
    Version(String),
    /// The file is a SQLite database of some other kind.
    #[error("not a rocpd database: it has no rocpd_metadata table that names a schema version")]
    NotRocpd,
    /// One of the schema's tables is absent, or is a view.
    #[error("not a whole rocpd database: it has no table {0:?}")]
    Missing(String),
    /// A table has a column that SQLite would compute, which no rocpd writer makes.
    #[error("not a rocpd database: its column {0:?} is computed, not stored")]
    Computed(String),
    /// Reading took far more work than the file's size accounts for.
    #[error("the database's rows multiply when joined, as they do where many share an id")]
    Multiplying,
    /// A file could not be made or written.
    #[error("cannot write {}: {cause}", path.display())]
    File {
        /// The database's destination.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The run to export could not be read.
    #[error(transparent)]
    Run(#[from] rocinstr_core::reader::Error),
    /// SQLite refused, as when the disk is full or a database is damaged.
    #[error("SQLite: {0}")]
    Sqlite(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// A temporary file could not be made, written or read back.
    #[allow(dead_code, reason = "only a build that can record imports")]
    pub(super) fn temporary(cause: std::io::Error) -> Self {
        Self::File { path: std::env::temp_dir(), cause }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            // Only the reader's budget interrupts a query.
            Some(rusqlite::ErrorCode::OperationInterrupted) => Self::Multiplying,
            _ => Self::Sqlite(error.into()),
        }
    }
}
