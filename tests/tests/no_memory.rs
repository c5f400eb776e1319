//! A program that has run out of memory runs on, is told once, and can see what was dropped.

use std::collections::BTreeMap;

use rocinstr_core::reader::{Cut, Exit, PathId, Sink, Slice, Thread};
use rocinstr_tests::Recorded;

/// Runs a scenario with `spare` bytes left, and returns it with the count of its spans.
fn starved(when: &str, spare: usize) -> (Recorded, u64) {
    print!("{when} {spare}, ");
    let recorded = Recorded::new(env!("CARGO_BIN_EXE_starved"), |program| {
        // Each further arena has address space of its own set aside.
        program.args([when, &spare.to_string()]).env("MALLOC_ARENA_MAX", "1");
        program.env("ROCINSTR_FILTER", "*,-Generic::absent")
    });
    let recorded = recorded.succeeded();
    let spans = recorded.stdout.lines().nth(1).unwrap().parse().unwrap();
    (recorded, spans)
}

fn complaints(recorded: &Recorded) -> usize {
    recorded.stderr.matches("out of memory").count()
}

#[derive(Default)]
struct Slices(BTreeMap<PathId, u64>);

impl Sink for Slices {
    fn end(&mut self, _: &Thread, slice: &Slice) {
        *self.0.entry(slice.path).or_default() += 1;
    }
}

/// Every span is recorded under its own path or counted as lost. Returns how many were lost.
fn assert_accounted(recorded: &Recorded, spans: u64) -> u64 {
    let (process, mut slices) = (recorded.process(), Slices::default());
    let coverage = process.replay(&Cut::default(), &mut slices).unwrap();
    let lost = |words| {
        let losses = process.losses.iter().filter(|loss| loss.reason.contains(words));
        losses.map(|loss| loss.count).sum::<u64>()
    };
    assert_eq!(lost(""), lost(" with no "), "{:?}", process.losses);
    let calls: u64 = process.paths.iter().map(|path| path.calls).sum();
    // Once the tables cannot grow, the usage and the sites that exit defines are counted too.
    let at_exit = if process.usage().count() < 8 { 12 } else { 0 };
    let counted = calls + lost("events") + lost("pushed");
    assert!((spans..=spans + at_exit).contains(&counted), "{counted} of {spans}");
    assert_eq!(process.exit, Exit::Normal);
    for (path, totals) in (0..).map(PathId).zip(&process.paths) {
        let seen = slices.0.get(&path).copied().unwrap_or(0);
        assert!(seen == totals.calls || (seen < totals.calls && !coverage.complete));
    }
    lost("")
}

#[test]
fn whatever_finds_no_memory_is_counted_and_said_once() {
    for when in ["paths", "names", "depth", "pushed", "threads"] {
        // Small steps, so that each allocation in turn is the first to fail.
        for spare in (0..1200).step_by(48).chain([3000, 10_000, 40_000, 140_000]) {
            let (recorded, spans) = starved(when, spare);
            let lost = assert_accounted(&recorded, spans);
            assert!(lost > 0 || spare > 1200);
            assert!(
                (lost.min(1)..=1).contains(&(complaints(&recorded) as u64)),
                "{}",
                recorded.stderr
            );
        }
    }
}

#[test]
fn with_no_memory_to_start_the_program_runs_unrecorded() {
    let mut began = Vec::new();
    for spare in [0, 100, 1000, 10_000, 50_000, 100_000, 120_000, 200_000, 1 << 20] {
        let (recorded, spans) = starved("start", spare);
        began.push(recorded.stderr.contains("run in"));
        if recorded.stderr.contains("run in") {
            assert_accounted(&recorded, spans);
        } else {
            assert_eq!(recorded.stderr, "rocinstr: not recording: out of memory\n");
        }
    }
    assert!(!began[0] && began[began.len() - 1], "{began:?}");
}

#[test]
fn with_no_memory_to_export_the_journal_is_left_to_convert() {
    for when in ["exit-names", "exit-threads", "exit-depth"] {
        // The least room in which the export is tried is the hardest.
        let (mut refused, mut written) = (0, 256 << 20);
        for round in 0..12 {
            let spare =
                *[refused, written].get(round).unwrap_or(&usize::midpoint(refused, written));
            let (recorded, spans) = starved(when, spare);
            assert_eq!(assert_accounted(&recorded, spans), 0);
            let wrote = recorded.stderr.contains("; wrote ");
            assert_eq!(complaints(&recorded), usize::from(!wrote), "{}", recorded.stderr);
            assert!(wrote || recorded.stderr.contains("cargo rocinstr convert"));
            *(if wrote { &mut written } else { &mut refused }) = spare;
        }
        assert!(0 < refused && written < 256 << 20);
    }
}
