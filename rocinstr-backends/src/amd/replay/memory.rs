//! Reads and writes memory with the runtime's own copy kernel, which sees the GPU's caches.

use super::runtime::check;
use crate::amd::sys::{Pointer, Status};
use crate::gpu::capture::address_range::AddressRange;
use crate::gpu::capture::device::{Memory, STAGING};
use crate::gpu::capture::error::Result;

/// `hsa_memory_copy`, by either route.
pub(super) type Copy = unsafe fn(Pointer, Pointer, usize) -> Status;

pub(super) struct AgentMemory {
    copy: Copy,
    /// The runtime pins it for each copy.
    staging: Vec<u8>,
}

impl AgentMemory {
    pub fn new(copy: Copy) -> Self {
        Self { copy, staging: vec![0; STAGING] }
    }

    fn copy(
        &mut self,
        spans: &[AddressRange],
        ends: impl Fn(Pointer, Pointer) -> [Pointer; 2],
    ) -> Result<()> {
        let mut rest = &mut self.staging[..];
        for span in spans {
            let slot;
            (slot, rest) = rest.split_at_mut(span.size as usize);
            let [to, from] = ends(slot.as_mut_ptr().cast(), span.address as Pointer);
            // SAFETY: one side is the slot, and the other is memory of the runtime's, as long.
            check("hsa_memory_copy", unsafe { (self.copy)(to, from, slot.len()) })?;
        }
        Ok(())
    }
}

impl Memory for AgentMemory {
    fn staging(&mut self) -> &mut [u8] {
        &mut self.staging
    }

    fn download(&mut self, spans: &[AddressRange]) -> Result<()> {
        self.copy(spans, |host, device| [host, device])
    }

    fn upload(&mut self, spans: &[AddressRange]) -> Result<()> {
        self.copy(spans, |host, device| [device, host])
    }
}
