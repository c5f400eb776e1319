//! Why there is no answer.

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The recording could not be read.
    #[error(transparent)]
    Read(#[from] rocinstr_core::reader::Error),
    /// The output could not be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
    /// The text is not a saved report; this says what is wrong with it.
    #[error("{0}")]
    NotAReport(String),
    /// No function or kernel has the name.
    #[error("the run has no {kind} {name:?}")]
    NotFound {
        /// `function` or `kernel`.
        kind: &'static str,
        /// The name that was asked for.
        name: String,
    },
    /// Several have it.
    #[error("{name:?} could be any of {matches:?}")]
    Ambiguous {
        /// The name that was asked for.
        name: String,
        /// The full names that it matches.
        matches: Vec<String>,
    },
    /// The run has no finished call or launch of this name.
    #[error(
        "the run has no time of {0:?}: it never finished, or release 0.1 recorded it in summary mode"
    )]
    NoTimes(String),
    /// A document has no such table.
    #[error("there is no table {name:?}; the tables are {}", known.join(", "))]
    NoTable {
        /// The name that was asked for.
        name: String,
        /// The names of its tables.
        known: Vec<&'static str>,
    },
    /// No span of the run has the field.
    #[error("no span has a field {name:?}; the run's fields are [{}]", known.join(", "))]
    NoField {
        /// The name that was asked for.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// Splitting takes the timeline.
    #[error(
        "this run was recorded in summary or light mode, so it has no fields or shapes to split by"
    )]
    NothingToSplit,
    /// Two runs cannot be held to a limit.
    #[error("the runs have no finished function or kernel in common, so there is nothing to check")]
    NothingInCommon,
}
