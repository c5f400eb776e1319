//! The GPU-time scenarios, written once for every vendor.
//!
//! A vendor implements [`Gpu`], hands it to [`programs::run`] in a binary, and names that binary
//! in `gpu_time_tests!`.

pub mod cards;
pub mod checks;
pub mod graphs;
pub mod programs;
mod recording;
pub mod stuck;

use std::path::PathBuf;
use std::time::Duration;

pub use recording::{Interval, Recording, microseconds};

/// The tool of `tests/newer-hsa`, which cargo builds with the feature `hsa`.
pub fn newer_hsa() -> PathBuf {
    crate::sibling("deps/librocinstr_newer_hsa.so")
}

/// What the scenarios ask of a GPU runtime. A failed call panics.
pub trait Gpu: Sync {
    /// An in-order queue that runs beside the others.
    type Stream: Sync;
    /// Launches recorded from a stream.
    type Graph;

    /// How many devices there are.
    fn devices(&self) -> usize;
    /// A new stream on a device.
    fn stream(&self, device: usize) -> Self::Stream;
    /// Launches a kernel named `spin` that runs for `time`.
    fn spin(&self, stream: &Self::Stream, time: Duration);
    /// Launches an empty kernel named `tick`.
    fn tick(&self, stream: &Self::Stream);
    /// Has a library launch at least one kernel of another name.
    fn call_library(&self, stream: &Self::Stream);
    /// Allocates `bytes`, copies them to the device and back, and frees them.
    fn round_trip(&self, stream: &Self::Stream, bytes: usize);
    /// Records, without running them, the launches that `launches` makes on the stream.
    fn capture(&self, stream: &Self::Stream, launches: &dyn Fn()) -> Self::Graph;
    /// Launches a graph on the stream it was captured from.
    fn launch_graph(&self, stream: &Self::Stream, graph: &Self::Graph);
    /// Waits for everything on the stream.
    fn sync(&self, stream: &Self::Stream);
}
