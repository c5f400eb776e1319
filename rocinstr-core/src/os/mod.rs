//! Living in another program's process: its descriptors, disk, signals and loaded libraries.

pub(crate) mod copies;
mod descriptor;
pub(crate) mod disk;
mod loaded;
mod raw_clock;
pub mod signal_mask;
#[cfg_attr(all(loom, test), allow(dead_code))]
mod thread;
mod usage;
#[cfg_attr(all(loom, test), allow(dead_code))]
pub(crate) mod waiting;
mod write_signals;

pub(crate) use descriptor::make_room_for_kept_files;
pub use descriptor::{KeptFile, read_start, read_text, reading};
pub use loaded::{LoadedObject, find_loaded};
pub(crate) use raw_clock::raw_clock_id;
pub(crate) use thread::Chore;
pub use usage::Usage;
pub use write_signals::without_write_signals;
