//! A piece of memory, as the journal and the subscribers are told of it.

use rocinstr_core::Value::{Address, Bool, Text, Uint};
use rocinstr_core::format::Id;
use rocinstr_core::recorder;

use super::{events, observe};
use crate::amd::sys::Agent;

#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub address: u64,
    pub size: u64,
    pub agent: Agent,
    pub device: Option<Id>,
    pub segment: &'static str,
    pub flags: u32,
    pub is_code: bool,
}

impl Allocation {
    pub fn report(&self, freed: bool) {
        let Self { address, size, agent, device, segment, flags, is_code } = *self;
        recorder::memory(freed, device, address, size);
        observe::event(
            if freed { events::FREE } else { events::ALLOCATE },
            &[
                Address(address),
                Uint(size),
                Address(agent.0),
                Text(segment),
                Uint(flags.into()),
                Bool(is_code),
            ],
        );
    }
}
