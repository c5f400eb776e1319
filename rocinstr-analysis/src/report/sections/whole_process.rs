//! What the processes used from start to exit, for the head of the report.

use crate::document::{Cell, Column, Document, Unit};
use crate::report::section::{Reading, Section, Totals};
use crate::results::Results;
use std::collections::HashMap;

/// Each amount summed over the processes; for the peak of memory, the greatest.
#[derive(Default)]
pub struct WholeProcess(HashMap<String, f64>);

impl WholeProcess {
    fn amount(&self, name: &str) -> Option<u64> {
        self.0.get(name).map(|total| *total as u64)
    }
}

impl Section for WholeProcess {
    fn begin(&mut self, reading: &Reading) {
        // They cannot be cut by time.
        for usage in reading.process.usage().filter(|_| reading.cut.is_whole()) {
            let total = self.0.entry(usage.name.clone()).or_default();
            *total = if usage.name == "peak_rss" {
                total.max(usage.value)
            } else {
                *total + usage.value
            };
        }
    }

    fn results(&self, _: &Totals, results: &mut Results) {
        results.cpu_ns = self.amount("cpu_time");
        results.involuntary_switches = self.amount("involuntary_switches");
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let amount = |name| self.amount(name);
        report.fact(Column::time("cpu_ns", "CPU"), amount("cpu_time"));
        report.fact(
            Column::new("cpu_share", "CPU use", Unit::Share),
            amount("cpu_time").map(|cpu| Cell::ratio(cpu as f64, totals.wall_ns as f64)),
        );
        report.fact(Column::new("peak_rss_bytes", "peak memory", Unit::Bytes), amount("peak_rss"));
        for name in ["minor_faults", "major_faults", "voluntary_switches", "involuntary_switches"] {
            report.fact(Column::count(name, name).data_only(), amount(name));
        }
    }
}
