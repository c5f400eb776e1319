//! NVIDIA GPUs, through CUPTI.
//!
//! A callback on the launching thread notes the open call stack under the call's correlation id
//! (`tracer`). Later CUPTI hands over buffers of records with the device's timestamps
//! (`activity`), and each record picks its launch up again (`ledger`).

pub(crate) mod activity;
mod allocations;
mod buffers;
pub(crate) mod calls;
pub(crate) mod catalog;
pub(crate) mod chores;
pub(crate) mod correlate;
pub(crate) mod failure;
pub(crate) mod graph_capture;
pub(crate) mod launch;
mod pending_launches;
pub(crate) mod subscriber;
mod trace_setting;
pub(crate) mod tracer;
mod unreported;
