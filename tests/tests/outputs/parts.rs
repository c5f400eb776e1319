//! Asking for a part of a run: `--within`, `--by` and the slowest calls.

use crate::script::*;
use rocinstr_core::format::{Ticks, Work};
use rocinstr_core::writer::Task;
use rocinstr_core::{SiteKind, Value};
use rocinstr_tests::Sandbox;

/// One long prefill and three short decodes go through `layer`, twice; `x` says which.
fn serving(it: &mut Script) {
    it.call("warm up", |it| it.call("attend", |it| it.kernel(0, "gemm", 50 * MS)));
    it.synchronize();
    for (phase, size) in [("prefill", 8), ("decode", 1), ("decode", 1), ("decode", 1)].repeat(2) {
        it.call("layer", |it| {
            it.lane.fields(0, &[Value::Text(phase)]);
            it.call("attend", |it| {
                it.now += MS;
                let work = Work { grid: [size, 1, 1], ..it.work(0, "gemm", u64::from(size) * MS) };
                it.lane.device_work(&work, Ticks(it.now));
            });
            it.counter("tokens", 1.0);
            it.synchronize();
        });
        it.leaf("log", 2 * MS);
        it.counter("lines", 1.0);
    }
}

fn refusal(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let output = sandbox.cli(arguments);
    assert_eq!(output.status.code(), Some(2), "{arguments:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn within_keeps_the_calls_their_callees_and_their_device_work() {
    let sandbox = recorded(serving);
    let report = report(&sandbox, &["--within", "layer"]);
    assert_eq!(
        columns(&report, "call_tree", "depth name calls device_ns"),
        ["0|layer|8|22000000", "1|attend|8|22000000", "1|hipDeviceSynchronize|8|0"]
    );
    assert_eq!(report["wall_ns"], 30 * MS);
    // The time in `log`, between the calls, is not idle time of theirs.
    assert_eq!(columns(&report, "idle_causes", "name idle_ns"), ["attend|7000000"]);

    let converted =
        |format| sandbox.cli_text(&["convert", "--within", "layer", "-o", "-", "--format", format]);
    for text in ["folded", "json"].map(converted) {
        assert!(text.contains("attend") && text.contains("gemm"), "{text}");
        assert!(
            ["warm up", "\"log", "\nlog", "lines"].iter().all(|name| !text.contains(name)),
            "{text}"
        );
    }
    assert!(converted("json").contains("tokens"));
    let diff = sandbox.cli_text(&["diff", "rocinstr-out", "rocinstr-out", "--within", "layer"]);
    assert!(diff.contains("attend") && !diff.contains("log"), "{diff}");
    assert!(refusal(&sandbox, &["report", "--within", "lair"]).contains("matches no function"));
}

#[test]
fn within_needs_no_timeline() {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("rocinstr-out"), in_summary_mode(), serving);
    let report = report(&sandbox, &["--within", "layer"]);
    assert_eq!(columns(&report, "kernels", "launches device_ns"), ["8|22000000"]);
    assert!(refusal(&sandbox, &["report", "--by", "shape"]).contains("summary or light mode"));
}

#[test]
fn by_a_field_splits_its_span_the_callees_and_the_kernels() {
    let sandbox = recorded(serving);
    let report = report(&sandbox, &["--by", "x"]);
    let functions = columns(&report, "functions", "name by calls total_ns device_ns");
    for row in [
        "layer|prefill|2|18000000|16000000",
        "layer|decode|6|12000000|6000000",
        "attend|prefill|2|2000000|16000000",
        "attend|null|1|0|50000000",
        "log|null|8|16000000|0",
    ] {
        assert!(functions.contains(&row.into()), "{row}: {functions:#?}");
    }
    assert_eq!(
        columns(&report, "kernels", "by launches p50_ns"),
        ["null|1|50000000", "prefill|2|8000000", "decode|6|1000000"]
    );
    assert!(refusal(&sandbox, &["report", "--by", "y"]).contains("fields are [x]"));
    sandbox.cli_text(&["report", "--by", "x", "-o", "split.json"]);
    assert!(refusal(&sandbox, &["diff", "split.json", "rocinstr-out"]).contains("without --by"));
}

#[test]
fn by_shape_splits_a_kernel() {
    let report = report(&recorded(serving), &["--by", "shape", "--within", "layer"]);
    assert_eq!(columns(&report, "kernels", "name by launches"), ["gemm|8 × 64|2", "gemm|1 × 64|6"]);
}

#[test]
fn futures_that_overlap_keep_their_own_fields() {
    let sandbox = recorded(|it| {
        let site = it.site(SiteKind::Async, "request");
        let mut tasks = [Task::new(), Task::new(), Task::new()];
        for (id, task) in (0..).zip(&mut tasks) {
            let poll = it.lane.resume(task, site, Ticks(it.now)).unwrap();
            it.lane.fields(0, &[Value::Uint(id)]);
            it.now += MS;
            it.lane.pause(task, poll, Ticks(it.now));
        }
        for (id, end) in [(0, 5), (2, 6), (1, 90)] {
            it.now = end * MS;
            it.lane.finish(&mut tasks[id], false, Ticks(it.now));
        }
    });
    let report = report(&sandbox, &["--by", "x"]);
    assert_eq!(
        columns(&report, "functions", "by max_ns"),
        ["1|89000000", "0|5000000", "2|4000000"]
    );
    assert_eq!(columns(&report, "slowest_calls", "fields duration_ns")[0], "x=1|89000000");
}

#[test]
fn the_slowest_call_has_its_fields_and_a_command_whose_cut_holds_just_it() {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("it's here"), Default::default(), |it| {
        for id in 0..50 {
            it.call("handle", |it| {
                it.lane.fields(0, &[Value::Uint(id)]);
                it.now += if id == 31 { 40 * MS } else { MS };
            });
            it.now += MS;
        }
    });
    assert_eq!(
        columns(&report(&sandbox, &["it's here"]), "slowest_calls", "name duration_ns fields view")
            [0],
        r"handle|40000000|x=31|cargo rocinstr view 'it'\''s here' --from 62000us --to 102001us"
    );
    let cut = report(&sandbox, &["it's here", "--from", "62000us", "--to", "102001us"]);
    assert_eq!(columns(&cut, "functions", "total_ns"), ["40000000"]);
}
