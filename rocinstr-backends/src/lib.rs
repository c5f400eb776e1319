//! The back ends of rocinstr, each behind its feature.

#[cfg(any(feature = "cuda", feature = "rocprofiler"))]
pub mod counters;

#[cfg(feature = "cuda")]
pub mod cuda;

#[cfg(feature = "hsa")]
pub mod hsa;

#[cfg(feature = "doctor")]
pub mod doctor;

#[cfg(any(feature = "cuda", feature = "hsa"))]
#[allow(dead_code, reason = "capture and counters each use a part")]
mod gate;

#[cfg(any(feature = "cuda", feature = "hsa", feature = "markers", feature = "mpi"))]
#[allow(dead_code, unused_imports, unused_macros)]
mod library;

#[cfg(any(feature = "cuda", feature = "hsa", feature = "perfetto-live"))]
mod signals;

#[cfg(any(feature = "hsa", feature = "markers"))]
mod stub;

#[cfg(feature = "markers")]
pub mod markers;

#[cfg(feature = "perfetto-live")]
pub mod live;

#[cfg(any(feature = "markers", feature = "perfetto-live"))]
mod mirror;

#[cfg(all(feature = "record", target_os = "linux"))]
pub mod exports;

#[cfg(feature = "mpi")]
mod mpi;

#[cfg(feature = "perfetto")]
pub mod perfetto;

#[cfg(feature = "rocpd")]
pub mod rocpd;

#[cfg(any(feature = "perfetto", feature = "rocpd"))]
#[cfg_attr(not(feature = "perfetto"), allow(dead_code))]
mod arguments;

#[cfg(feature = "chrome")]
pub mod chrome;

#[cfg(feature = "rocprofiler")]
pub mod rocprofiler;

#[cfg(any(feature = "cuda", feature = "rocprofiler"))]
pub mod tune;

#[cfg(feature = "replay")]
pub mod replay;
