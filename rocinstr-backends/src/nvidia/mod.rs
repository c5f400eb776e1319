//! NVIDIA GPUs, through the CUDA driver and CUPTI.

pub(crate) mod counters;
mod device;
#[cfg(feature = "doctor")]
pub(crate) mod doctor;
pub(crate) mod libraries;
#[cfg(feature = "replay")]
pub(crate) mod replay;
mod sys;
pub mod trace;
