//! Hardware counters of NVIDIA GPUs, through CUPTI's range profiler.

mod gpus;
mod launches;
mod metrics;
mod pass;
mod profiler;
mod sampled;
mod support;
#[cfg(all(test, not(loom)))]
mod tests;

use std::sync::OnceLock;

use super::trace::{activity, graph_capture, subscriber};
use crate::gpu::counters::{Counting, Error};
use crate::process;

/// Starts to hear of launches, after every other listener: the rest must act outside a pass.
pub(super) fn listen() -> Result<(), process::Error> {
    static LISTENING: OnceLock<Result<(), process::Error>> = OnceLock::new();
    let listen = || {
        activity::BEFORE_FLUSH.add(pass::settle);
        graph_capture::watch().and_then(|()| subscriber::listen(&launches::Launches))
    };
    LISTENING.get_or_init(listen).clone()
}

/// The counters of the device with this CUDA ordinal.
pub(super) fn device(ordinal: u32) -> Result<&'static Counting, Error> {
    Ok(&gpus::gpu(ordinal, || Ok(listen()?))?.counting)
}
