//! Spans that held work which they did not call, and why.

use crate::document::{Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format::Interleaving;
use rocinstr_core::reader::Owner;
use std::collections::{BTreeMap, BTreeSet};

/// As heavy as other findings about suspect data.
const SUSPECT: f64 = 1.0;
/// A guard that is replaced by the next overlaps it for less than this, which misleads nobody.
const BRIEF_OVERLAP_NS: u64 = 20_000;

/// By cause and function: how often, and for how long.
#[derive(Default)]
pub struct Interleavings(BTreeMap<(Interleaving, usize), (u64, u64)>);

impl Section for Interleavings {
    fn begin(&mut self, Reading { process, calls, .. }: &Reading) {
        for it in &process.interleaved {
            if let Some(node) = calls.node_of(Owner::Path(it.path)) {
                let (count, ns) = self.0.entry((it.cause, calls.nodes[node].function)).or_default();
                add(count, it.count);
                add(ns, it.total_ns);
            }
        }
    }

    fn write(mut self: Box<Self>, Totals { calls, .. }: &Totals, report: &mut Document) {
        // An overlap is only a symptom, and is left out where the cause is known.
        let causes = self.0.keys().filter(|(cause, _)| *cause != Interleaving::Overlap);
        let explained: BTreeSet<_> = causes.map(|&(_, function)| function).collect();
        self.0.retain(|&(cause, function), &mut (count, ns)| {
            let matters = ns >= calls.functions[function].cost.total_ns / 100
                && !explained.contains(&function);
            cause != Interleaving::Overlap || matters && ns / count.max(1) >= BRIEF_OVERLAP_NS
        });
        let mut table = Table::new(
            "interleaving",
            "Spans that held other work",
            [
                Column::name("name", "function"),
                Column::text("cause", "cause"),
                Column::count("count", "seen"),
                Column::time("total_ns", "for at least"),
            ],
        );
        for (&(cause, function), &(count, ns)) in &self.0 {
            let (name, ns) =
                (calls.functions[function].name.as_str(), Some(ns).filter(|ns| *ns > 0));
            table.push([name.into(), label(cause).into(), count.into(), ns.into()]);
        }
        report.tables.push(table.sorted_by("count").showing(5));

        for cause in Interleaving::ALL {
            let cases = self.0.iter().filter(|((its, _), _)| *its == cause);
            let Some((&(_, worst), _)) = cases.clone().max_by_key(|&(_, &(count, ns))| (ns, count))
            else {
                continue;
            };
            let name = match cases.count() - 1 {
                0 => format!("`{}`", calls.functions[worst].name),
                more => {
                    format!(
                        "`{}` and {} more",
                        calls.functions[worst].name,
                        Unit::Count.of(more as f64)
                    )
                }
            };
            report.finding(label(cause), SUSPECT, sentence(cause, &name));
        }
    }
}

fn label(cause: Interleaving) -> &'static str {
    match cause {
        Interleaving::Stolen => "stolen_work",
        Interleaving::Coroutine => "coroutines",
        Interleaving::Await => "held_across_await",
        Interleaving::Overlap => "overlapping_spans",
    }
}

fn sentence(cause: Interleaving, name: &str) -> String {
    match cause {
        Interleaving::Stolen => format!(
            "rayon ran stolen work inside {name}. Its spans are shown with no caller, but its \
             unannotated time is charged there. Add `.in_context()` to the parallel iterators, or \
             use `Context::run`."
        ),
        Interleaving::Coroutine => format!(
            "The thread switched to another stackful coroutine inside {name}, so the time and \
             callees shown there may be another coroutine's. End spans before yielding."
        ),
        Interleaving::Await => format!(
            "The guard of {name} is held across an `.await`, so the time and callees shown there \
             may be other tasks'. Use `#[trace]` or `future!` in place of `span!`."
        ),
        Interleaving::Overlap => format!(
            "{name} ended while later spans were still open, so the callees shown there may not be \
             its own. If a `span!` is held across an `.await`, use `#[trace]` or `future!`."
        ),
    }
}
