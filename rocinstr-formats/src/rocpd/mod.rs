//! rocpd, the SQLite format of AMD's profilers, in schema version 3.
//!
//! [`Writer`] stands alone, so any tool can use it: register each entity once, then insert events
//! that refer to them.
//!
//! ```
//! use rocinstr_formats::rocpd::{Node, Process, Region, Thread, Writer};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("run.db");
//! let mut db = Writer::create(&path)?;
//! let node = db.register_node(&Node { machine_id: "rack-7", ..Default::default() })?;
//! let process = db.register_process(&Process { node, pid: 41, ..Default::default() })?;
//! let thread = db.register_thread(&Thread { process, tid: 41, ..Default::default() })?;
//! let name = db.register_string("solve")?;
//! db.insert_region(&Region { thread, name, start: 100, end: 900, ..Default::default() })?;
//! db.finish()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod conventions;
mod entities;
mod error;
mod events;
mod export;
mod ids;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod import;
mod store;
mod v3;

pub use entities::*;
pub use error::Error;
pub use events::*;
#[doc(hidden)]
pub use export::FORMAT;
pub use ids::*;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#[doc(hidden)]
pub use import::import;
pub use v3::Writer;

pub use crate::TRACED_TIME;
