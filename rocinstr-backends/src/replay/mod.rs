//! Runs a captured kernel alone: times it, checks its output, and tries variants of it.
//!
//! A program built with the feature `replay` captures the launches that
//! `#[profile_kernel(record)]` or `ROCINSTR_RECORD` select. This module reads those captures, in
//! another process: it maps their memory at its original addresses.
//!
//! **A replay runs the code in the capture.** Treat one as you would a program from its sender.
//!
//! ```no_run
//! # use rocinstr_backends::replay;
//! use replay::{Capture, Options, Replay};
//!
//! let capture = Capture::open("rocinstr-out/app/captures/0001-scale.json")?;
//! // SAFETY: the capture is our own, and no other thread runs.
//! let mut replay = unsafe { Replay::new(&capture, None) }?;
//! for threads in [64, 128, 256] {
//!     let (grid, block) = (Some([65_536 / threads, 1, 1]), Some([threads, 1, 1]));
//!     let outcome = replay.run(&Options { grid, block, ..Options::default() })?;
//!     println!("{threads}: {:?}, right: {}", outcome.median(), outcome.verified());
//! }
//! # Ok::<_, replay::Error>(())
//! ```

mod compare;
mod session;
mod stage;
mod trim;

pub use crate::gpu::capture::error::Error;
pub use crate::gpu::capture::file::{Capture, Summary};
pub use compare::{Element, Mismatch, Tolerance};
pub use session::{Options, Outcome, Replay, Verdict};
pub use trim::Exported;
