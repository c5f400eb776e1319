//! The back ends of rocinstr, each behind its feature.
//!
//! Tools may rely on `rocpd::Writer` and the types that it uses. Programs get `counters`, `tune`,
//! `replay` and `amd::callback` through `rocinstr`. The rest serves rocinstr's own crates, and may
//! change in any release.

mod process;

#[cfg(opens_libraries)]
pub use process::Error;

#[cfg(feature = "record")]
mod gpu;

#[cfg(feature = "record")]
pub mod vendors;

#[cfg(feature = "record")]
pub mod outside;

#[cfg(feature = "hsa")]
pub mod amd;

#[cfg(feature = "cuda")]
mod nvidia;

#[cfg(counters)]
pub mod counters;

#[cfg(counters)]
pub mod tune;

#[cfg(feature = "doctor")]
pub mod doctor;

#[cfg(feature = "cubecl")]
pub mod cubecl;

#[cfg(feature = "markers")]
pub mod markers;

#[cfg(feature = "perfetto-live")]
pub mod live;

#[cfg(any(feature = "markers", feature = "perfetto-live"))]
mod nested_ranges;

#[cfg(feature = "mpi")]
mod mpi;

#[cfg(feature = "rocpd")]
#[doc(inline)]
pub use rocinstr_formats::rocpd;

#[cfg(feature = "replay")]
pub mod replay;
