//! The file formats of rocinstr, each behind its feature.
//!
//! Tools may rely on `rocpd::Writer` and the types that it uses. The rest serves rocinstr's own
//! crates, and may change in any release.

#[cfg(feature = "chrome")]
mod chrome;

#[cfg(all(feature = "record", target_os = "linux"))]
#[doc(hidden)]
pub mod exports;

#[cfg(feature = "timeline")]
#[doc(hidden)]
pub mod format;

#[cfg(feature = "perfetto")]
#[doc(hidden)]
pub mod perfetto;

#[cfg(feature = "record")]
#[doc(hidden)]
pub mod reduction;

#[cfg(feature = "rocpd")]
pub mod rocpd;

#[cfg(feature = "table")]
pub mod table;

#[cfg(feature = "timeline")]
#[doc(hidden)]
pub mod timeline;

/// Every format of this build, for `cargo rocinstr convert` and for `ROCINSTR_EXPORT`.
#[cfg(feature = "timeline")]
#[doc(hidden)]
pub const FORMATS: &[format::Format] = &[
    #[cfg(feature = "perfetto")]
    perfetto::FORMAT,
    #[cfg(feature = "rocpd")]
    rocpd::FORMAT,
    #[cfg(feature = "chrome")]
    chrome::FORMAT,
];

/// The `Usage` of a process that another profiler recorded: the
/// time from its first row to its last. Its start and end take in the profiler's own set-up too.
#[doc(hidden)]
pub const TRACED_TIME: &str = "traced_time";
