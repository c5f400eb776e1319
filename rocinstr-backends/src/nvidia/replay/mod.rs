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

pub(crate) use device::open;
pub(crate) use hooks::attach;
