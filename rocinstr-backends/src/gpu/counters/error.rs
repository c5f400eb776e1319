//! Why there is no value.

use std::time::Duration;

/// Why counters cannot be read, or why one launch has no values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No such device, a missing library, no permission, or a failure of the vendor's profiler.
    #[error("{0}")]
    Unavailable(String),
    /// A name that is misspelt, or that this chip lacks.
    #[error("{chip} has no counter {name:?}; {}", advice(near))]
    Unknown {
        /// As it was typed.
        name: String,
        /// The device's architecture.
        chip: String,
        /// The nearest names that it has.
        near: Vec<String>,
    },
    /// A list that is empty, too long or ambiguous, or a counter that no pass can hold.
    #[error("{0}")]
    BadRequest(String),
    /// Another session is enabled on the device.
    #[error("another session is counting on this device")]
    Busy,
    /// The launch was not counted, for the reason given.
    #[error("the launch was not counted: {0}")]
    NotCounted(&'static str),
    /// The launch has not ended yet. Its values can still be fetched later.
    #[error("the launch did not end within {0:?}")]
    TimedOut(Duration),
}

fn advice(near: &[String]) -> String {
    match near {
        [] => "`cargo rocinstr counters` lists those it has".into(),
        _ => format!("did you mean {}?", near.join(", ")),
    }
}

impl From<String> for Error {
    fn from(cause: String) -> Self {
        Self::Unavailable(cause)
    }
}

impl From<crate::process::Error> for Error {
    fn from(cause: crate::process::Error) -> Self {
        Self::Unavailable(cause.to_string())
    }
}
