//! The spread of each recursive function's outermost calls, which is what `diff` compares. The calls
//! inside one of them share its luck, so they are no samples of their own.

use crate::document::{Column, Document, Table};
use crate::report::section::{Section, Totals};
use crate::results::{Recursive, Results, Spread};

pub struct Outermost;

fn recursive(totals: &Totals) -> impl Iterator<Item = Recursive> {
    let all = totals.calls.functions.iter().zip(&totals.outer_durations);
    all.filter(|(function, _)| function.is_annotation()).filter_map(|(function, durations)| {
        Some(Recursive { spread: durations.as_ref()?.spread(), name: function.name.clone() })
    })
}

impl Section for Outermost {
    fn results(&self, totals: &Totals, results: &mut Results) {
        results.recursion = Some(recursive(totals).collect());
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let columns = [Column::name("name", "function")].into_iter().chain(Spread::columns());
        let mut table = Table::new("recursion", "Outermost calls of recursive functions", columns);
        for Recursive { name, spread } in recursive(totals) {
            table.push([name.into()].into_iter().chain(Spread::cells(spread)));
        }
        report.tables.push(table.showing(0));
    }
}
