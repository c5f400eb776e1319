//! What the end-to-end tests share.

mod cluster;
pub mod counting;
mod fork;
pub mod gpu;
#[cfg(feature = "hsa")]
pub mod hip;
#[cfg(doctest)]
mod manual;
pub mod native;
pub mod nvidia;
mod recorded;
mod report;
mod rocm;
pub mod sdk;
mod seccomp;
mod threads;
mod totals;
mod trace;

pub use cluster::Mpi;
pub use fork::in_child;
pub use recorded::{Recorded, Sandbox, example, sibling};
pub use report::{finding, row};
pub use rocinstr_rig::{c_call, out};
pub use rocm::{hip_example, on_rig, on_rocm_6, with_graphs};
pub use seccomp::refuse_call;
pub use threads::{await_sleep, own_tid};
pub use totals::{call_tree, measured};
pub use trace::Trace;

/// A run with a graph, a fault and switches of mode, which timed its span `hot` by sample.
pub const VERSION_3_JOURNAL: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../rocinstr-core/tests/journal/version-3.journal");
