//! The core of rocinstr: sites, bundles, the clock, settings, and the journal's writer and reader.
//! Programs depend on `rocinstr`, not on this crate.
//!
//! Tools may rely on `reader` (feature `read`), on `writer` (feature `record`), and on the types
//! that those two use. The other modules serve rocinstr's own crates, and may change in any release.

#![cfg_attr(not(feature = "format"), no_std)]

// What is built with no feature needs only the part of `std` that `core` has.
#[cfg(not(feature = "format"))]
extern crate core as std;

mod bundle;
#[cfg(feature = "format")]
pub mod quantile;
mod site;
#[cfg(feature = "format")]
pub mod sync;
mod value;

pub use bundle::Component;
pub use site::{Name, Site, SiteInfo, SiteKind};
pub use value::Value;

#[cfg(feature = "format")]
mod duration;
#[cfg(feature = "format")]
mod filter;
#[cfg(feature = "format")]
#[cfg_attr(not(all(feature = "record", feature = "read")), allow(dead_code))]
pub mod format;
#[cfg(feature = "record")]
#[doc(hidden)]
pub mod hooks;
#[cfg(feature = "format")]
pub use {duration::parse_time, filter::Filter};

#[cfg(feature = "read")]
pub mod reader;
#[cfg(feature = "read")]
pub mod symbol;

#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub mod clock;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod errno;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[cfg_attr(all(loom, test), allow(dead_code, unused_imports))]
pub mod os;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[cfg(not(all(loom, test)))]
pub mod recorder;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub mod settings;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub mod writer;
