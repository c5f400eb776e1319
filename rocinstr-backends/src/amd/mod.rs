//! AMD GPUs, through the HSA runtime that HIP and every ROCm library run on.

#[cfg(feature = "rocprofiler")]
pub mod counters;
#[cfg(feature = "doctor")]
pub(crate) mod doctor;
#[doc(hidden)]
pub mod hip;
#[cfg(feature = "rocprofiler")]
mod performance_level;
#[cfg(feature = "replay")]
pub(crate) mod replay;
mod sys;
pub mod trace;

pub use trace::callback;
