//! What the end-to-end tests share.

mod foreign;
pub mod gpu;
mod recorded;
mod totals;
mod trace;

pub use foreign::{c_call, in_child, out};
pub use recorded::{Recorded, Sandbox, example, sibling};
pub use totals::{call_tree, measured};
pub use trace::Trace;
