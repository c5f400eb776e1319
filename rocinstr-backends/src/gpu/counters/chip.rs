//! What a vendor supplies: its counters, and a way to schedule them.

use std::sync::Arc;

use super::{Counter, Error};

/// The counters of one GPU.
pub(crate) trait Chip: Send + Sync {
    /// As `gfx942`. Empty where a counter's name says all about it.
    fn architecture(&self) -> &str {
        ""
    }

    /// How many it has; 0 if that is not known.
    fn compute_units(&self) -> u32 {
        0
    }

    /// Every counter's name, without a variant.
    fn names(&self) -> &[String];

    /// The suffixes that complete a name, such as `.sum`; the first is the default.
    fn variants(&self, _name: &str) -> Vec<String> {
        vec![String::new()]
    }

    /// Describes one of [`Self::names`] followed by one of its variants.
    fn describe(&self, name: &str) -> Result<Counter, Error>;

    /// Spreads counters over passes. The vendor later gives values by index into `counters`.
    fn schedule(&self, counters: &[Arc<Counter>]) -> Result<Schedule, Error>;

    /// Whether a round of passes must end before another starts, and loading another schedule is
    /// slow.
    fn takes_turns(&self) -> bool;

    /// Has every launch offered to [`super::Counting::select`] from now on.
    fn listen(&self) -> Result<(), Error>;
}

/// A set of counters as the hardware will read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Schedule {
    /// The vendor's key for it.
    pub id: usize,
    /// The launches needed to read every counter once: a round.
    pub passes: usize,
}

/// A kernel as it is about to be launched.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel<'a> {
    pub name: &'a str,
    /// Tells apart kernels of one name from different modules.
    pub handle: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Kernel<'_> {
    /// Whether it waits for its peers on other devices, and so would never end alone.
    pub(super) fn is_collective(&self) -> bool {
        ["nccl", "rccl", "nvshmem", "rocshmem"].iter().any(|library| self.name.contains(library))
    }
}
