//! Putting allocations and frees in order of time, and following which blocks are live.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::output::Output;
use super::{Held, Memory, Nanos, Owner};
use crate::format::Id;

/// Allocations and frees wait to be put in order until no chunk still to be read can hold an earlier
/// one. At least the first number of them wait, and at most the second.
const WINDOW: (usize, usize) = (1 << 16, 1 << 20);

#[derive(Default)]
pub struct Blocks {
    /// The start of the cut.
    from: Nanos,
    /// Whether an event at or after that has come.
    is_inside_cut: bool,
    /// The events that wait for earlier ones from other lanes, by time and arrival.
    waiting: BTreeMap<(Nanos, u64), Memory>,
    arrivals: u64,
    /// The allocation of each live block, by its address. A process has one address space for
    /// all its devices.
    live: FxHashMap<u64, Memory>,
    /// The bytes held on each device.
    totals: FxHashMap<Option<Id>, u64>,
}

impl Blocks {
    pub fn new(from: Nanos) -> Self {
        Self { from, ..Self::default() }
    }

    /// No chunk still to be read starts before `reached`.
    pub fn add(&mut self, memory: Memory, reached: Nanos, sink: &mut impl Output) {
        self.arrivals += 1;
        self.waiting.insert((memory.at, self.arrivals), memory);
        while let count = self.waiting.len()
            && count > WINDOW.0
            && let Some(earliest) = self.waiting.first_entry()
            && (earliest.key().0 < reached || count > WINDOW.1)
        {
            let earliest = earliest.remove();
            self.take_in_order(earliest, sink);
        }
    }

    /// Gives the sink what still waits. The cut, or the process, ends at `end`.
    pub fn finish(&mut self, end: Nanos, sink: &mut impl Output) {
        for memory in std::mem::take(&mut self.waiting).into_values() {
            self.take_in_order(memory, sink);
        }
        if self.from <= end {
            self.enter_cut(sink);
        }
    }

    fn take_in_order(&mut self, memory: Memory, sink: &mut impl Output) {
        if memory.at >= self.from || self.is_inside_cut {
            self.enter_cut(sink);
            self.give(Memory { at: memory.at.max(self.from), ..memory }, sink);
        } else if memory.freed {
            self.live.remove(&memory.address);
        } else {
            self.live.insert(memory.address, memory);
        }
    }

    /// The blocks that are live as the cut starts are given as if they were allocated then.
    fn enter_cut(&mut self, sink: &mut impl Output) {
        if std::mem::replace(&mut self.is_inside_cut, true) {
            return;
        }
        let mut live: Vec<_> = std::mem::take(&mut self.live).into_values().collect();
        live.sort_unstable_by_key(|memory| (memory.at, memory.address));
        for memory in live {
            self.give(Memory { at: self.from, ..memory }, sink);
        }
    }

    fn give(&mut self, memory: Memory, sink: &mut impl Output) {
        sink.memory(&memory);
        // An address that is allocated again was freed, whether or not that was recorded.
        let unknown = memory.freed.then_some(Memory { bytes: 0, launch: None, ..memory });
        if let Some(block) = self.live.remove(&memory.address).or(unknown) {
            self.change(&block, true, memory.at, sink);
        }
        if !memory.freed {
            self.change(&memory, false, memory.at, sink);
            // Address 0 stands for one that is not known, so no free can be matched to it.
            if memory.address != 0 {
                self.live.insert(memory.address, memory);
            }
        }
    }

    fn change(&mut self, block: &Memory, released: bool, at: Nanos, sink: &mut impl Output) {
        let Memory { device, bytes, launch, .. } = *block;
        let total = self.totals.entry(device).or_default();
        *total = if released { total.saturating_sub(bytes) } else { total.saturating_add(bytes) };
        let owner = launch.map_or(Owner::Unknown, |launch| launch.owner);
        sink.held(&Held { at, device, owner, bytes, released, total: *total });
    }
}
