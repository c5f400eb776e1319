//! Each device's peak memory, and the functions that held it at that moment.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Coverage, Memory, Nanos, Owner};
use std::collections::{BTreeMap, HashMap};

#[derive(Default)]
pub struct DeviceMemory {
    /// For the process being read. `None` is the host memory of the GPU runtime.
    pools: BTreeMap<Option<Id>, Pool>,
    /// The pool, size and holder of each live block, by address.
    live: HashMap<u64, (Option<Id>, u64, Owner)>,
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

impl Pool {
    fn change(&mut self, owner: Owner, at: Nanos, change: impl Fn(u64) -> u64) {
        let holder = self.holders.entry(owner).or_default().catch_up(self.peak);
        (holder.bytes, self.bytes) = (change(holder.bytes), change(self.bytes));
        if self.bytes > self.peak {
            (self.peak, self.peak_at) = (self.bytes, at);
        }
    }
}

impl Section for DeviceMemory {
    fn memory(&mut self, _: &Reading, memory: &Memory) {
        let Memory { freed, at, launch, device, address, bytes } = *memory;
        // An address that is allocated again was freed, whether or not that was recorded.
        if let Some((device, bytes, owner)) = self.live.remove(&address) {
            self.pools
                .entry(device)
                .or_default()
                .change(owner, at, |held| held.saturating_sub(bytes));
        }
        if !freed {
            let (owner, pool) = (
                launch.map_or(Owner::Unknown, |it| it.owner),
                self.pools.entry(device).or_default(),
            );
            pool.change(owner, at, |held| held.saturating_add(bytes));
            pool.allocations += 1;
            add(&mut pool.allocated, bytes);
            if address != 0 {
                self.live.insert(address, (device, bytes, owner));
            }
        }
    }

    fn end(&mut self, reading: &Reading, coverage: &Coverage) {
        self.live.clear();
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
