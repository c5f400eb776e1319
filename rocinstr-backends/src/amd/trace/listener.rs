//! Lets capture see packets on their way to the device, and the times of finished work.

use std::sync::OnceLock;

use super::batch::Batch;
use crate::amd::sys::{Agent, Times};

pub(crate) struct Listener {
    /// Given the packets for a queue of the agent. It must send them all on.
    pub around_packets: fn(Agent, &mut Batch),
    /// Shown the times of all finished work.
    pub on_finished: fn(Option<Times>),
}

/// Set before the runtime starts.
pub(crate) static LISTENER: OnceLock<Listener> = OnceLock::new();
