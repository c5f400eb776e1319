//! The call tree, and flame graphs of it.

use crate::document::{Cell, Column, Document, Flame, Picture, Table, Unit};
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
        for (depth, index) in calls.depth_first(|cost| cost.total_ns.max(cost.device_ns)) {
            let cost = calls.nodes[index].cost;
            if !calls.nodes[index].is_used {
                continue;
            }
            table.push([
                calls.name(index).into(),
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
