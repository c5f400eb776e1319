//! What the end-to-end tests share.

mod foreign;
pub mod gpu;
mod recorded;
mod rocm;
mod totals;
mod trace;

pub use foreign::{c_call, in_child, out};
pub use recorded::{Recorded, Sandbox, example, sibling};
pub use rocm::{on_rocm_5, on_rocm_6};
pub use totals::{call_tree, measured};
pub use trace::Trace;
