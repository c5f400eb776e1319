//! Work that a thread with no span launches: for the one thread that waits, or else under its own name.

use std::io::Read;
use std::process::Stdio;

use rocinstr_tests::{Recorded, Sandbox, row, sibling};
use serde_json::Value;

fn record(scenario: &str, settings: &[(&str, &str)]) -> Recorded {
    let settings = settings.iter().copied().chain([("ROCINSTR_EXPORT", "none")]);
    Recorded::new(sibling("delegating"), |it| it.arg(scenario).envs(settings)).succeeded()
}

/// The launches that were inferred for each function, and those that were left to each thread.
fn launches(report: &Value) -> Vec<String> {
    let rows = |key: &'static str| {
        let line = move |row: &Value| {
            format!("{key} {} {}", row["name"].as_str().unwrap(), row["launches"])
        };
        report[key].as_array().unwrap().iter().map(line)
    };
    rows("inferred").chain(rows("outside_threads")).collect()
}

fn milliseconds(row: &Value, key: &str) -> u64 {
    (row[key].as_f64().unwrap() / 1e6).round() as u64
}

const TRAINING: [&str; 2] = ["inferred backward 15", "inferred penalty 5"];

#[test]
fn work_goes_to_the_span_that_waits_and_to_its_callers() {
    for mode in ["timeline", "summary"] {
        let report = record("training", &[("ROCINSTR_MODE", mode)]).report();
        assert_eq!(launches(&report), TRAINING);
        let times = |name| {
            ["device_ns", "inferred_ns"]
                .map(|key| milliseconds(row(&report["functions"], name), key))
        };
        assert_eq!(["step", "backward", "penalty"].map(times), [[25, 20], [15, 15], [5, 5]]);
        assert_eq!(report["outside_device_ns"], 0);
    }
}

#[test]
fn every_output_says_that_it_is_inferred() {
    let run = record("training", &[]);
    let text = run.cli_text(&["report"]);
    assert!(text.contains("(inferred)") && text.contains("by inference"), "{text}");
    let query = "select extract_arg(arg_set_id, 'debug.launched_by') as caller,
                 ifnull(extract_arg(arg_set_id, 'debug.inferred'), 0) as inferred, count(*)
                 from slice where name = 'gradient' group by caller, inferred order by caller";
    assert_eq!(run.trace(&[]).rows(query), ["backward|1|15", "penalty|1|5", "step|0|5"]);
    let diff = run.cli_text(&["diff", "rocinstr-out", "rocinstr-out"]);
    assert!(diff.contains("`step` and its callers is inferred"), "{diff}");
    for file in ["run.json", "run.db"] {
        run.cli_text(&["convert", "-o", file]);
        let bytes = std::fs::read(run.path().join(file)).unwrap();
        assert!(String::from_utf8_lossy(&bytes).contains("\"inferred\":true"), "{file}");
    }
    for arguments in [&["run.db"][..], &["--from", "1ns"], &["--within", "step"]] {
        let json = run.cli_text(&[&["report", "--format", "json"], arguments].concat());
        assert_eq!(launches(&serde_json::from_str(&json).unwrap()), TRAINING, "{arguments:?}");
    }
}

#[test]
fn the_metrics_of_a_running_process_say_so_too() {
    let sandbox = Sandbox::default();
    let mut program = sandbox.command(sibling("delegating"));
    program.arg("serving").env("ROCINSTR_EXPORT", "none");
    let mut program = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    program.stdout.as_mut().unwrap().read_exact(&mut [0; "trained\n".len()]).unwrap();
    let text = sandbox.cli_text(&["metrics"]);
    assert!(program.wait().unwrap().success());
    let start = "rocinstr_inferred_device_seconds_total{function=\"backward\"";
    let line = text.lines().find(|line| line.starts_with(start)).expect(&text);
    let seconds: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
    assert!((seconds - 0.015).abs() < 0.001 && !text.contains("(inferred)"), "{text}");
}

#[test]
fn a_filter_does_not_hide_the_mark() {
    let report = record("training", &[("ROCINSTR_FILTER", "step")]).report();
    assert_eq!(launches(&report), ["inferred step 20"]);
}

#[test]
fn the_span_may_be_deep_or_entered_as_a_context() {
    assert_eq!(launches(&record("deep", &[]).report()), ["inferred level 100 3"]);
    assert_eq!(launches(&record("in_context", &[]).report()), ["inferred backward 3"]);
}

#[test]
fn threads_that_wait_for_input_or_a_timer_do_not_count() {
    assert_eq!(launches(&record("server", &[]).report()), ["inferred backward 3"]);
}

#[test]
fn with_no_sole_waiter_the_work_is_shown_by_thread() {
    for scenario in ["two_waiters", "busy"] {
        let run = record(scenario, &[]);
        assert_eq!(launches(&run.report()), ["outside_threads engine 3"], "{scenario}");
        assert_eq!(run.report()["outside_device_share"], 1.0);
        assert!(run.cli_text(&["report"]).contains("(thread engine)"));
    }
}

#[test]
fn the_main_thread_works_for_no_other() {
    assert_eq!(launches(&record("from_main", &[]).report()), ["outside_threads main 1"]);
}
