//! A stand-in for AMD's kernel driver: `/dev/kfd`, its topology in sysfs, and a few libdrm calls.
//!
//! Preloaded into a program, it lets AMD's unmodified libraries find two GPUs. Their queues read real
//! AQL, SDMA and PM4 packets, their clocks have a rate and an offset of their own, and a host
//! function runs in place of each kernel (see `kernels`). No GPU code runs.
//! `rocinstr-rig` lists the variables that set it up.

mod chip;
mod clock;
mod compute;
mod counters;
mod drm;
mod event;
mod fault;
mod files;
mod image;
mod ioctl;
mod kernels;
mod managed;
mod memory;
mod pm4;
mod poll;
mod queue;
mod rival;
mod sdma;
#[path = "../../src/speeds.rs"]
mod speeds;
mod threads;
mod topology;
