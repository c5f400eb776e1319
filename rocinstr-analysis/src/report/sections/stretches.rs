//! For a process whose mode was switched, which stretches of it have a timeline.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format::Mode;
use rocinstr_core::reader::Stretch;

#[derive(Default)]
pub struct Stretches {
    rows: Vec<[Cell; 4]>,
    /// Of the processes that lack a timeline somewhere: the latest stretch that has one, and the
    /// longest that any was off.
    is_partial: bool,
    latest: Option<Stretch>,
    off_ns: u64,
}

impl Section for Stretches {
    fn begin(&mut self, reading @ Reading { process, .. }: &Reading) {
        let (stretches, last) = (process.stretches(), process.mode());
        if last != Mode::Off && !process.was_ever(|mode| mode != last) {
            return;
        }
        for Stretch { mode, from, to, .. } in &stretches {
            self.rows.push([
                reading.process_name().into(),
                mode.name().into(),
                from.0.into(),
                to.0.into(),
            ]);
        }
        if stretches.iter().any(|it| !it.mode.keeps_events()) {
            self.is_partial = true;
            let kept = stretches.iter().filter(|it| it.mode.keeps_events());
            self.latest = kept.copied().chain(self.latest).max_by_key(|it| it.to);
            let off = stretches.iter().filter(|it| it.mode == Mode::Off);
            self.off_ns = self.off_ns.max(off.map(|it| it.to.since(it.from)).sum());
        }
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        let columns = [
            Column::name("process", "process"),
            Column::text("mode", "mode"),
            Column::time("from_ns", "from"),
            Column::time("to_ns", "to"),
        ];
        let mut table = Table::new("stretches", "Modes", columns);
        self.rows.into_iter().for_each(|row| table.push(row));
        report.tables.push(table);
        if !self.is_partial {
            return;
        }
        let timeline = self.latest.map_or("there is no timeline here".into(), |it| {
            let (from, to) = (it.from.0.div_ceil(1000), it.to.0 / 1000);
            format!("only a part has a timeline, the latest `--from {from}us --to {to}us`")
        });
        let off = match self.off_ns {
            0 => String::new(),
            ns => format!(" Nothing was recorded for {}.", Unit::Nanoseconds.of(ns as f64)),
        };
        report.finding("switched", 1.0, format!("The mode was switched, and {timeline}.{off}"));
    }
}
