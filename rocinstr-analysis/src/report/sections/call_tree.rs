//! The call tree, and flame graphs of it.

use crate::document::{Cell, Column, Document, Flame, Picture, Table, Unit};
use crate::report::calls::{FOLDED, Row, add};
use crate::report::section::{Reading, Section, Totals};
use crate::report::stacks::Stacks;

#[derive(Default)]
pub struct CallTree(Stacks);

impl Section for CallTree {
    fn begin(&mut self, reading: &Reading) {
        self.0.add_process(reading.process, reading.calls);
    }

    fn write(self: Box<Self>, Totals { calls, .. }: &Totals, report: &mut Document) {
        let mut table = Table::new(
            "call_tree",
            "Call tree",
            [
                Column::name("name", "function"),
                Column::count("depth", "depth").data_only(),
                Column::count("calls", "calls"),
                Column::time("total_ns", "total"),
                Column::time("self_ns", "self"),
                Column::time("device_ns", "device"),
                Column::new("device_share", "of device", Unit::Share).if_room(),
                Column::time("waiting_ns", "waiting").if_room(),
                Column::count("unfinished", "unfinished").if_room(),
            ],
        );
        let mut folded = 0;
        for Row { depth, node, name, cost } in calls.rows(|cost| cost.total_ns.max(cost.device_ns))
        {
            add(&mut folded, if node.is_none() { cost.calls } else { 0 });
            table.push([
                name.into(),
                depth.into(),
                cost.calls.into(),
                cost.total_ns.into(),
                cost.self_ns.into(),
                cost.device_ns.into(),
                Cell::ratio(cost.device_ns as f64, calls.device_ns as f64),
                cost.waiting_ns.into(),
                cost.unfinished.into(),
            ]);
        }
        if folded > 0 {
            let text = format!(
                "There are too many call paths to keep, so the tree shows {} of the deeper calls \
                 as `{FOLDED}`. Each function's own figures include them.",
                Unit::Count.of(folded as f64)
            );
            report.finding("folded", 1.0, text);
        }
        report.tables.push(table.into_tree(&["total_ns", "device_ns"]).showing(50));
        report.pictures.extend(
            [
                Flame { key: "host_flame", title: "Host time", frames: Stacks::host(calls) },
                Flame { key: "device_flame", title: "Device time", frames: self.0.device(calls) },
            ]
            .map(Picture::Flame),
        );
    }
}
