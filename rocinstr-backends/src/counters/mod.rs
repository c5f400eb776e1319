//! Hardware counters of single kernel launches, read in this process.
//!
//! `#[profile_kernel(counters(…))]` and `ROCINSTR_COUNTERS` need none of this module: their values
//! go to the report. A [`Session`] gives them to the program itself.
//!
//! ```no_run
//! # use rocinstr_backends::counters;
//! # fn launch() {}
//! use counters::{Device, Session};
//! use std::time::Duration;
//!
//! let mut session = Session::new(Device::open(0)?, "waves, memory")?;
//! let kernels = session.measure(Duration::from_secs(5), || {
//!     launch();
//!     Ok::<_, counters::Error>(())
//! })?;
//! println!("{:?} waves", kernels[0].value("waves"));
//! # Ok::<_, counters::Error>(())
//! ```

mod chip;
mod counting;
mod device;
mod error;
mod journal;
mod lookup;
mod mailbox;
mod plan;
mod presets;
mod request;
mod round;
mod sampler;
mod session;
#[cfg(all(test, not(loom)))]
mod tests;
mod ticket;

pub use device::Device;
pub use error::Error;
pub use presets::PRESETS;
pub use rocinstr_core::format::{Counter, Dimension, Reading, Reduce};
pub use session::{Counted, Dispatch, Session};

pub(crate) use chip::{Chip, Schedule};
pub(crate) use counting::{Counting, Kernel, is_wanted};
#[cfg(feature = "cuda")]
pub(crate) use counting::{Skipped, has_session};
#[cfg(feature = "rocprofiler")]
pub(crate) use counting::{asks, counts_every_launch};
pub(crate) use journal::warn;
pub(crate) use rocinstr_core::sync::lock;
pub(crate) use round::Sample;
pub(crate) use ticket::Ticket;

/// Says so if `ROCINSTR_COUNTERS` was set to no effect. Called at exit.
#[doc(hidden)]
pub fn finish() {
    counting::warn_if_unused();
}
