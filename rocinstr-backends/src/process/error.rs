//! Why a vendor's library, or a way into it, cannot be used.

use std::fmt;

/// Why a vendor's library, or a way into it, cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The dynamic loader's own words, for a library or a symbol that it did not find.
    Loader(String),
    /// A driver, library or device is not there, or is of a release that is not known.
    Missing(String),
    /// Another profiler, or another copy of rocinstr, has what is needed.
    Taken(String),
    /// It cannot be done in this process, as it is now.
    Refused(String),
    /// A function of the library failed.
    Call {
        /// Its name.
        function: &'static str,
        /// What it returned, by name where the library has one.
        status: String,
    },
    /// What led to a failure.
    Context {
        /// What could not be done.
        outcome: String,
        /// Why.
        cause: Box<Error>,
    },
}

impl Error {
    /// For `map_err`: says what this failure kept from being done.
    #[cfg(gpu)]
    pub(crate) fn context(outcome: impl Into<String>) -> impl FnOnce(Self) -> Self {
        |cause| Self::Context { outcome: outcome.into(), cause: Box::new(cause) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Loader(text) | Self::Missing(text) | Self::Taken(text) | Self::Refused(text) => {
                formatter.write_str(text)
            }
            Self::Call { function, status } => write!(formatter, "{function} failed with {status}"),
            Self::Context { outcome, cause } => write!(formatter, "{outcome}: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
