//! Switching the mode of a running process, from outside and from its code.

use std::os::unix::fs::PermissionsExt;

use rocinstr_tests::{Sandbox, finding, row};
use serde_json::Value;

use crate::metrics::values;
use crate::running::{Running, eventually};

fn modes(report: &Value) -> Vec<&str> {
    report["stretches"].as_array().unwrap().iter().map(|it| it["mode"].as_str().unwrap()).collect()
}

#[test]
fn a_server_gives_a_stretch_of_timeline_on_request() {
    for is_from_code in [false, true] {
        let sandbox = Sandbox::default();
        let mut server = Running::server(&sandbox, "summary");
        for (mode, requests) in [("summary", 1), ("timeline", 20), ("off", 300), ("summary", 40)] {
            match is_from_code {
                true => server.order(&format!("mode {mode}")),
                false => _ = sandbox.cli_text(&["mode", mode]),
            }
            server.order(&format!("requests {requests}"));
        }
        server.finish();

        let report = sandbox.report();
        assert_eq!(modes(&report), ["summary", "timeline", "off", "summary"]);
        let (request, serve) =
            (row(&report["functions"], "request"), row(&report["functions"], "serve"));
        assert_eq!(
            [&request["calls"], &request["samples"], &row(&report["kernels"], "gemm")["launches"]],
            [61; 3]
        );
        assert_eq!([&serve["calls"], &serve["samples"], &report["dropped"]], [1, 1, 0]);
        let text = finding(&report, "switched").unwrap();
        assert!(text.contains("Nothing was recorded for"), "{text}");

        let cut: Vec<_> = text.split('`').nth(1).unwrap().split(' ').collect();
        let part = sandbox.cli_text(&[&["report", "--format", "json"], &cut[..]].concat());
        let part: Value = serde_json::from_str(&part).unwrap();
        assert_eq!(row(&part["functions"], "parse")["calls"], 20);
        let mut trace = sandbox.trace(&[]);
        let counts = ["serve", "request", "gemm"]
            .map(|name| trace.number(&format!("select count(*) from slice where name = '{name}'")));
        assert_eq!(counts, [1, 20, 20]);
    }
}

#[test]
fn a_mode_for_a_time_runs_out_and_the_journal_stops_growing() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "summary");
    let said = sandbox.cli_text(&["mode", "rocinstr-out", "Timeline", "--for", "200ms"]);
    assert!(said.contains("timeline for 200 ms, then summary"), "{said}");
    server.order("requests 1");
    eventually(|| values(&sandbox.cli_text(&["metrics"]), "mode{mode=\"summary\"").pop());
    server.order("hot 10000");
    let size = || sandbox.run().journals[0].bytes;
    let before = size();
    server.order("hot 300000");
    assert!(size() < before + 100_000, "their events would take 2 MB");

    server.order("mode ring for 1h");
    server.order("requests 1");
    server.order("fork");
    let run = sandbox.run();
    let child = run.processes().nth(1).unwrap().unwrap();
    assert_eq!((child.stretches().len(), child.mode().name()), (1, "summary"));
    let report = sandbox.report();
    assert_eq!(modes(&report), ["summary", "timeline", "summary", "ring"]);
    let [from, to] = ["from_ns", "to_ns"].map(|key| report["stretches"][1][key].as_f64().unwrap());
    assert!((to - from - 2e8).abs() < 4e6, "{from} {to}");
    assert_eq!(report["devices"][0]["idle_ns"], Value::Null);
}

#[test]
fn a_timeline_after_a_ring_is_not_held_to_the_rings_size() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "ring");
    ["hot 100000", "mode timeline", "hot 200000", "mode summary"]
        .iter()
        .for_each(|it| server.order(it));
    server.finish();
    assert_eq!(sandbox.report()["dropped"], 0);
    assert!(sandbox.run().journals[0].bytes > 20 << 20, "its blocks should lie past the ring");
}

#[test]
fn what_cannot_be_switched_says_why() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "off");
    assert!(server.answer("mode timeline").contains("began in mode `off`"));
    server.order("mode off");
    let refusal = |arguments: &[&str]| {
        let output = sandbox.cli(arguments);
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal(&["mode", "ring"]).contains("rocinstr-out"));

    let mut command = sandbox.command("sh");
    let mut server =
        Running::new(command.args(["-c", "umask 0; exec \"$0\"", env!("CARGO_BIN_EXE_server")]));
    for bad in ["mode fast", "mode ring for ever", "mode ring for 0s", "mode"] {
        assert!(server.answer(bad).contains("must be timeline"), "{bad}");
    }
    assert!(refusal(&["mode", "fast"]).contains("give timeline"));
    let journal = sandbox.run().journals.remove(0).path;
    assert_eq!(journal.metadata().unwrap().permissions().mode() & 0o022, 0);
    server.finish();
    assert!(refusal(&["mode", "ring"]).contains("no process"));
}
