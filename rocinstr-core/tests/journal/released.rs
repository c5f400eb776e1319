//! A journal of each released version opens whole. The journals are never written again.

use rocinstr_core::Value;
use rocinstr_core::format::Definition;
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

    fn work(&mut self, work: &Work) {
        self.1.push(format!("{work:?}"));
    }

    fn memory(&mut self, memory: &Memory) {
        self.1.push(format!("{memory:?}"));
    }
}

#[test]
fn version_1() {
    let run = Run::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/journal/version-1.journal"));
    let process = run.unwrap().processes().next().unwrap().unwrap();
    let mut events = Lines(&process, Vec::new());
    let coverage = process.replay(&Cut::default(), &mut events).unwrap();
    let describe = |definition: &Definition| format!("{definition:?}");
    // What later versions added must read as unknown.
    let later = [" folded: false,", ", finished_ns: None", ", stack: None"];
    let as_it_was = |line: &String| later.iter().fold(line.clone(), |it, new| it.replace(new, ""));
    let lines = [
        process.definitions.values().map(describe).collect(),
        process.sites.iter().map(|site| format!("{site:?}")).collect(),
        process.paths.iter().map(|path| format!("{path:?}")).collect(),
        process.work_totals.iter().map(|total| format!("{total:?}")).collect(),
        process.value_totals.iter().map(|total| format!("{total:?}")).collect(),
        events.1,
        vec![format!("{coverage:?}").replace("kind: Other, ", "")],
    ];
    let lines: Vec<_> = lines.concat().iter().map(as_it_was).collect();
    assert_eq!(lines, include_str!("version-1.txt").lines().collect::<Vec<_>>());
}
