//! What had not ended when the recording did: where a killed or running program was.
//!
//! It comes last among the sections, since it qualifies what the others say.

mod finding;
mod in_flight;
mod places;

pub use in_flight::InFlight;

use crate::document::{Cell, Column, Document, Table};
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals, process_name};
use finding::Ended;
use rocinstr_core::reader::{Cut, Exit, Process};
use std::collections::HashMap;

/// Heavier than missing data: this is what the reader came for.
const FIRST: f64 = 3.0;
/// The findings that rest on a share of the host's time.
const OF_HOST_TIME: &[&str] = &[
    "hot_function",
    "off_cpu",
    "host_blocked",
    "uneven_calls",
    "latency",
    "unannotated_step",
    "start_up",
    "after_steps",
];

#[derive(Default)]
pub struct Unfinished {
    processes: Vec<Ended>,
    is_one_of_many: bool,
    is_any_cut_off: bool,
    /// By function, the time that threads had sat in it when their process exited without them.
    parked_ns: HashMap<String, u64>,
}

impl Section for Unfinished {
    fn before_cut(&mut self, process: &Process, _: &Cut) {
        let (name, places) = (process_name(process), places::of(process));
        self.is_any_cut_off |= process.exit != Exit::Normal;
        for stack in process.open_stacks.iter().filter(|_| process.exit == Exit::Normal) {
            if let Some(span) = stack.spans.last().filter(|_| stack.tid != process.info.pid) {
                let name = process.site(process.path(span.path).site).name.to_string();
                add(self.parked_ns.entry(name).or_default(), process.end.since(stack.quiet_since));
            }
        }
        let mut earlier = self.processes.iter_mut().rev().filter(|_| process.is_further_copy());
        match earlier.find(|it| it.name == name) {
            Some(same) => same.places.extend(places),
            None => self.processes.push(Ended {
                name,
                trouble: finding::trouble(process),
                length_ns: process.end.since(process.start),
                is_end_known: process.is_end_known(),
                places,
            }),
        }
    }

    fn begin(&mut self, reading: &Reading) {
        self.is_one_of_many = reading.is_one_of_many;
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let is_untold = |it: &Ended| it.trouble.is_none() && !it.places.is_empty();
        let mut is_all_told = !self.processes.iter().any(is_untold);
        for kind in ["abrupt_exit", "failed_exit", "still_running"] {
            let is_of_kind = |it: &&Ended| it.trouble.as_ref().is_some_and(|(of, _)| *of == kind);
            let processes: Vec<_> = self.processes.iter().filter(is_of_kind).collect();
            if !processes.is_empty() {
                let (text, is_whole) = finding::text(&processes, self.is_one_of_many);
                report.finding(kind, FIRST, text);
                is_all_told &= is_whole;
            }
        }
        if self.processes.iter().any(|it| !it.is_end_known && !it.places.is_empty()) {
            // What was open may have taken any share of the run.
            report.findings.retain(|finding| !OF_HOST_TIME.contains(&finding.kind));
            report.tables.iter_mut().chain(&mut report.abridged).for_each(mark_lower_bounds);
        }
        if !self.can_blame_the_hottest(totals) {
            report.findings.retain(|finding| !matches!(finding.kind, "hot_function" | "off_cpu"));
        }
        report.tables.push(self.table().showing(if is_all_told { 0 } else { 10 }));
    }
}

impl Unfinished {
    fn can_blame_the_hottest(&self, totals: &Totals) -> bool {
        let annotated = totals.calls.functions.iter().filter(|it| it.is_annotation());
        let Some(hottest) = annotated.max_by_key(|it| it.cost.self_ns) else { return false };
        let self_ns = hottest.cost.self_ns;
        let is_parked = self.parked_ns.get(&hottest.name).is_some_and(|&ns| ns > self_ns / 2);
        // A hang in a future, or outside any annotation, adds nothing to the host's time. So a
        // function can hold all of that and still be a small part of the run.
        let is_much_of_run =
            self.processes.iter().all(|it| it.is_end_known) && self_ns >= totals.process_ns / 4;
        !is_parked && (is_much_of_run || !self.is_any_cut_off)
    }

    fn table(&self) -> Table {
        let process = Column::name("process", "process");
        let columns = [
            Column::name("name", "function"),
            Column::text("kind", "kind"),
            Column::name("thread", "thread"),
            Column::count("count", "count"),
            Column::time("open_ns", "open for"),
            if self.is_one_of_many { process } else { process.data_only() },
            Column::name("stack", "stack").if_room(),
            Column::count("at_least", "at least").data_only(),
        ];
        let mut table = Table::new("unfinished", "Still open at the end", columns);
        for process in &self.processes {
            for place in &process.places {
                let time = if process.is_end_known { Cell::Integer } else { Cell::AtLeast };
                table.push([
                    place.frames.last().map(|(name, _)| name.as_str()).into(),
                    if place.thread.is_some() { "thread" } else { "task" }.into(),
                    place.thread.as_deref().into(),
                    place.count.into(),
                    place.open_ns.map_or(Cell::Empty, time),
                    process.name.as_str().into(),
                    place.stack("").into(),
                    u64::from(!process.is_end_known).into(),
                ]);
            }
        }
        table
    }
}

/// Marks the times of the rows that have unfinished calls.
fn mark_lower_bounds(table: &mut Table) {
    let column = |key| table.columns.iter().position(|column| column.key == key);
    let Some(unfinished) = column("unfinished") else { return };
    let [total, own, waiting] = ["total_ns", "self_ns", "waiting_ns"].map(column);
    for row in table.rows.iter_mut().filter(|row| row[unfinished].number() > Some(0.0)) {
        let waiting = waiting.filter(|&index| row[index].number() > Some(0.0));
        for index in [total, own, waiting].into_iter().flatten() {
            if let Cell::Integer(ns) = row[index] {
                row[index] = Cell::AtLeast(ns);
            }
        }
    }
}
