//! The back ends of rocinstr, each behind its feature.
//!
//! Tools may rely on `rocpd::Writer` and the types that it uses. Programs get `counters`, `tune`,
//! `replay` and `hsa::callback` through `rocinstr`. The rest serves rocinstr's own crates, and may
//! change in any release.

#[cfg(any(feature = "cuda", feature = "rocprofiler"))]
pub mod counters;

#[cfg(any(feature = "cuda", feature = "rocprofiler"))]
mod counting;

#[cfg(feature = "cuda")]
pub mod cuda;

#[cfg(feature = "hsa")]
pub mod hsa;

#[cfg(feature = "doctor")]
pub mod doctor;

#[cfg(any(feature = "hsa", feature = "perfetto-live"))]
mod clock_line;

#[cfg(any(
    feature = "cuda",
    feature = "rocprofiler",
    feature = "markers",
    feature = "perfetto-live"
))]
mod fork;

#[cfg(feature = "cuda")]
mod gate;

#[cfg(any(feature = "cuda", feature = "hsa", feature = "markers", feature = "mpi"))]
#[cfg_attr(not(feature = "rocprofiler"), allow(dead_code, reason = "the others each use a part"))]
mod library;

#[cfg(any(feature = "cuda", feature = "hsa", feature = "perfetto-live"))]
mod signals;

#[cfg(any(feature = "hsa", feature = "markers"))]
mod stub;

#[cfg(any(feature = "cuda", feature = "markers"))]
mod system_heap;

#[cfg(feature = "markers")]
pub mod markers;

#[cfg(feature = "perfetto-live")]
pub mod live;

#[cfg(any(feature = "markers", feature = "perfetto-live"))]
mod mirror;

#[cfg(feature = "mpi")]
mod mpi;

#[cfg(feature = "rocpd")]
#[doc(inline)]
pub use rocinstr_formats::rocpd;

#[cfg(feature = "rocprofiler")]
mod performance_level;

#[cfg(feature = "rocprofiler")]
pub mod rocprofiler;

#[cfg(any(feature = "cuda", feature = "rocprofiler"))]
pub mod tune;

#[cfg(feature = "replay")]
pub mod replay;
