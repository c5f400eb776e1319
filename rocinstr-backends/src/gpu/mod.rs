//! All that the GPU vendors share. Nothing here names a vendor's library.

#[cfg(feature = "cuda")]
pub(crate) mod address_slots;
pub(crate) mod backend;
#[cfg(feature = "replay")]
pub(crate) mod capture;
#[cfg(counters)]
pub(crate) mod counters;
#[cfg(feature = "cuda")]
pub(crate) mod estimate;
#[cfg(feature = "cuda")]
pub(crate) mod launch_gate;
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) mod ledger;
#[cfg(gpu)]
pub(crate) mod peaks;
pub(crate) mod queues;
#[cfg(feature = "cuda")]
pub(crate) mod ring;
#[cfg(gpu)]
pub(crate) mod sensors;
#[cfg(feature = "doctor")]
pub(crate) mod survey;
