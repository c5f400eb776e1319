//! Capturing a kernel's launch: the choice of launches, the copy of memory, and the files.
//!
//! A vendor implements the traits in [`device`]. `replay`, above the vendors, runs the captures.

// The format and the store.
pub(crate) mod address_range;
pub(crate) mod descriptor;
pub(crate) mod digest;
pub(crate) mod export;
pub(crate) mod file;
pub(crate) mod packs;
pub(crate) mod single;
pub(crate) mod store;

// Shared by capture and replay.
pub(crate) mod device;
pub(crate) mod error;
pub(crate) mod image;
pub(crate) mod parallel;
pub(crate) mod pointers;
pub(crate) mod scan;

// Taking a capture.
pub(crate) mod ranges;
pub(crate) mod select;
pub(crate) mod snapshot;
pub(crate) mod take;
