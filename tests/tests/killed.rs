//! A program that does not finish tells where it was, and `diff` does not pass it.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use rocinstr_tests::{Sandbox, finding, row};
use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_stuck");
const HANG: Duration = Duration::from_millis(400);
const PLACES: [&str; 3] = [
    "was in `stuck::work` > `stuck::wait` for ",
    "were in `stuck::idle` for ",
    "was pending in `stuck::work` > `stuck::request` > `stuck::reply` for ",
];

/// A program that has reached `wait`.
struct Stuck {
    started: Child,
    pid: i32,
}

impl Stuck {
    fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut started = command.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(started.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self { started, pid: line.trim().parse().unwrap() }
    }

    fn alone(sandbox: &Sandbox, how: &str, run: &str, mode: &str) -> Self {
        let settings = [("ROCINSTR_RUN", run), ("ROCINSTR_MODE", mode)];
        Self::start(sandbox.command(PROGRAM).arg(how).envs(settings))
    }

    /// Under `run`, with a cargo that has nothing to build. The real one becomes the program too.
    fn under_run(sandbox: &Sandbox, how: &str) -> Self {
        let metadata = r#"{"workspace_default_members":[1],"packages":[{"id":1,"dependencies":[{"name":"rocinstr"}]}]}"#;
        let script = format!(
            "#!/bin/sh\n[ $1 = metadata ] && exec echo '{metadata}'\nulimit -c 0\nexec \"$PROGRAM\" {how}"
        );
        let cargo = sandbox.path().join("cargo");
        // Written by another process: a file that a thread here has open for writing may not run.
        sandbox.command("sh").args(["-c", "printf %s \"$0\" > cargo", &script]).status().unwrap();
        std::fs::set_permissions(&cargo, PermissionsExt::from_mode(0o700)).unwrap();
        let mut run = sandbox.command(env!("CARGO_BIN_EXE_cli"));
        Self::start(run.arg("run").env("CARGO", cargo).env("PROGRAM", PROGRAM))
    }

    /// Signals a process, or a negative id's group, and waits for the end.
    fn end_by(mut self, target: i32, signal: i32) -> Output {
        let _input = self.started.stdin.take();
        // SAFETY: the target is a child of this test's, or of that child, and has not been waited for.
        assert_eq!(unsafe { libc::kill(target, signal) }, 0);
        self.started.wait_with_output().unwrap()
    }

    fn kill(self) -> Output {
        let pid = self.pid;
        self.end_by(pid, libc::SIGKILL)
    }

    fn release(self) -> Output {
        self.started.wait_with_output().unwrap()
    }
}

/// The first finding's text, which must be of this kind and name every place.
#[track_caller]
fn first_finding<'a>(report: &'a Value, kind: &str) -> &'a str {
    let first = &report["findings"][0];
    let text = first["text"].as_str().unwrap();
    assert!(first["kind"] == kind && PLACES.iter().all(|place| text.contains(place)), "{first}");
    text
}

#[track_caller]
fn assert_the_hang_is_timed(report: &Value) {
    for (name, key) in [("stuck::wait", "self_ns"), ("stuck::reply", "waiting_ns")] {
        let ns = row(&report["functions"], name)[key].as_u64().unwrap();
        assert!(u128::from(ns) >= HANG.as_nanos() / 2, "{name}: {ns}");
    }
}

#[test]
fn with_no_time_of_death_every_mode_says_at_least_and_blames_nothing() {
    for mode in ["timeline", "summary", "ring"] {
        let sandbox = Sandbox::default();
        Stuck::alone(&sandbox, "return", "run", mode).kill();
        let report = sandbox.report();
        let text = first_finding(&report, "abrupt_exit");
        assert!(PLACES.iter().all(|place| text.contains(&format!("{place}at least "))), "{text}");
        assert!(
            text.contains("Thread `main` was")
                && text.contains("Threads `first` and `second` were"),
            "{text}"
        );
        assert_eq!(report["findings"].as_array().unwrap().len(), 1, "{mode}: {report}");
        let functions = sandbox.cli_text(&["report", "--table", "functions"]);
        let is_bound =
            |name| functions.lines().any(|line| line.contains(name) && line.contains('≥'));
        assert!(is_bound("stuck::wait") && !is_bound("stuck::setup"), "{functions}");
    }
}

#[test]
fn a_running_program_is_open_until_now() {
    let sandbox = Sandbox::default();
    let stuck = Stuck::alone(&sandbox, "return", "run", "summary");
    std::thread::sleep(HANG);
    let report = sandbox.report();
    stuck.kill();
    assert!(!first_finding(&report, "still_running").contains("at least"));
    assert_the_hang_is_timed(&report);
}

#[test]
fn run_keeps_the_time_and_the_cause_of_death() {
    for (cause, signal) in [("SIGKILL", 9), ("SIGTERM", 15), ("SIGINT", 2), ("SIGABRT", 6)] {
        let sandbox = Sandbox::default();
        let stuck = Stuck::under_run(&sandbox, "abort");
        let run = stuck.started.id() as i32;
        std::thread::sleep(HANG);
        let output = match cause {
            "SIGKILL" => stuck.kill(),
            "SIGTERM" => stuck.end_by(run, signal),
            "SIGINT" => stuck.end_by(-run, signal),
            _ => stuck.release(),
        };
        assert_eq!(output.status.code(), Some(128 + signal));
        assert!(String::from_utf8_lossy(&output.stdout).contains(&format!("died of {cause}")));

        let report = sandbox.report();
        let text = first_finding(&report, "abrupt_exit");
        assert!(text.contains(cause) && !text.contains("at least"), "{text}");
        assert_the_hang_is_timed(&report);
        assert_eq!(sandbox.report()["wall_ns"], report["wall_ns"], "it has stopped growing");
    }
}

#[test]
fn run_sees_a_child_die_before_its_parent_ends() {
    let sandbox = Sandbox::default();
    let stuck = Stuck::under_run(&sandbox, "parent");
    std::thread::sleep(2 * HANG);
    assert!(stuck.kill().status.success());
    let report = sandbox.report();
    assert!(!first_finding(&report, "abrupt_exit").contains("at least"));
    assert_the_hang_is_timed(&report);
    let [parent, child] =
        [0, 1].map(|index| report["processes"][index]["wall_ns"].as_u64().unwrap());
    assert!(child + 1_500_000_000 < parent, "{child} {parent}");
}

#[test]
fn killed_together_with_run_it_lasted_at_least_until_the_last_look() {
    let sandbox = Sandbox::default();
    let stuck = Stuck::under_run(&sandbox, "return");
    std::thread::sleep(3 * HANG);
    let group = -(stuck.started.id() as i32);
    stuck.end_by(group, libc::SIGKILL);
    let mut reports = std::iter::repeat_with(|| sandbox.report());
    let report = reports.find(|report| finding(report, "still_running").is_none()).unwrap();
    assert!(first_finding(&report, "abrupt_exit").contains("at least"));
    assert_the_hang_is_timed(&report);
}

#[test]
fn diff_passes_only_runs_that_got_equally_far() {
    let sandbox = Sandbox::default();
    for (how, run) in
        [("return", "whole"), ("return", "again"), ("exit", "exit"), ("panic", "panic")]
    {
        Stuck::alone(&sandbox, how, run, "timeline").release();
    }
    Stuck::alone(&sandbox, "return", "killed", "timeline").kill();
    let running = Stuck::alone(&sandbox, "return", "running", "timeline");
    let json = |arguments: &[&str]| {
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_cli"));
        command.current_dir(sandbox.path().join("rocinstr-out")).args(arguments);
        let output = command.args(["--format", "json"]).output().unwrap();
        (output.status.code(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    // No time is checked here.
    let diff = |old, new| json(&["diff", old, new, "--fail-above", "100000000%"]);
    for run in ["killed", "running", "exit", "panic"] {
        for (status, diff) in [diff("whole", run), diff(run, "whole")] {
            assert!(
                status == Some(1) && diff["findings"][0]["kind"] == "unfinished_run",
                "{run}: {diff}"
            );
        }
        assert_eq!(diff(run, run).0, Some(0), "{run}");
    }
    running.kill();
    // Threads that are merely parked at a normal exit are no fault.
    assert_eq!(diff("whole", "again").0, Some(0));
    let (_, whole) = json(&["report", "whole"]);
    assert!(
        whole["findings"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| !it["kind"].as_str().unwrap().ends_with("_exit"))
    );
    assert_eq!(row(&whole["unfinished"], "stuck::idle")["thread"], "first");
    assert!(finding(&json(&["report", "panic"]).1, "failed_exit").unwrap().contains("status 101"));
}
