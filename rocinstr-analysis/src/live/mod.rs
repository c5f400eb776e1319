//! The figures of processes that are running, read from outside and from their totals alone.

mod figures;
mod listing;
mod metrics;
mod prometheus;
mod top;

pub use metrics::{Limits, Metrics};
pub use top::Top;
