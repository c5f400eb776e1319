//! The call tree, and flame graphs of it.

use crate::document::{Cell, Column, Document, Flame, Picture, Table, Unit};
use crate::report::calls::{Calls, Cost, FOLDED, Row, add};
use crate::report::section::{Reading, Section, Totals};
use crate::report::stacks::Stacks;

/// A runtime call with this share of the longest root's time keeps its own row for people.
const NOTABLE_CALL: f64 = 0.05;
const RUNTIME_CALLS: &str = "(runtime calls)";

#[derive(Default)]
pub struct CallTree(Stacks);

impl Section for CallTree {
    fn begin(&mut self, reading: &Reading) {
        self.0.add_process(reading.process, reading.calls);
    }

    fn write(self: Box<Self>, Totals { calls, .. }: &Totals, report: &mut Document) {
        let rows: Vec<_> = calls.rows(|cost| cost.total_ns.max(cost.device_ns)).collect();
        let folded = rows.iter().filter(|row| row.node.is_none()).map(|row| row.cost.calls);
        let folded = folded.fold(0, u64::saturating_add);
        if folded > 0 {
            let text = format!(
                "There are too many call paths to keep, so the tree shows {} of the deeper calls \
                 as `{FOLDED}`. Each function's own figures include them.",
                Unit::Count.of(folded as f64)
            );
            report.finding("folded", 1.0, text);
        }
        report.tables.push(table(rows.iter(), calls));
        report.abridge(abridged(&rows, calls));
        let title = if calls.estimated.is_any() { "Device time, estimated" } else { "Device time" };
        report.pictures.extend(
            [
                Flame { key: "host_flame", title: "Host time", frames: Stacks::host(calls) },
                Flame { key: "device_flame", title, frames: self.0.device(calls) },
            ]
            .map(Picture::Flame),
        );
    }
}

/// The tree as people are shown it: no rows without time, and each caller's lesser calls into
/// runtimes as one row, after its other callees.
fn abridged(rows: &[Row], calls: &Calls) -> Table {
    let longest = rows.iter().map(|row| row.cost.total_ns).max().unwrap_or(0) as f64;
    let is_runtime = |row: &Row| {
        let kind = row.node.map(|it| calls.functions[calls.nodes[it].function].kind);
        kind.is_some_and(|kind| !kind.is_annotation() && !kind.is_stand_in())
    };
    let (mut shown, mut merged) = (Vec::new(), Vec::<Row>::new());
    // The depth of a row whose callees are left out with it.
    let mut left_out = usize::MAX;
    for (index, row) in rows.iter().enumerate() {
        if row.depth > left_out {
            continue;
        }
        shown.extend(std::iter::from_fn(|| merged.pop_if(|it| it.depth > row.depth)));
        let is_leaf = rows.get(index + 1).is_none_or(|next| next.depth <= row.depth);
        let Cost { total_ns, device_ns, waiting_ns, unfinished, .. } = row.cost;
        // A callback into annotated code stays, with the runtime call that made it.
        let callees = rows[index + 1..].iter().take_while(|it| it.depth > row.depth);
        let is_lesser = is_runtime(row)
            && (total_ns as f64) < NOTABLE_CALL * longest
            && unfinished == 0
            && callees.clone().all(is_runtime);
        left_out = if is_lesser { row.depth } else { usize::MAX };
        match merged.last_mut().filter(|it| it.depth == row.depth) {
            _ if is_leaf && total_ns | device_ns | waiting_ns | unfinished == 0 => {}
            _ if !is_lesser => shown.push(*row),
            Some(Row { name, cost, .. }) => {
                *name = RUNTIME_CALLS;
                add(&mut cost.calls, row.cost.calls);
                add(&mut cost.total_ns, total_ns);
                cost.self_ns = cost.total_ns;
                add(&mut cost.device_ns, device_ns);
                cost.device_estimated += row.cost.device_estimated;
            }
            None => merged.push(*row),
        }
    }
    table(shown.iter().chain(merged.iter().rev()), calls)
}

fn table<'a>(rows: impl Iterator<Item = &'a Row<'a>>, calls: &Calls) -> Table {
    let mut table = Table::new(
        "call_tree",
        "Call tree",
        [
            Column::name("name", "function"),
            Column::count("depth", "depth").data_only(),
            Column::count("calls", "calls"),
            Column::time("total_ns", "total"),
            Column::time("self_ns", "self"),
            Column::time("error_ns", "±"),
            Column::time("device_ns", "device"),
            Column::time("device_error_ns", "±"),
            Column::new("device_share", "of device", Unit::Share).if_room(),
            Column::time("waiting_ns", "waiting").if_room(),
            Column::count("unfinished", "unfinished").if_room(),
        ],
    );
    for &Row { depth, name, cost, .. } in rows {
        table.push([
            name.into(),
            depth.into(),
            cost.calls.into(),
            cost.total_ns.into(),
            cost.self_ns.into(),
            cost.host_estimated.error_ns.into(),
            cost.device_ns.into(),
            cost.device_estimated.error_ns.into(),
            Cell::ratio(cost.device_ns as f64, calls.device_ns as f64),
            cost.waiting_ns.into(),
            cost.unfinished.into(),
        ]);
    }
    table.into_tree(&["total_ns", "device_ns"]).showing(50)
}
