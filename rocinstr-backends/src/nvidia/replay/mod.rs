//! Capture and replay on NVIDIA GPUs, through the driver API and CUPTI's callbacks.

mod allocations;
mod attributes;
mod device;
mod driver;
mod hooks;
mod memory;
mod modules;
mod stopwatch;
mod subject;

pub(super) use device::open;
pub(super) use hooks::attach;
