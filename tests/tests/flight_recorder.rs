//! Saving the latest events, and reading a process that is still running.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rocinstr_core::Value;
use rocinstr_core::reader::{Cut, Nanos, Run, Sink, SiteId, Thread};
use rocinstr_tests::{Recorded, Sandbox, Trace, example, finding, row};

const PROGRAM: &str = env!("CARGO_BIN_EXE_processes");

fn save(mode: &str, size: &str) -> Recorded {
    let settings = [("ROCINSTR_MODE", mode), ("ROCINSTR_MAX_SIZE", size)];
    Recorded::new(PROGRAM, |c| c.arg("save").envs(settings)).succeeded()
}

fn report(run: &Sandbox, arguments: &[&str]) -> serde_json::Value {
    let json = run.cli_text(&[&["report", "--format", "json"], arguments].concat());
    serde_json::from_str(&json).unwrap()
}

fn exported(folder: &str) -> Trace {
    Trace::load(&Run::open(folder).unwrap().journals[0].path.with_extension("pftrace"))
}

#[test]
fn the_last_moments_are_saved_and_the_program_runs_on() {
    for (mode, size) in [("ring", "256KiB"), ("timeline", "64MiB")] {
        let run = save(mode, size);
        assert_eq!(exported(&run.stdout).nesting(), ["all > gap: 1", "all > late: 5000", "all: 1"]);

        let saved = report(&run, &[&run.stdout]);
        assert_eq!(row(&saved["functions"], "early")["calls"], 50_000);
        assert_eq!(saved["dropped"], 0);
        let from =
            finding(&saved, "saved_part").unwrap().split(['`', ' ']).find(|w| w.ends_with("us"));
        let part = report(&run, &[&run.stdout, "--from", from.unwrap()]);
        assert_eq!(row(&part["functions"], "late")["calls"], 5_000);
        assert!(!part["functions"].to_string().contains("early"));

        let whole = run.report();
        assert_eq!(row(&whole["functions"], "after")["calls"], 1);
        assert_eq!(row(&whole["functions"], "late")["calls"], 5_000);
    }
}

#[test]
fn with_no_timeline_the_totals_are_saved_and_with_no_recording_nothing() {
    let run = save("summary", "1MiB");
    assert_eq!(row(&report(&run, &[&run.stdout])["functions"], "late")["calls"], 5_000);
    let run = save("off", "1MiB");
    assert_eq!((&*run.stdout, run.path().read_dir().unwrap().count()), ("Unsupported", 0));
}

#[derive(Default)]
struct Counts(Vec<u64>);

impl Sink for Counts {
    fn mark(&mut self, _: &Thread, _: Nanos, _: SiteId, fields: &[Value]) {
        let [Value::Uint(count)] = fields else { panic!("{fields:?}") };
        self.0.push(*count);
    }
}

#[test]
fn a_ring_that_turns_while_it_is_saved_gives_sound_copies() {
    let settings =
        [("ROCINSTR_MODE", "ring"), ("ROCINSTR_MAX_SIZE", "256KiB"), ("ROCINSTR_EXPORT", "none")];
    let run = Recorded::new(PROGRAM, |c| c.arg("busy_ring").envs(settings)).succeeded();
    let (folders, rounds) = run.stdout.trim().rsplit_once('\n').unwrap();
    assert_eq!(row(&run.report()["functions"], "round")["calls"].to_string(), rounds);
    let mut saved = 0;
    for folder in folders.lines() {
        let process = Run::open(folder).unwrap().processes().next().unwrap().unwrap();
        let mut counts = Counts::default();
        let coverage = process.replay(&Cut::default(), &mut counts).unwrap();
        assert!(counts.0.is_sorted_by(|earlier, later| earlier < later));
        assert!(counts.0.last().is_none_or(|last| *last >= 99_999));
        saved += counts.0.len();
        // More was asked for than the ring holds, and that is all that is missing.
        assert_eq!(coverage.losses.len(), 1, "{coverage:?}");
        assert!(coverage.losses[0].reason.contains("ROCINSTR_MAX_SIZE"));
    }
    assert!(saved > 1000, "{saved}");
}

#[test]
fn a_running_process_is_reported_up_to_now() {
    for mode in ["timeline", "ring", "summary"] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.command(PROGRAM);
        command.arg("stuck").env("ROCINSTR_MODE", mode).stdin(Stdio::piped());
        let mut program = command.stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(program.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(Duration::from_millis(200));

        let report = sandbox.report();
        assert!(finding(&report, "still_running").is_some());
        assert_eq!(row(&report["functions"], "step")["calls"], 1000);
        let stuck = row(&report["functions"], "stuck");
        assert_eq!(stuck["unfinished"], 1);
        assert!(stuck["total_ns"].as_u64().unwrap() > 190_000_000, "{stuck}");
        if mode == "ring" {
            assert_eq!(sandbox.trace(&[]).nesting(), ["step: 1000", "stuck: 1"]);
        }

        assert!(program.wait().unwrap().success());
        assert_eq!(finding(&sandbox.report(), "still_running"), None);
    }
}

#[test]
fn the_example_saves_its_slow_request() {
    let program = example("flight_recorder", "rocinstr/perfetto");
    let run = Recorded::new(program, |c| c.env("ROCINSTR_MODE", "ring")).succeeded();
    let folder = run.stdout.lines().find_map(|line| line.strip_prefix("request 600 was slow: "));
    assert!(Path::new(folder.unwrap()).starts_with(run.run().path));
    let mut trace = exported(folder.unwrap());
    assert_eq!(trace.number("select count(*) from slice where name glob '*rebuild_cache'"), 1);
    assert!(trace.number("select count(*) from slice where name glob '*serve'") < 300);
}
