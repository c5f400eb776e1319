//! What the end-to-end tests share.

pub mod gpu;
mod recorded;
mod totals;
mod trace;

pub use recorded::{Recorded, Sandbox, example, sibling};
pub use totals::{call_tree, measured};
pub use trace::Trace;
