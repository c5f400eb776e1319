//! What both vendors' counters share: which launches to count, in which passes, and where the
//! values go. A vendor implements [`Chip`]; `counters`, above the vendors, is the public side.

mod chip;
mod device;
mod error;
mod journal;
mod lookup;
mod mailbox;
mod plan;
pub(crate) mod presets;
mod quantities;
mod readings;
mod request;
mod round;
mod sampler;
mod suggest;
#[cfg(all(test, not(loom)))]
mod tests;
mod ticket;

pub use error::Error;
pub use readings::Counted;

pub(crate) use chip::{Chip, Kernel, Schedule};
#[cfg(feature = "rocprofiler")]
pub(crate) use device::asks;
pub(crate) use device::{Counting, Enabled, is_wanted, warn_if_unused};
#[cfg(feature = "cuda")]
pub(crate) use device::{Skipped, has_session};
pub(crate) use journal::warn;
pub(crate) use mailbox::Mailbox;
pub(crate) use plan::Plan;
pub(crate) use rocinstr_core::format::{Counter, Reading, Reduce};
pub(crate) use rocinstr_core::sync::lock;
pub(crate) use round::Sample;
pub(crate) use sampler::Client;
pub(crate) use ticket::Ticket;
