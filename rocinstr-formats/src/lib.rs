//! The file formats of rocinstr, each behind its feature.
//!
//! Tools may rely on `rocpd::Writer` and the types that it uses. The rest serves rocinstr's own
//! crates, and may change in any release.

#[cfg(any(feature = "perfetto", feature = "rocpd"))]
#[doc(hidden)]
pub mod arguments;

#[cfg(feature = "chrome")]
pub mod chrome;

#[cfg(all(feature = "record", target_os = "linux"))]
pub mod exports;

#[cfg(feature = "perfetto")]
pub mod perfetto;

#[cfg(feature = "record")]
#[doc(hidden)]
pub mod reduction;

#[cfg(feature = "rocpd")]
pub mod rocpd;

#[cfg(feature = "table")]
pub mod table;

/// The `Usage` of a process that another profiler recorded: the
/// time from its first row to its last. Its start and end take in the profiler's own set-up too.
pub const TRACED_TIME: &str = "traced_time";
