//! The memory that each device holds, as allocations and frees come.

use std::collections::HashMap;

use rocinstr_core::format::Id;
use rocinstr_core::reader::Memory;

#[derive(Default)]
pub struct Held {
    /// The size of each live block, by device and address.
    blocks: HashMap<(Option<Id>, u64), u64>,
    bytes: HashMap<Option<Id>, f64>,
}

impl Held {
    /// What the event's device holds after it. A free changes nothing if its allocation is not in
    /// the timeline, as when the ring has overwritten it.
    pub fn after(&mut self, memory: &Memory) -> f64 {
        let (held, block) =
            (self.bytes.entry(memory.device).or_default(), (memory.device, memory.address));
        *held -= self.blocks.remove(&block).unwrap_or(0) as f64;
        if !memory.freed {
            *held += memory.bytes as f64;
            self.blocks.extend((memory.address != 0).then_some((block, memory.bytes)));
        }
        *held
    }
}
