//! Mode `light`: hot and short spans are counted exactly, and timed by sample.

use rocinstr_tests::{Sandbox, row};
use serde_json::Value;

use crate::metrics::values;
use crate::running::{Running, eventually};

const MILLISECOND: u64 = 1_000_000;

fn number(report: &Value, function: &str, column: &str) -> u64 {
    row(&report["functions"], function)[column].as_u64().unwrap()
}

/// Repeats an order until the function's calls are being skipped, and gives the number of times. A
/// call that the machine holds up has those after it timed.
fn heat(sandbox: &Sandbox, server: &mut Running, order: &str, function: &str) -> u64 {
    let series = format!("estimated_calls_total{{function=\"{function}\"");
    let (mut times, mut before) = (0, None);
    eventually(|| {
        server.order(order);
        times += 1;
        let now = values(&sandbox.cli_text(&["metrics"]), &series).pop();
        (std::mem::replace(&mut before, now) < now).then_some(times)
    })
}

#[test]
fn counts_are_exact_and_estimates_are_marked_even_after_a_kill() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "light");
    let mut calls = 200_000 * heat(&sandbox, &mut server, "nested 200000", "inner");
    server.order("requests 3");
    std::thread::scope(|threads| {
        let shows_bound = || sandbox.cli_text(&["top", "--once"]).contains('±').then_some(());
        let top = threads.spawn(move || eventually(shows_bound));
        while !top.is_finished() {
            server.order("nested 200000");
            calls += 200_000;
        }
    });
    drop(server);

    let report = sandbox.report();
    let of = |function, column| number(&report, function, column);
    assert_eq!([of("outer", "calls"), of("inner", "calls")], [calls, 2 * calls]);
    assert_eq!([of("inner", "samples"), of("inner", "unfinished")], [2 * calls, 0]);
    assert!((1..2 * calls).contains(&of("inner", "estimated_calls")));
    assert!(of("inner", "error_ns") > 0);
    assert_eq!(["calls", "estimated_calls", "error_ns"].map(|it| of("request", it)), [3, 0, 0]);
    let selves = ["serve", "outer", "inner", "request", "parse"].map(|it| of(it, "self_ns"));
    assert_eq!(selves.iter().sum::<u64>(), of("serve", "total_ns"));
    assert!(sandbox.cli_text(&["report"]).contains("Times with a ± are from a sample"));
    for path in sandbox.process().paths.iter().filter(|it| it.estimated_calls > 0) {
        assert!((1..path.error_ns).contains(&path.chance_ns), "{path:?}");
    }
}

#[test]
fn a_long_call_among_skipped_ones_keeps_its_time_and_a_callers_pause_is_the_callers() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "light");
    heat(&sandbox, &mut server, "hot 400000", "hot");
    let times = || {
        let report = sandbox.report();
        ["hot", "serve"].map(|it| number(&report, it, "self_ns"))
    };
    let before = times();
    std::thread::sleep(std::time::Duration::from_millis(600));
    server.order("stall 300");
    let after = times();
    let [own, callers] = [0, 1].map(|at| (after[at] - before[at]) / MILLISECOND);
    assert!((295..590).contains(&own) && callers >= 595, "{own} {callers}");
}

#[test]
fn it_switches_to_a_timeline_and_back_inside_a_skipped_call() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "summary");
    sandbox.cli_text(&["mode", "light"]);
    let calls = 400_000 * heat(&sandbox, &mut server, "hot 400000", "hot");
    ["inside timeline", "hot 50", "inside light", "hot 1000"]
        .iter()
        .for_each(|it| server.order(it));
    server.finish();

    let report = sandbox.report();
    assert_eq!(["calls", "unfinished"].map(|it| number(&report, "hot", it)), [calls + 1052, 0]);
    let slices = "select count(*) from slice where name = 'hot' and depth = 1";
    assert_eq!(sandbox.trace(&[]).number(slices), 52);
}

#[test]
fn the_thread_that_finds_long_calls_ends_when_nothing_is_hot() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "light");
    let tasks = format!("/proc/{}/task", server.0.id());
    let threads = || std::fs::read_dir(&tasks).unwrap().count();
    assert_eq!(threads(), 1);
    eventually(|| {
        server.order("hot 400000");
        (threads() == 2).then_some(())
    });
    eventually(|| (threads() == 1).then_some(()));
}
