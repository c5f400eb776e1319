//! The kernels that were selected for capture, each with one launch configuration.

use crate::document::{Cell, Column, Document, Table, Unit, configuration};
use crate::report::distribution::Distribution;
use crate::report::section::{Reading, Section, Totals};
use crate::results::Spread;
use rocinstr_core::format::{Definition, Id, Instance};
use rocinstr_core::reader::{Coverage, Work};
use std::collections::{BTreeMap, HashMap};

/// A kernel's name, grid and block.
type Shape = (String, [u32; 3], [u32; 3]);

#[derive(Default)]
struct Timed {
    launches: u64,
    device_ns: u64,
    durations: Distribution,
}

#[derive(Default)]
pub struct Instances {
    /// Those of the process being read, by their number. A later definition replaces an earlier.
    selected: BTreeMap<u32, Instance>,
    /// Its launches, by operation, grid, block and shared memory.
    timed: HashMap<(Id, [u32; 3], [u32; 3], u32), Timed>,
    rows: Vec<Vec<Cell>>,
}

impl Section for Instances {
    fn begin(&mut self, reading: &Reading) {
        for definition in reading.process.definitions.values() {
            if let Definition::Instance(instance) = definition {
                self.selected.insert(instance.number, instance.clone());
            }
        }
    }

    #[inline]
    fn work(&mut self, _: &Reading, work: &Work) {
        if !self.selected.is_empty() && !work.counted {
            let key = (work.operation, work.grid, work.block, work.shared_bytes);
            let (timed, length) = (self.timed.entry(key).or_default(), work.end.since(work.start));
            timed.launches += 1;
            timed.device_ns = timed.device_ns.saturating_add(length);
            timed.durations.add(length);
        }
    }

    fn end(&mut self, reading: &Reading, _: &Coverage) {
        let mut times = HashMap::<Shape, BTreeMap<u32, Timed>>::new();
        for ((operation, grid, block, shared), timed) in self.timed.drain() {
            let shape = (reading.process.operation_name(operation), grid, block);
            times.entry(shape).or_default().insert(shared, timed);
        }
        let selected = std::mem::take(&mut self.selected);
        let shape = |it: &Instance| (it.kernel.clone(), it.grid, it.block);
        let mut siblings = HashMap::<Shape, Vec<u32>>::new();
        selected
            .values()
            .for_each(|it| siblings.entry(shape(it)).or_default().push(it.shared_bytes));
        siblings.values_mut().for_each(|amounts| amounts.sort_unstable());
        for instance in selected.values() {
            // A device record may count static shared memory too, which keeps the order. Where the
            // two lists do not pair up, as for namesakes in two modules, no time is claimed.
            let amounts = &siblings[&shape(instance)];
            let rank = amounts.partition_point(|amount| *amount < instance.shared_bytes);
            let paired = times.get(&shape(instance)).filter(|times| times.len() == amounts.len());
            let timed = paired.and_then(|times| times.values().nth(rank));
            let mut row: Vec<Cell> = vec![
                instance.kernel.as_str().into(),
                configuration(instance.grid, instance.block).into(),
                u64::from(instance.shared_bytes).into(),
                instance.occurrences.unwrap_or(timed.map_or(0, |it| it.launches)).into(),
                timed.map(|it| it.device_ns).into(),
                instance.capture.as_deref().ok().into(),
                instance.capture.as_ref().err().map(ToString::to_string).into(),
            ];
            row.extend(Spread::cells(timed.and_then(|it| it.durations.spread())));
            row.push(reading.is_one_of_many.then(|| reading.process_name()).into());
            self.rows.push(row);
        }
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        let columns = [
            Column::name("kernel", "kernel"),
            Column::text("configuration", "grid × block"),
            Column::new("shared_bytes", "shared", Unit::Bytes),
            Column::count("occurrences", "launches"),
            Column::time("device_ns", "device"),
            Column::name("capture", "capture"),
            Column::name("skipped", "not captured"),
        ];
        let process = Column::name("process", "process").if_room();
        let columns = columns.into_iter().chain(Spread::columns()).chain([process]);
        let mut table = Table::new("instances", "Instances selected for capture", columns);
        self.rows.into_iter().for_each(|row| table.push(row));
        report.tables.push(table.sorted_by("device_ns"));
    }
}
