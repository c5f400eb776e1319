//! AMD GPUs, through the HSA runtime that HIP and every ROCm library run on.

mod backend;
mod card;
#[cfg(feature = "rocprofiler")]
mod counters;
#[cfg(feature = "doctor")]
mod doctor;
#[doc(hidden)]
pub mod hip;
mod metadata;
mod peaks;
#[cfg(feature = "rocprofiler")]
mod performance_level;
#[cfg(feature = "replay")]
mod replay;
mod sensors;
pub(crate) mod sys;
pub(crate) mod trace;

pub use trace::callback;

pub(crate) use backend::Amd;

/// The feature that traces these GPUs.
const FEATURE: &str = "hsa";
