//! Lets capture see packets on their way to the device, and the times of finished work.

use std::sync::OnceLock;

use rocinstr_core::recorder::Launch;

use super::sys::{Agent, Packet, Times};

/// Finds who launched the packets.
pub(crate) type Launcher<'a> = &'a dyn Fn() -> Option<Launch>;

pub(crate) struct Listener {
    /// Given the packets for a queue of the agent. It must call `write` once, which sends them on.
    pub around_packets: fn(Agent, &[Packet], Launcher, write: &dyn Fn()),
    /// Shown the times of all finished work.
    pub on_finished: fn(Option<Times>),
}

/// Set before the runtime starts.
pub(crate) static LISTENER: OnceLock<Listener> = OnceLock::new();
