//! Why a capture or a replay did not happen.

use std::io;
use std::path::{Path, PathBuf};

/// Why a capture could not be made, read or replayed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system answered.
        cause: io::Error,
    },
    /// The capture is cut short, altered, or not a capture.
    #[error("damaged capture: {0}")]
    Damaged(String),
    /// The request cannot be carried out faithfully.
    #[error("{0}")]
    Refused(String),
    /// This process already uses an address that the capture needs. A new process has another
    /// layout, and will usually succeed.
    #[error("address {0:#x}, which the capture needs, is taken in this process")]
    AddressTaken(u64),
    /// The driver is missing, or one of its calls failed.
    #[error("{0}")]
    Driver(String),
    /// The kernel faulted or did not end. The device may be unusable until the process exits.
    #[error("the kernel failed: {0}")]
    Kernel(String),
    /// Other work kept the device from coming to rest for a snapshot.
    #[error("the device was still busy after {0:?} (see ROCINSTR_RECORD_TIMEOUT)")]
    Busy(std::time::Duration),
    /// Hardware counters could not be read.
    #[error(transparent)]
    Counters(#[from] crate::gpu::counters::Error),
    /// The store has reached its size limit.
    #[error("{0}")]
    Full(String),
}

impl From<crate::process::Error> for Error {
    fn from(cause: crate::process::Error) -> Self {
        Self::Driver(cause.to_string())
    }
}

impl Error {
    pub(crate) fn too_slow(patience: std::time::Duration) -> Self {
        Self::Kernel(format!("it did not end within {patience:?}"))
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// For `map_err`: names the file that an I/O error is about.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}

macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::gpu::capture::error::Error::Refused(format!($($message)*))) };
}

macro_rules! damaged {
    ($($message:tt)*) => { return Err($crate::gpu::capture::error::Error::Damaged(format!($($message)*))) };
}

pub(crate) use {damaged, refuse};
