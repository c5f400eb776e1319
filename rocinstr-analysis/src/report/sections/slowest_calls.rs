//! The slowest calls, each with its fields and the command that opens it.

use crate::document::{Column, Document, Table, Unit};
use crate::report::section::{Section, Totals};
use rocinstr_core::reader::Run;
use std::cmp::Reverse;

const MOST_ROWS: usize = 1000;

pub struct SlowestCalls {
    /// The run's path, as a shell takes it.
    run: String,
}

impl SlowestCalls {
    pub fn new(run: &Run) -> Self {
        let path = run.path.to_string_lossy();
        let path = if path.starts_with('-') { format!("./{path}") } else { path.into_owned() };
        let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:@,".contains(c));
        Self { run: if is_plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) } }
    }
}

impl Section for SlowestCalls {
    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let mut rows = Vec::new();
        for ((function, spread), calls) in
            totals.calls.functions.iter().zip(&totals.spreads).zip(&totals.slowest.calls)
        {
            if let Some(spread) = spread.filter(|it| it.samples > 1 && function.is_annotation()) {
                rows.extend(calls.iter().map(|call| (function, call, spread.p50_ns)));
            }
        }
        rows.sort_by_key(|(_, call, median)| Reverse(call.length.saturating_sub(*median)));
        rows.truncate(MOST_ROWS);
        let columns = [
            Column::name("name", "function"),
            Column::time("duration_ns", "took"),
            Column::time("p50_ns", "median").data_only(),
            Column::time("start_ns", "from").data_only(),
            Column::text("phase", "phase"),
            Column::name("fields", "fields"),
            Column::new("view", "to see it", Unit::Sentence),
        ];
        let mut table =
            Table::new("slowest_calls", "Slowest calls, against their function's median", columns);
        let stand_out =
            rows.iter().take(3).take_while(|(_, call, median)| call.length / 2 > *median).count();
        for (function, call, median) in rows {
            let steady = totals
                .lead
                .as_ref()
                .filter(|lead| lead.index == call.process)
                .and_then(|it| it.steady.as_ref());
            let is_start_up = steady.is_some_and(|it| call.start < it.repeats.window.start);
            let (from, to) = (call.start / 1000, call.start.saturating_add(call.length) / 1000 + 1);
            table.push([
                function.name.as_str().into(),
                call.length.into(),
                median.into(),
                call.start.into(),
                is_start_up.then_some("start-up").into(),
                Some(call.fields.as_str()).filter(|fields| !fields.is_empty()).into(),
                format!("cargo rocinstr view {} --from {from}us --to {to}us", self.run).into(),
            ]);
        }
        report.tables.push(table.showing(stand_out));
    }
}
