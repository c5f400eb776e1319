//! Each device's peak memory, and the functions that held it at that moment.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Coverage, Held, Memory, Nanos, Owner};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct DeviceMemory {
    /// For the process being read. `None` is the host memory of the GPU runtime.
    pools: BTreeMap<Option<Id>, Pool>,
    peaks: Vec<[Cell; 6]>,
    holders: Vec<[Cell; 4]>,
    is_partial: bool,
}

#[derive(Default)]
struct Pool {
    bytes: u64,
    allocations: u64,
    allocated: u64,
    peak: u64,
    peak_at: Nanos,
    holders: BTreeMap<Owner, Holder>,
}

/// Its bytes at the peak are saved only when it next changes, so a new peak costs nothing.
#[derive(Default)]
struct Holder {
    bytes: u64,
    at_peak: u64,
    /// The peak that `at_peak` is of.
    peak: u64,
}

impl Holder {
    fn catch_up(&mut self, peak: u64) -> &mut Self {
        if self.peak != peak {
            (self.at_peak, self.peak) = (self.bytes, peak);
        }
        self
    }
}

impl Section for DeviceMemory {
    fn memory(&mut self, _: &Reading, memory: &Memory) {
        if !memory.freed {
            let pool = self.pools.entry(memory.device).or_default();
            pool.allocations += 1;
            add(&mut pool.allocated, memory.bytes);
        }
    }

    fn held(&mut self, _: &Reading, held: &Held) {
        let Some(pool) = self.pools.get_mut(&held.device) else { return };
        let holder = pool.holders.entry(held.owner).or_default().catch_up(pool.peak);
        let change = if held.released { u64::saturating_sub } else { u64::saturating_add };
        (holder.bytes, pool.bytes) = (change(holder.bytes, held.bytes), held.total);
        if pool.bytes > pool.peak {
            (pool.peak, pool.peak_at) = (pool.bytes, held.at);
        }
    }

    fn end(&mut self, reading: &Reading, coverage: &Coverage) {
        self.is_partial |= !coverage.complete;
        for (device, mut pool) in std::mem::take(&mut self.pools) {
            let name = match device {
                Some(device) => reading.device_name(device),
                None if reading.is_one_of_many => format!("host of {}", reading.process_name()),
                None => "host".to_owned(),
            };
            let mut by_function: BTreeMap<&str, u64> = BTreeMap::new();
            for (&owner, holder) in &mut pool.holders {
                add(
                    by_function.entry(reading.calls.caller(owner)).or_default(),
                    holder.catch_up(pool.peak).at_peak,
                );
            }
            for (function, bytes) in by_function.into_iter().filter(|&(_, bytes)| bytes > 0) {
                let share = Cell::ratio(bytes as f64, pool.peak as f64);
                self.holders.push([function.into(), name.as_str().into(), bytes.into(), share]);
            }
            self.peaks.push([
                name.into(),
                pool.peak.into(),
                pool.peak_at.0.into(),
                pool.allocations.into(),
                pool.allocated.into(),
                pool.bytes.into(),
            ]);
        }
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        let mut peaks = Table::new(
            "memory",
            "Memory",
            [
                Column::name("device", "device"),
                Column::new("peak_bytes", "peak", Unit::Bytes),
                Column::time("peak_at_ns", "at"),
                Column::count("allocations", "allocations").if_room(),
                Column::new("allocated_bytes", "allocated", Unit::Bytes).if_room(),
                Column::new("unfreed_bytes", "not freed", Unit::Bytes).if_room(),
            ],
        );
        self.peaks.into_iter().for_each(|row| peaks.push(row));
        peaks.note = self.is_partial.then(|| {
            "Only allocations in the part of the timeline that was read are counted.".into()
        });
        let mut holders = Table::new(
            "memory_at_peak",
            "Who held it at the peak",
            [
                Column::name("function", "allocated by"),
                Column::name("device", "device"),
                Column::new("bytes", "size", Unit::Bytes),
                Column::new("share", "share", Unit::Share).if_room(),
            ],
        );
        self.holders.into_iter().for_each(|row| holders.push(row));
        report
            .tables
            .extend([peaks.sorted_by("peak_bytes"), holders.sorted_by("bytes").showing(5)]);
    }
}
