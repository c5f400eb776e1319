//! NVIDIA GPUs, through the CUDA driver and CUPTI.

mod backend;
mod counters;
mod device;
#[cfg(feature = "doctor")]
mod doctor;
mod installed;
mod libraries;
mod light;
mod peaks;
#[cfg(feature = "replay")]
mod replay;
mod sensors;
mod sys;
mod trace;
mod versions;

pub(crate) use backend::Nvidia;
#[cfg(feature = "hsa")]
pub(crate) use trace::subscriber;

/// The feature that traces these GPUs.
const FEATURE: &str = "cuda";
