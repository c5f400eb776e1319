//! The manual's examples, as doctests. The pages that `rocinstr` has as its documentation are tested
//! there, and `cargo xtask package` runs the README's example and that of `commands.md`.

#[cfg(feature = "hsa")]
#[doc = include_str!("../../docs/amd.md")]
mod amd {}

#[cfg(feature = "cuda")]
#[doc = include_str!("../../docs/counters.md")]
mod counters {}

#[doc = include_str!("../../docs/flight-recorder.md")]
mod flight_recorder {}

#[cfg(feature = "replay")]
#[doc = include_str!("../../docs/replay.md")]
mod replay {}

#[doc = include_str!("../../docs/rocpd.md")]
mod rocpd {}
