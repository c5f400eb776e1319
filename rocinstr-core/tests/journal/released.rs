//! A journal of each released version opens whole. The journals are never written again.

use std::collections::BTreeMap;
use std::fmt::Debug;

use rocinstr_core::Value;
use rocinstr_core::reader::*;

struct Lines<'a>(&'a Process, Vec<String>);

impl Sink for Lines<'_> {
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let name = &self.0.site(slice.site).name;
        let Slice { start: Nanos(start), end: Nanos(end), ending, .. } = slice;
        let mut line = format!("{} {name} {start}..{end} {ending:?}", thread.name);
        slice.details(|detail| line += &format!(" {detail:?}"));
        self.1.push(line);
    }

    fn counter(&mut self, _: &Thread, at: Nanos, site: SiteId, value: f64) {
        self.1.push(format!("{} {at:?} {value}", self.0.site(site).name));
    }

    fn mark(&mut self, _: &Thread, at: Nanos, site: SiteId, fields: &[Value]) {
        self.1.push(format!("{} {at:?} {fields:?}", self.0.site(site).name));
    }

    fn task(&mut self, task: &Task) {
        self.1.push(format!("{task:?}"));
    }

    fn lengthened(&mut self, call: &Lengthened) {
        self.1.push(format!("{call:?}"));
    }

    fn pause(&mut self, _: &Thread, pause: &Pause) {
        self.1.push(format!("{pause:?}"));
    }

    fn work(&mut self, work: &Work) {
        self.1.push(format!("{work:?}"));
    }

    fn memory(&mut self, memory: &Memory) {
        self.1.push(format!("{memory:?}"));
    }
}

fn open(name: &str) -> Process {
    let run = Run::open(format!("{}/tests/journal/{name}", env!("CARGO_MANIFEST_DIR")));
    run.unwrap().processes().next().unwrap().unwrap()
}

fn each(things: impl IntoIterator<Item: Debug>) -> Vec<String> {
    things.into_iter().map(|thing| format!("{thing:?}")).collect()
}

/// What a journal of any version has.
fn contents(process: &Process) -> Vec<String> {
    let mut events = Lines(process, Vec::new());
    let coverage = process.replay(&Cut::default(), &mut events).unwrap();
    let lines = [
        each(process.definitions.values()),
        each(&process.sites),
        each(&process.paths),
        each(&process.work_totals),
        each(&process.value_totals),
        events.1,
        each([coverage]),
    ];
    lines.concat()
}

const ADDED_IN_4: &[&str] = &[", estimated_launches: 0, error_ns: 0", ", chance_ns: 0"];
const ADDED_IN_3: &[&str] = &[" in_graph: false,", ", estimated_calls: 0, error_ns: 0"];

/// `later` is what later versions added to the types, which must read as unknown.
fn assert_is(lines: &[String], later: &[&str], expected: &str) {
    let as_it_was = |line: &String| later.iter().fold(line.clone(), |it, new| it.replace(new, ""));
    assert_eq!(Vec::from_iter(lines.iter().map(as_it_was)), Vec::from_iter(expected.lines()));
}

#[test]
fn version_1() {
    let later = [" folded: false,", ", finished_ns: None", ", stack: None", "kind: Other, "];
    let later = [&later, ADDED_IN_3, ADDED_IN_4].concat();
    assert_is(&contents(&open("version-1.journal")), &later, include_str!("version-1.txt"));
}

#[test]
fn version_2() {
    let process = open("version-2.journal");
    let lines = [
        contents(&process),
        each(&process.folded),
        each(&process.interleaved),
        each(&process.open_stacks),
        each(&process.pending),
        each([(process.exit, process.signal(), process.start, process.end)]),
    ];
    assert_is(&lines.concat(), &[ADDED_IN_3, ADDED_IN_4].concat(), include_str!("version-2.txt"));
}

#[test]
fn the_samples_beside_version_2() {
    let process = open("version-2.journal");
    let samples = process.samples().unwrap().unwrap();
    let launches = process.work_totals.iter().filter_map(|total| total.stack);
    let lines = [
        each([samples.tables()]),
        each(launches.map(|stack| samples.launch_stack(stack))),
        each(samples.with_spans(&process, &Cut::default()).unwrap()),
    ];
    assert_is(&lines.concat(), &[], include_str!("version-2-samples.txt"));
}

/// What a journal has since version 3.
fn later_contents(process: &Process) -> Vec<String> {
    let Histograms { calls, work, .. } = process.histograms();
    let lines = [
        contents(process),
        each(&process.in_flight),
        each(process.stretches()),
        each(BTreeMap::from_iter(calls)),
        each(BTreeMap::from_iter(work)),
        each(&process.open_stacks),
        each([(process.exit, process.start, process.end)]),
    ];
    lines.concat()
}

#[test]
fn version_3() {
    let mut process = open("version-3.journal");
    // Its journal has the variance, which the reader of that release gave only within `error_ns`.
    let sampled = process.paths.iter_mut().find(|it| it.estimated_calls > 0).unwrap();
    assert_eq!(std::mem::take(&mut sampled.chance_ns), 9697);
    assert_is(&later_contents(&process), ADDED_IN_4, include_str!("version-3.txt"));
}

#[test]
fn version_4() {
    assert_is(&later_contents(&open("version-4.journal")), &[], include_str!("version-4.txt"));
}
