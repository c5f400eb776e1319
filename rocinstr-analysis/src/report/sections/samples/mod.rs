//! Native functions: where the samples fell, and which of them launched the device's work.

mod advice;
mod functions;
mod idle;
mod launches;

use crate::document::{Cell, Column, Document, Flame, Picture, Table, Unit};
use crate::report::calls::add;
use crate::report::native::{self, Activity, NO_FUNCTION, Stack, Times, Tree};
use crate::report::section::{Reading, Section, Totals};
use crate::results::Results;
use rocinstr_core::format::samples::State;
use rocinstr_core::reader::{self, Coverage, Work};
use std::collections::{BTreeMap, BTreeSet};

/// The tree's table leaves out what has less than this share of every kind of time.
const LEAST_IN_TREE: f64 = 0.0005;
/// Below this much time, a share of the samples is mostly chance.
const LEAST_FOR_FINDING_NS: u64 = 50_000_000;
/// What the samples lack comes after what they show of a program that has a hot function.
const NOTE_WEIGHT: f64 = 0.2;

#[derive(Default)]
pub struct Samples {
    /// Those of the process that is being read.
    current: Option<reader::Samples>,
    total: Times,
    functions: functions::Functions,
    tree: Tree,
    idle: idle::Idle,
    launches: launches::Launches,
    advice: advice::Advice,
    /// By function and kind of wait.
    waits: BTreeMap<(String, State), u64>,
    /// By span and function.
    in_spans: BTreeMap<(String, String), Times>,
    /// By function and program.
    tests: BTreeMap<(String, String), Times>,
    notes: BTreeSet<String>,
}

impl Samples {
    fn add(&mut self, program: &str, stack: &Stack) {
        let times = stack.times();
        self.total.add(times);
        self.functions.add(stack);
        self.tree.add(stack);
        self.launches.add(stack);
        self.advice.add(stack);
        if let Some(call) = stack.test.map(|index| stack.calls[index]) {
            self.tests.entry((test_name(stack, call), program.into())).or_default().add(times);
        }
        let Activity::Thread(state) = stack.activity else { return };
        if state != State::Running {
            let function = stack.innermost().map_or(NO_FUNCTION, |function| &function.name);
            add(self.waits.entry((function.into(), state)).or_default(), stack.ns);
        }
        if let Some(span) = stack.spans.last() {
            let innermost = stack.calls_in_span().last();
            let name = innermost.map_or("(its own code)", |call| &call.function.name);
            self.in_spans.entry((span.name.to_string(), name.into())).or_default().add(times);
        }
    }
}

/// A test's function; for a benchmark's closure, of which one function has several, with its line.
fn test_name(stack: &Stack, call: native::Call) -> String {
    let name = &call.function.name;
    let outer = advice::without_closures(name);
    let calls_outer = stack.calls.iter().skip(stack.test.unwrap_or(0) + 1).take(1);
    // The harness of `#[test]` calls a closure that calls the test.
    if outer == name || calls_outer.into_iter().any(|next| next.function.name == outer) {
        outer.to_owned()
    } else {
        format!("{outer}, line {}", call.line)
    }
}

impl Section for Samples {
    fn begin(&mut self, Reading { process, cut, .. }: &Reading) {
        let read = process.samples().and_then(|samples| {
            let Some(samples) = samples else { return Ok(None) };
            self.notes.extend(samples.tables().notes.iter().cloned());
            self.advice.note_sites(process);
            native::each_stack(process, &samples, cut, |it| self.add(&process.info.program, it))?;
            Ok(Some(samples))
        });
        self.current = read.unwrap_or_else(|error| {
            self.notes.insert(format!("Samples are left out: {error}."));
            None
        });
    }

    #[inline]
    fn work(&mut self, reading: &Reading, work: &Work) {
        if self.current.is_some() {
            self.idle.add_work(reading, work);
        }
    }

    fn end(&mut self, reading: &Reading, coverage: &Coverage) {
        if let Some(samples) = self.current.take() {
            self.idle.explain(reading, &samples, coverage.complete);
        }
    }

    fn results(&self, _: &Totals, results: &mut Results) {
        results.samples = self.functions.results();
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        let Self { total, .. } = *self;
        let sampled = Some(total.running_ns).filter(|ns| *ns > 0);
        report.fact(Column::time("sampled_ns", "sampled running"), sampled);
        self.notes.iter().for_each(|note| report.finding("sampling", NOTE_WEIGHT, note.clone()));
        self.launches.write(total, report);
        self.functions.write(total, report);
        report.tables.extend([self.tree_table(), self.spans_table(), self.tests_table()]);
        self.write_waits(report);
        self.idle.write(report);
        self.advice.write(total, report);

        type Time = fn(Times) -> u64;
        let flames: [(_, _, Time); 3] = [
            ("running_flame", "Running, sampled", |it| it.running_ns),
            ("blocked_flame", "Blocked, sampled", |it| it.blocked_ns),
            ("native_device_flame", "Device time by native function", |it| it.device_ns),
        ];
        for (key, title, time) in flames.into_iter().filter(|(.., time)| time(total) > 0) {
            report.pictures.push(Picture::Flame(Flame {
                key,
                title,
                frames: self.tree.frames(time),
            }));
        }
    }
}

fn time_columns() -> [Column; 3] {
    [
        Column::time("running_ns", "running"),
        Column::time("blocked_ns", "blocked"),
        Column::time("device_ns", "device"),
    ]
}

fn time_cells(times: Times) -> [Cell; 3] {
    [times.running_ns, times.blocked_ns, times.device_ns].map(Cell::from)
}

impl Samples {
    fn tree_table(&self) -> Table {
        let names = [
            Column::name("name", "function"),
            Column::count("depth", "depth").data_only(),
            Column::text("kind", "kind").data_only(),
        ];
        let title = "Native call tree, sampled";
        let mut table = Table::new("sample_tree", title, names.into_iter().chain(time_columns()));
        let matters = |part: u64, whole: u64| part as f64 > LEAST_IN_TREE * whole as f64;
        for (depth, node) in self.tree.depth_first(|it| it.running_ns.max(it.device_ns)) {
            let (times, all) = (node.total, self.total);
            if matters(times.running_ns, all.running_ns)
                || matters(times.blocked_ns, all.blocked_ns)
                || matters(times.device_ns, all.device_ns)
            {
                let names = [node.name.as_str().into(), depth.into(), node.kind.into()];
                table.push(names.into_iter().chain(time_cells(times)));
            }
        }
        table.into_tree(&["running_ns", "device_ns"]).showing(25)
    }

    fn spans_table(&self) -> Table {
        let columns = [
            Column::name("function", "span"),
            Column::name("name", "spent in"),
            Column::time("total_ns", "time"),
            Column::new("share", "of its self time", Unit::Share),
            Column::time("blocked_ns", "blocked").if_room(),
            Column::time("running_ns", "running").data_only(),
        ];
        let mut table = Table::new("span_samples", "Self time of spans, sampled", columns);
        let time = |times: &Times| times.running_ns.saturating_add(times.blocked_ns);
        let mut by_span: BTreeMap<&str, u64> = BTreeMap::new();
        for ((span, _), times) in &self.in_spans {
            add(by_span.entry(span).or_default(), time(times));
        }
        for ((span, name), times) in &self.in_spans {
            table.push([
                span.as_str().into(),
                name.as_str().into(),
                time(times).into(),
                Cell::ratio(time(times) as f64, by_span[span.as_str()] as f64),
                times.blocked_ns.into(),
                times.running_ns.into(),
            ]);
        }
        table.sorted_by("total_ns").showing(8)
    }

    fn tests_table(&self) -> Table {
        let names = [Column::name("name", "test"), Column::name("program", "program").if_room()];
        let title = "Tests and benchmarks, sampled";
        let mut table = Table::new("tests", title, names.into_iter().chain(time_columns()));
        for ((name, program), times) in &self.tests {
            let names = [name, program].map(|text| text.as_str().into());
            table.push(names.into_iter().chain(time_cells(*times)));
        }
        table.sorted_by("running_ns")
    }

    fn write_waits(&self, report: &mut Document) {
        let columns = [
            Column::name("function", "function"),
            Column::text("kind", "waits for"),
            Column::time("total_ns", "total"),
        ];
        let mut table = Table::new("waits", "Blocked threads, sampled", columns);
        for ((function, state), &ns) in &self.waits {
            table.push([function.as_str().into(), state.name().into(), ns.into()]);
        }
        report.tables.push(table.sorted_by("total_ns").showing(5));

        // A thread that waits for other threads or processes is no news while those run.
        let own = self.waits.iter().filter(|((function, state), _)| {
            function != NO_FUNCTION && !matches!(state, State::Lock | State::Child)
        });
        let own_ns: f64 = own.clone().map(|(_, &ns)| ns as f64).sum();
        if let Some(((function, state), &ns)) = own.max_by_key(|&(_, ns)| ns) {
            let share = ns as f64 / (own_ns + self.total.running_ns as f64);
            if share >= 0.25 && ns >= LEAST_FOR_FINDING_NS {
                let (time, kind) = (Unit::Nanoseconds.of(ns as f64), state.name());
                let text = format!("`{function}` is blocked for about {time} ({kind}).");
                report.finding("sampled_wait", share * 0.5, text);
            }
        }
    }
}
