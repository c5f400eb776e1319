//! What the end-to-end tests share.

mod recorded;
mod trace;

pub use recorded::{Recorded, Sandbox, example};
pub use trace::Trace;
