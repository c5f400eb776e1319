//! True GPU time per Rust function, at the cost of reading the clock.
//!
//! All that is documented here is stable: a release that breaks it gives the upgrade step in its
//! changelog.
//!
#![cfg_attr(doc, doc = include_str!("../docs/annotations.md"))]
#![cfg_attr(any(not(feature = "std"), target_os = "none", target_os = "cuda"), no_std)]

// `if_std!({ items } else { items })` keeps one of the two. Bare metal has no `std`, whatever the features say.
cfg_select! {
    any(not(feature = "std"), target_os = "none", target_os = "cuda") => {
        extern crate core as std;

        macro_rules! if_std {
            ({ $($with:item)* } $(else { $($without:item)* })?) => { $($($without)*)? };
        }
    }
    _ => {
        macro_rules! if_std {
            ({ $($with:item)* } $(else { $($without:item)* })?) => { $($with)* };
        }
    }
}

pub mod bundle;
mod c_calls;
mod context;
mod field;
mod macros;
#[cfg(feature = "rayon")]
mod parallel;
mod span;
#[cfg(feature = "tracing")]
mod tracing;

// The two modules have the same items, and everything else is written once on top of them.
cfg_select! {
    all(
        feature = "journal",
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ) => {
        mod on;
        use on as recording;
        #[cfg(feature = "hsa")]
        pub use rocinstr_backends::amd::callback as hsa;
        #[cfg(any(feature = "cuda", feature = "rocprofiler"))]
        pub use rocinstr_backends::{counters, tune};
    }
    _ => {
        mod off;
        use off as recording;
    }
}

pub use context::{Context, Entered};
pub use field::Field;
#[cfg(feature = "rayon")]
pub use parallel::{InContext, ParallelContext};
#[cfg(all(
    feature = "replay",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub use rocinstr_backends::replay;
pub use rocinstr_core::{Component, Name as SiteName, Site, SiteInfo, SiteKind, Value};
pub use span::Span;
#[cfg(feature = "tracing")]
pub use tracing::TracingLayer;

if_std!({
    pub mod device;
    mod flight_recorder;
    mod formatted;
    mod settings;

    pub use flight_recorder::save_recent;
    pub use settings::{SettingError, set};
} else {
    mod unchecked;
});

/// Records each call of a function, or of every function in an `impl`, a `trait` or an inline `mod`.
///
/// It takes `name`, `category`, `fields`, `bundle`, `skip` and `crate`: see the [crate's
/// manual](crate#arguments).
///
/// ```
/// #[rocinstr::trace(category = "io", fields(rows = batch.len()))]
/// async fn load(batch: &[u32]) {}
/// ```
pub use recording::trace;

/// Marks a function that launches kernels: it names them, gives their bytes and FLOPs, and selects
/// them for counters and capture.
///
/// It takes `bytes`, `flops`, `counters` and `record`, beside the arguments of [`trace`].
///
/// ```
/// #[rocinstr::profile_kernel(bytes = 12 * n, flops = n, counters("SQ_WAVES"))]
/// fn add(n: usize) { /* any launch, by any library */ }
/// ```
pub use recording::profile_kernel;

/// What expansions call. Not part of the API.
#[doc(hidden)]
pub mod __private {
    if_std!({
        pub use crate::field::Field;
        pub use crate::formatted::{debug, display};
    } else {
        pub use crate::unchecked::{Field, debug, display};
    });
    pub use crate::field::{Number, text};
    pub use crate::recording::support::*;
    pub use crate::span::{close, open, unopened};

    pub mod c_calls {
        pub use crate::c_calls::*;
        pub use crate::recording::c_calls;
    }

    pub mod attributes {
        pub use crate::{profile_kernel, trace};
    }
}
