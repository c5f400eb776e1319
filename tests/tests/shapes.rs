//! Real thread pools, coroutines and executors: no false callers, or the report names the cause.

use rocinstr_tests::{Recorded, call_tree, finding, row};
use serde_json::Value;

fn run(program: &str, mode: &str) -> Recorded {
    let settings = [("ROCINSTR_MODE", mode), ("RAYON_NUM_THREADS", "8")];
    Recorded::new(env!("CARGO_BIN_EXE_shapes"), |it| it.arg(program).envs(settings)).succeeded()
}

fn causes(report: &Value) -> Vec<String> {
    let rows = report["interleaving"].as_array().unwrap().iter();
    let text = |value: &Value| value.as_str().unwrap().replace("shapes::", "");
    rows.map(|row| format!("{}: {}", text(&row["name"]), text(&row["cause"]))).collect()
}

/// How much less than `steal` the span that was interrupted took, in milliseconds.
fn spared_ms(report: &Value) -> u64 {
    let total = |name| row(&report["functions"], name)["total_ns"].as_u64().unwrap();
    (total("shapes::steal") - total("shapes::interrupted")) / 1_000_000
}

#[test]
fn stolen_spans_are_not_callees_and_the_report_says_why() {
    for mode in ["timeline", "summary"] {
        let run = run("stolen", mode);
        let tree = ["interrupted > afterwards: 1", "interrupted: 1", "other: 3", "steal: 1"];
        assert_eq!(call_tree(&run.process()), tree);
        let report = run.report();
        assert_eq!(causes(&report), ["interrupted: stolen_work"]);
        assert!(finding(&report, "stolen_work").unwrap().contains("in_context"));
        assert!(spared_ms(&report) >= 60);
    }
}

#[test]
fn a_carried_job_belongs_to_its_context_and_costs_the_interrupted_span_nothing() {
    let run = run("carried", "timeline");
    assert_eq!(
        call_tree(&run.process()),
        [
            "steal > interrupted > afterwards: 1",
            "steal > interrupted: 1",
            "steal > other: 3",
            "steal: 1"
        ]
    );
    let report = run.report();
    assert!(causes(&report).is_empty() && spared_ms(&report) >= 80);
}

#[test]
fn parallel_iterators_carry_the_context() {
    let run = run("iterators", "timeline");
    assert_eq!(
        call_tree(&run.process()),
        [
            "iterators > summed > piece: 128",
            "iterators > summed: 16",
            "iterators > zipped > piece: 128",
            "iterators > zipped: 16",
            "iterators: 1"
        ]
    );
    assert_eq!(causes(&run.report()), [""; 0]);
}

#[test]
fn interleaving_that_cannot_be_undone_is_named() {
    for (program, name, cause, words) in [
        ("coroutines", "yielding", "coroutines", "coroutine"),
        ("held_in_traced", "held", "held_across_await", "`.await`"),
        ("held_over_task", "held", "held_across_await", "`.await`"),
        ("held_by_two", "held", "overlapping_spans", "`.await`"),
    ] {
        let report = run(program, "summary").report();
        assert_eq!(causes(&report), [format!("{name}: {cause}")], "{program}");
        let text = finding(&report, cause).unwrap();
        assert!(text.contains(name) && text.contains(words), "{text}");
    }
}

#[test]
fn true_callees_raise_no_suspicion() {
    assert_eq!(causes(&run("innocent", "summary").report()), [""; 0]);
}
