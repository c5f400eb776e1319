//! The back ends of rocinstr, each behind its feature.

#[cfg(feature = "cuda")]
pub mod cuda;

#[cfg(any(feature = "cuda", feature = "hsa"))]
#[allow(dead_code, reason = "capture and counters each use a part")]
mod gate;

#[cfg(any(feature = "cuda", feature = "hsa"))]
#[allow(dead_code, unused_imports, unused_macros)]
mod library;

#[cfg(feature = "cuda")]
mod signals;

#[cfg(all(feature = "record", target_os = "linux"))]
pub mod exports;

#[cfg(feature = "perfetto")]
pub mod perfetto;

#[cfg(feature = "rocpd")]
pub mod rocpd;
