//! The journal's writer, with no global state: the caller holds the [`Journal`], gives each
//! thread a [`Lane`], and says what time it is. The [`recorder`](crate::recorder) does that for
//! a running program; an importer does it for a recording in another format.
//!
//! A span takes no lock, allocates nothing and makes no system call. A lane's first visit to a
//! call path allocates a little from the system allocator, a full chunk costs one write, and a long
//! pause two questions to the kernel.
//! When the file can take no more, the lane's timeline ends and its totals go on.

mod ahead;
mod beat;
mod branch;
mod bytes;
mod ending;
mod events;
mod file;
mod flight;
mod fold;
mod graph;
mod heap;
mod hints;
mod histogram;
mod interleaving;
mod journal;
mod lane;
#[cfg_attr(all(loom, test), allow(dead_code))]
mod launch_stack;
#[cfg_attr(all(loom, test), allow(dead_code))]
mod light;
mod loss;
#[cfg(all(loom, test))]
mod models;
#[cfg_attr(all(loom, test), allow(dead_code))]
mod native;
mod nesting;
mod node;
mod origin;
mod path;
#[cfg_attr(all(loom, test), allow(dead_code))]
mod pauses;
#[cfg_attr(all(loom, test), allow(dead_code))]
mod peers;
mod reentry;
mod registry;
mod space;
mod stack;
#[cfg_attr(all(loom, test), allow(dead_code))]
mod stand_in;
mod start_up;
mod switch;
mod symbols;
mod table;
mod task;
mod totals;

pub use flight::Flight;
pub use graph::Captured;
pub use journal::{Journal, Options};
#[doc(hidden)]
pub use lane::MOST_SPLIT;
pub use lane::{Frame, Lane, Thread};
#[cfg_attr(all(loom, test), allow(unused_imports))]
pub(crate) use launch_stack::LaunchStacks;
#[cfg_attr(all(loom, test), allow(unused_imports))]
pub(crate) use native::{guard_pointer, stack_pointer};
pub use nesting::Nesting;
pub use origin::{Launch, Origin};
#[cfg_attr(all(loom, test), allow(unused_imports))]
pub(crate) use peers::{Peer, Peers, Sighting};
pub use reentry::Extent;
pub use registry::Registry;
pub use start_up::Phase;
pub use task::Task;
pub use totals::{BYTES, Estimate, FLOPS};
#[cfg_attr(all(loom, test), allow(unused_imports))]
pub(crate) use {heap::Slab, heap::leak, heap::leak_str, hints::Hints, start_up::StartUp};
