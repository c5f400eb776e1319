//! The spread of each recursive function's outermost calls, which is what `diff` compares. The calls
//! inside one of them share its luck, so they are no samples of their own.

use crate::document::{Column, Document, Table};
use crate::report::distribution::Summary;
use crate::report::section::{Section, Totals};

pub struct Outermost;

impl Section for Outermost {
    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let columns = [Column::name("name", "function")].into_iter().chain(Summary::columns());
        let mut table = Table::new("recursion", "Outermost calls of recursive functions", columns);
        for (function, durations) in totals.calls.functions.iter().zip(&totals.outer_durations) {
            if let Some(durations) = durations.as_ref().filter(|_| function.is_annotation()) {
                let name = function.name.as_str().into();
                table.push([name].into_iter().chain(Summary::cells(durations.summary())));
            }
        }
        report.tables.push(table.showing(0));
    }
}
