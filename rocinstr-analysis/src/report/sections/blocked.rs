//! The time that the host spent in calls that wait for a device or another process.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::{OUTSIDE, add};
use crate::report::section::{Section, Totals};
use rocinstr_core::SiteKind;
use std::collections::BTreeMap;

pub struct Blocked;

impl Section for Blocked {
    fn write(self: Box<Self>, Totals { calls, process_ns, .. }: &Totals, report: &mut Document) {
        let mut waits: BTreeMap<(&str, &str), (u64, u64)> = BTreeMap::new();
        let (mut blocked_ns, mut in_wait) = (0, Vec::new());
        for (index, node) in calls.nodes.iter().enumerate() {
            // One library's wait may call another's; the outer one has all the time.
            let is_inner = node.parent.is_some_and(|parent| in_wait[parent]);
            in_wait.push(is_inner || calls.functions[node.function].kind == SiteKind::Wait);
            if in_wait[index] && !is_inner && node.is_used {
                let caller = node.annotation.map_or(OUTSIDE, |caller| calls.name(caller));
                let (count, ns) = waits.entry((caller, calls.name(index))).or_default();
                add(count, node.cost.calls);
                add(ns, node.cost.total_ns);
                add(&mut blocked_ns, node.cost.total_ns);
            }
        }
        report.fact(Column::time("blocked_ns", "blocked").data_only(), blocked_ns);

        let mut table = Table::new(
            "blocked",
            "Time blocked in syncs",
            [
                Column::name("function", "function"),
                Column::name("name", "waits in"),
                Column::count("calls", "calls"),
                Column::time("total_ns", "total"),
                Column::new("share", "of the run", Unit::Share).if_room(),
            ],
        );
        for (&(caller, call), &(count, ns)) in &waits {
            table.push([
                caller.into(),
                call.into(),
                count.into(),
                ns.into(),
                Cell::ratio(ns as f64, *process_ns as f64),
            ]);
        }
        report.tables.push(table.sorted_by("total_ns").showing(5));
    }
}
