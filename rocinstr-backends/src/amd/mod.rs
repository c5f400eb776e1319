//! AMD GPUs, through the HSA runtime that HIP and every ROCm library run on.

mod backend;
#[cfg(feature = "rocprofiler")]
mod counters;
#[cfg(feature = "doctor")]
mod doctor;
#[doc(hidden)]
pub mod hip;
#[cfg(feature = "rocprofiler")]
mod performance_level;
#[cfg(feature = "replay")]
mod replay;
pub(crate) mod sys;
pub(crate) mod trace;

pub use trace::callback;

pub(crate) use backend::Amd;

/// The feature that traces these GPUs.
const FEATURE: &str = "hsa";
