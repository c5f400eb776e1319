//! What `cargo rocinstr report` and `diff` work out, as a library.
//!
//! ```no_run
//! let report = rocinstr_analysis::Report::open("rocinstr-out")?;
//! assert!(report.kernel("gemm")?.median()?.as_micros() < 2500);
//! # Ok::<(), rocinstr_analysis::Error>(())
//! ```
//!
//! A [`Report`] has typed [`Results`], and a [`Document`] that shows them in any [`Format`]. A
//! [`Diff`] compares results.

pub mod diff;
pub mod document;
mod error;
pub mod folded;
pub mod live;
mod progress;
mod report;
pub mod results;

pub use diff::Diff;
pub use document::{Document, Finding, Format};
pub use error::Error;
pub use progress::Progress;
pub use report::{By, Options, Report};
pub use results::Results;
pub use rocinstr_core::Filter;
pub use rocinstr_core::reader::{Cut, Nanos, Run};
