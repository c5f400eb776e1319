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

mod device;
mod session;

pub use crate::gpu::counters::presets::PRESETS;
pub use crate::gpu::counters::{Counted, Error};
pub use device::Device;
pub use rocinstr_core::format::{Counter, Dimension, Reading, Reduce};
pub use session::{Dispatch, Session};
