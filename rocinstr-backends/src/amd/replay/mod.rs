//! Capture and replay on AMD GPUs, through the HSA runtime that HIP runs on.

mod address;
mod device;
mod hooks;
mod kernel;
mod memory;
mod program;
mod runtime;
mod subject;

pub(crate) use device::open;

pub(crate) use hooks::attach;
