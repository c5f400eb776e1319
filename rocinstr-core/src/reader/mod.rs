//! The one reader of journals. It works on a process that has exited, was killed or is still
//! running, in memory that does not grow with the count of events.
//!
//! ```no_run
//! use rocinstr_core::reader::{Cut, Run, Sink, Slice, Thread};
//!
//! struct Longest(u64);
//!
//! impl Sink for Longest {
//!     fn end(&mut self, _: &Thread, slice: &Slice) {
//!         self.0 = self.0.max(slice.end.since(slice.start));
//!     }
//! }
//!
//! let mut longest = Longest(0);
//! for process in Run::open("rocinstr-out")?.processes() {
//!     process?.replay(&Cut::default(), &mut longest)?;
//! }
//! # Ok::<(), rocinstr_core::reader::Error>(())
//! ```

mod align;
mod counted;
mod decode;
mod error;
mod file;
mod flights;
mod histogram;
mod live;
mod liveness;
mod memory;
mod open;
#[doc(hidden)]
pub mod output;
mod process;
mod recount;
mod run;
mod samples;
mod save;
mod shared;
mod sink;
mod skim;
mod stream;
mod switch;
mod time;
mod tree;
mod watch;

pub use align::{Alignment, Offspring};
pub use counted::{Counted, CounterTotal};
pub use error::Error;
pub use flights::InFlight;
pub use histogram::{Bin, Histograms};
pub use live::Live;
pub use open::{OpenSpan, OpenStack, Pending};
pub use process::{Exit, Loss, Process};
pub use run::{JournalEntry, Run};
pub use samples::{Sample, Samples};
pub use save::save_recent;
pub use sink::*;
pub use stream::Coverage;
pub use switch::{Stretch, request_mode};
pub use time::{Cut, KeptWork, Nanos};
pub use tree::{CallPath, Folded, Interleaved, Owner, PathId, SiteId, ValueTotal, WorkTotal};
pub use watch::Watched;
