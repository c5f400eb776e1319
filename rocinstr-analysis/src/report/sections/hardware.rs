//! Hardware counters per launch, for each kernel and configuration.

use crate::document::{Cell, Column, Document, Table, Unit, configuration};
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format;
use rocinstr_core::reader::{CounterTotal, KeptWork};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct HardwareCounters {
    rows: Vec<[Cell; 12]>,
    units: Vec<[Cell; 7]>,
    suspects: BTreeSet<String>,
}

impl Section for HardwareCounters {
    fn begin(&mut self, reading: &Reading) {
        let mut kept = KeptWork::new(reading.cut, reading.process);
        let kept = |it: &CounterTotal| kept.keeps(it.operation, it.owner);
        for total in reading.process.counter_totals().into_iter().filter(kept) {
            let counter = &total.units.counter;
            let kernel = Cell::from(reading.process.operation_name(total.operation));
            let name = Cell::from(counter.name.as_str());
            let function = Cell::from(reading.calls.caller(total.owner));
            let device = Cell::from(reading.device_name(total.device));
            let shape = Cell::from(configuration(total.grid, total.block));
            if total.is_suspect {
                self.suspects.insert(counter.name.clone());
            }
            for (index, &value) in
                total.units.values.iter().enumerate().filter(|_| !counter.dimensions.is_empty())
            {
                self.units.push([
                    kernel.clone(),
                    name.clone(),
                    position(counter, index).into(),
                    value.into(),
                    shape.clone(),
                    function.clone(),
                    device.clone(),
                ]);
            }
            self.rows.push([
                kernel,
                name,
                total.value.into(),
                Some(counter.unit.as_str()).filter(|unit| !unit.is_empty()).into(),
                total.is_suspect.then_some("suspect").into(),
                total.min.into(),
                total.max.into(),
                ranges(&total.units.launches).into(),
                shape,
                function,
                device,
                total.readings.into(),
            ]);
        }
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        let number = |key| Column::new(key, key, Unit::Number);
        let names = || [Column::name("kernel", "kernel"), Column::name("name", "counter")];
        let place = || {
            [
                Column::text("configuration", "grid × block").if_room(),
                Column::name("function", "function").if_room(),
                Column::name("device", "device").if_room(),
            ]
        };
        let values = [
            number("value"),
            Column::name("unit", "unit"),
            Column::text("flag", "flag"),
            number("min").if_room(),
            number("max").if_room(),
            Column::name("from_launches", "from launches").if_room(),
        ];
        let columns = names()
            .into_iter()
            .chain(values)
            .chain(place())
            .chain([Column::count("readings", "readings").data_only()]);
        let mut table = Table::new("hardware_counters", "Hardware counters, per launch", columns);
        self.rows.into_iter().for_each(|row| table.push(row));
        let columns = names()
            .into_iter()
            .chain([Column::name("position", "unit"), number("value")])
            .chain(place());
        let mut units = Table::new("hardware_units", "Hardware counters, per unit", columns);
        self.units.into_iter().for_each(|row| units.push(row));
        report.tables.extend([table.showing(60), units.showing(0)]);

        if !self.suspects.is_empty() {
            let names: Vec<_> = self.suspects.iter().map(|name| format!("`{name}`")).collect();
            let text = format!(
                "{} read zero on every launch, which is suspect: this chip may not count that.",
                names.join(", ")
            );
            report.finding("suspect_counter", 1.0, text);
        }
    }
}

/// `die 1, shader_engine 3`.
fn position(counter: &format::Counter, index: usize) -> String {
    let axes = counter.dimensions.iter().zip(counter.strides());
    axes.map(|(axis, stride)| format!("{} {}", axis.name, index / stride % axis.size))
        .collect::<Vec<_>>()
        .join(", ")
}

/// `0-2, 5` for `[0, 1, 2, 5]`.
fn ranges(sorted: &[u64]) -> String {
    let range = |run: &[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    sorted.chunk_by(|a, b| b - a == 1).map(range).collect::<Vec<_>>().join(", ")
}
