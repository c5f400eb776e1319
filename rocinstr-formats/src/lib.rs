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
