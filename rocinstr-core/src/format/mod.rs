//! The journal's format, shared by the writer and the reader. Little-endian throughout.
//!
//! | part | found by | mapped | holds |
//! |---|---|---|---|
//! | header | offset 0 | yes | version, tick length, loss counts, the directory of tables |
//! | tables | the directory | yes | 64-byte cells: definitions, call-tree nodes, totals, lanes |
//! | chunks | a lane's cell | yes | the events a thread is writing now |
//! | blocks | their own checksummed heads | no | full chunks, appended |
//!
//! Everything starts at a multiple of 64 bytes, in the order it was needed. Definitions and
//! records are [postcard](https://postcard.jamesmunns.com/wire-format): adding a variant at the
//! end of an enum keeps old journals readable; any other change needs a new [`VERSION`].

pub(crate) mod block;
pub mod card;
pub(crate) mod cell;
pub(crate) mod chunk;
mod counter;
mod definition;
pub(crate) mod fields;
pub(crate) mod header;
pub(crate) mod histogram;
mod lost;
#[cfg(feature = "record")]
mod packing;
mod parallel;
mod record;
mod run_name;
pub mod samples;
pub(crate) mod switch;
#[cfg(feature = "read")]
pub(crate) mod unpacking;
pub(crate) mod word;

use serde::{Deserialize, Serialize};

pub use counter::*;
pub use definition::*;
pub use lost::Lost;
pub use parallel::*;
pub use record::*;
pub use run_name::run_stamp;
pub use switch::ModeSwitch;

/// The version this release writes.
pub const VERSION: u64 = 4;
/// The extension of a journal's file name.
pub const EXTENSION: &str = "journal";
/// Where runs go unless `ROCINSTR_OUT` says otherwise.
pub const DEFAULT_FOLDER: &str = "rocinstr-out";

/// Every part of the file starts at a multiple of this many bytes.
pub(crate) const ALIGN: u64 = 64;

/// A moment on the recording process's clock, whose rate the journal states.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Ticks(pub u64);

/// A definition or a call-tree node of one journal. The default names nothing.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Id(pub u32);

/// What is kept. Counts are exact in every mode that records, and so are times but in `Light`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// Every event, up to the size cap.
    #[default]
    Timeline,
    /// No events.
    Summary,
    /// The latest events.
    Ring,
    /// Nothing; and no file, for a process that starts so.
    Off,
    /// As `Summary`, with hot and short spans timed by sample.
    Light,
}

impl Mode {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 5] =
        [Self::Timeline, Self::Summary, Self::Ring, Self::Off, Self::Light];

    /// As `ROCINSTR_MODE` takes it.
    pub fn name(self) -> &'static str {
        ["timeline", "summary", "ring", "off", "light"][self as usize]
    }

    /// Whether it keeps a timeline.
    #[inline]
    pub fn keeps_events(self) -> bool {
        matches!(self, Self::Timeline | Self::Ring)
    }
}

/// Why a span held work that it did not call. Stored in journals: append only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Interleaving {
    /// Its thread ran another job of a rayon pool while it waited.
    Stolen,
    /// It was on a coroutine's stack when the thread went on to another.
    Coroutine,
    /// Its guard was held across an `.await`.
    Await,
    /// It ended while spans that began later were still open.
    Overlap,
}

impl Interleaving {
    /// In the order of their numbers.
    pub const ALL: [Self; 4] = [Self::Stolen, Self::Coroutine, Self::Await, Self::Overlap];
}

/// The kernel that stands for a graph's launch, where its nodes are not told apart.
pub const WHOLE_GRAPH: &str = "(graph)";

/// The names of the metrics that rocinstr itself records.
pub mod metric {
    /// `bytes` of `#[profile_kernel]`.
    pub const BYTES: &str = "bytes";
    /// `flops` of `#[profile_kernel]`.
    pub const FLOPS: &str = "flops";
    /// The sizes of allocations by a GPU runtime.
    pub const ALLOCATED: &str = "runtime allocations";
    /// The sizes of its frees.
    pub const FREED: &str = "runtime frees";
}
