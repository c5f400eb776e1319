//! The functions most worth annotating: those that would explain the most time that no span does.

use super::functions::Source;
use super::{time_cells, time_columns};
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::native::{Activity, Call, Stack, Times};
use rocinstr_core::format::samples::{Origin, State};
use rocinstr_core::reader::Process;
use std::collections::{BTreeMap, HashSet};

const MOST_ROWS: usize = 5;
const LEAST_SHARE: f64 = 0.02;

#[derive(Default)]
pub struct Advice {
    candidates: BTreeMap<String, (Times, Source, Origin)>,
    annotated: HashSet<String>,
}

/// The function in which a closure or an `async` body is written; any other as it is.
pub fn without_closures(name: &str) -> &str {
    let starts = ["::{{closure}}", "::{closure"].iter().filter_map(|mark| name.find(mark));
    // One between angle brackets is only a generic argument.
    let is_own = |&at: &usize| name[..at].matches('<').count() <= name[..at].matches('>').count();
    &name[..starts.filter(is_own).min().unwrap_or(name.len())]
}

impl Advice {
    pub fn note_sites(&mut self, process: &Process) {
        self.annotated.extend(process.sites.iter().map(|site| site.name.to_string()));
    }

    pub fn add(&mut self, stack: &Stack) {
        // Waits for other threads and processes are explained by what those do.
        if matches!(stack.activity, Activity::Thread(State::Lock | State::Child)) {
            return;
        }
        // What was inlined is likely too small for a span, unless it launches device work.
        let is_launch = matches!(stack.activity, Activity::Device(_));
        let suits =
            |call: &&Call| (is_launch || !call.is_inlined) && call.function.file.ends_with(".rs");
        let innermost = |origin| {
            stack.calls_in_span().iter().filter(suits).rfind(|call| call.function.origin == origin)
        };
        // A program that was installed from a registry has only library code.
        let has_own = stack.calls.iter().any(|call| call.function.origin == Origin::Program);
        let origin = if has_own { Origin::Program } else { Origin::Library };
        let Some(call) = innermost(origin) else { return };
        let name = without_closures(&call.function.name).to_owned();
        let (times, source, _) = self
            .candidates
            .entry(name)
            .or_insert_with(|| (Times::default(), Source::default(), origin));
        times.add(stack.times());
        source.note(call.function, call.line);
    }

    pub fn write(&self, all: Times, report: &mut Document) {
        let columns = [
            Column::name("name", "function"),
            Column::name("source", "source"),
            Column::new("share", "explains", Unit::Share),
        ];
        let columns = columns.into_iter().chain(time_columns().map(Column::data_only));
        let mut table = Table::new("worth_annotating", "Worth annotating", columns);
        let has_own = self.candidates.values().any(|(.., origin)| *origin == Origin::Program);
        let host = |times: Times| times.running_ns as f64 + times.blocked_ns as f64;
        let all_host =
            self.candidates.values().map(|(times, ..)| times.blocked_ns as f64).sum::<f64>()
                + all.running_ns as f64;
        for (name, (times, source, origin)) in &self.candidates {
            let on_device = times.device_ns as f64 / all.device_ns.max(1) as f64;
            let share = on_device.max(host(*times) / all_host.max(1.0));
            let is_editable = *origin == Origin::Program || !has_own;
            if share >= LEAST_SHARE && is_editable && !self.annotated.contains(name) {
                let cells = [name.as_str().into(), source.cell(), Cell::from(share)];
                table.push(cells.into_iter().chain(time_cells(*times)));
            }
        }
        report.tables.push(table.sorted_by("share").showing(MOST_ROWS));
    }
}
