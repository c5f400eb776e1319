//! NVIDIA GPUs, through CUPTI.
//!
//! A callback on the launching thread notes the open call stack under the call's correlation id
//! (`tracer`). Later CUPTI hands over buffers of records with the device's timestamps
//! (`activity`), and each record picks its launch up again (`correlate`). While work hangs, the
//! buffers are read where they are (`peek`).

pub(crate) mod activity;
pub(crate) mod allocations;
mod buffers;
pub(crate) mod calls;
pub(crate) mod catalog;
pub(crate) mod chores;
pub(crate) mod correlate;
pub(crate) mod failure;
pub(crate) mod faults;
pub(crate) mod flusher;
pub(crate) mod graph_capture;
mod graph_nodes;
pub(crate) mod graphs;
pub(crate) mod host_side;
mod inbox;
pub(crate) mod launch;
mod peek;
pub(crate) mod pending_launches;
pub(crate) mod records;
pub(crate) mod subscriber;
pub(crate) mod trace_setting;
pub(crate) mod tracer;
mod unreported;
