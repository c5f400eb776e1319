//! What the end-to-end tests share.

pub mod gpu;
mod recorded;
mod trace;

pub use recorded::{Recorded, Sandbox, example, sibling};
pub use trace::Trace;
