//! Runs in mode `light`, whose device times are from a sample.

use crate::script::*;
use rocinstr_analysis::diff::{Excuse, Subject, Verdict};
use rocinstr_analysis::live::Top;
use rocinstr_analysis::{Diff, Report, Results};
use rocinstr_core::SiteKind;
use rocinstr_core::format::{Mode, ProcessInfo};
use rocinstr_core::writer::BYTES;
use rocinstr_tests::{Sandbox, finding, row};

fn in_light(script: impl FnOnce(&mut Script)) -> Sandbox {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("rocinstr-out/run"), in_light_mode(), script);
    sandbox
}

fn results(sandbox: &Sandbox) -> Results {
    Report::open(sandbox.path().join("rocinstr-out")).unwrap().results
}

/// 130 ms on the device, within 7.3 ms.
fn serve(it: &mut Script) {
    it.call("main", |it| {
        it.call("forward", |it| {
            it.span(SiteKind::Api, "cuLaunchKernel", |it| it.sampled("gemm", MS, [4 * MS, MS]));
            it.span(SiteKind::Api, "cuMemcpy", |it| it.sampled("copy up", MS / 10, [0, 300_000]));
        });
        it.sampled("add", MS / 5, [2 * MS, 0]);
        it.synchronize();
    });
}

#[test]
fn each_device_time_has_its_bound() {
    let sandbox = in_light(serve);
    let report = sandbox.report();
    let of = |table, keys| sorted(columns(&report, table, keys));
    let totals = ["device_ns", "device_error_ns", "estimated_launches"].map(|it| &report[it]);
    assert_eq!(totals, [130 * MS, 7_300_000, 270]);
    let keys = "name device_ns device_error_ns";
    assert_eq!(of("functions", keys), ["forward|110000000|5300000", "main|130000000|7300000"]);
    assert_eq!(
        columns(&report, "call_tree", "name device_error_ns")[..3],
        ["main|7300000", "hipDeviceSynchronize|0", "forward|5300000"]
    );
    assert_eq!(
        of("kernels", "name launches error_ns estimated_launches samples p50_ns"),
        ["add|100|2000000|90|10|200000", "gemm|100|5000000|90|10|1000000"]
    );
    assert_eq!(of("copies", "count bytes error_ns estimated_launches"), ["100|100000|300000|90"]);
    assert_eq!(of("launches", "function error_ns")[2], "main|2000000");
    assert_eq!(of("devices", "busy_ns idle_ns device_error_ns"), ["null|null|7300000"]);
    assert!(of("notes", "text")[0].contains("a sample: 30 of this mode's 300 launches were timed"));
    assert_eq!(report["dropped"], 0);
    let hot = finding(&report, "hot_kernel").unwrap();
    assert_eq!(hot, "The kernel `gemm` takes an estimated 77% of the device time.");

    let saved = Results::from_json(report.to_string().as_bytes()).unwrap();
    assert_eq!(saved, results(&sandbox));
    let (gemm, forward) = (saved.kernel("gemm").unwrap(), saved.function("forward").unwrap());
    assert_eq!([gemm.error_ns, gemm.estimated_launches], [5 * MS, 90]);
    assert_eq!([forward.device_error_ns, saved.device_error_ns], [5_300_000, 7_300_000]);
}

#[test]
fn people_see_a_bound_only_where_there_is_an_estimate() {
    let outputs = |sandbox: &Sandbox| {
        let folded = sandbox.cli_text(&["convert", "-o", "-", "--format", "folded"]);
        [sandbox.cli_text(&["report"]), sandbox.cli_text(&["metrics"]), folded]
    };
    let [text, _, folded] = outputs(&in_light(serve));
    assert!(text.contains("device 130 ms, ± 7.30 ms"), "{text}");
    let merged = text.lines().find(|it| it.contains("(runtime calls)")).unwrap();
    assert!(merged.contains("5.30 ms"), "{merged}");
    assert!(folded.contains("[device, estimated];main;forward;gemm 100000000\n"), "{folded}");
    for output in outputs(&recorded(inference)) {
        assert!(["±", "estimated", "error"].iter().all(|it| !output.contains(it)), "{output}");
    }
}

#[test]
fn ranks_threads_and_rates_have_bounds_too() {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("job"), ProcessInfo { rank: Some(0), ..in_light_mode() }, |it| {
        it.device_properties = crate::cards::card("0000:01:00.0");
        it.span(SiteKind::Kernel, "scale", |it| {
            it.lane.measure(None, &BYTES, 1e11);
            it.sampled("scale", MS, [2 * MS, 0]);
        });
        it.sampled("add", MS / 10, [0, MS]);
    });
    let report = report(&sandbox, &["job"]);
    assert_eq!(columns(&report, "ranks", "device_error_ns"), ["3000000"]);
    assert_eq!(columns(&report, "outside_threads", "name error_ns"), ["main|1000000"]);
    assert_eq!(columns(&report, "annotated_kernels", "gb_per_s error_ns"), ["1000.0|2000000"]);
    let text = finding(&report, "share_of_peak").unwrap();
    assert!(text.starts_with("`scale` reaches an estimated 50% of the peak"), "{text}");
}

#[test]
fn callers_of_folded_calls_have_their_part_of_the_bound() {
    fn descend(it: &mut Script, depth: u32) {
        match depth {
            0 => it.sampled("gemm", MS, [4 * MS, 0]),
            _ => it.call(&format!("f{}", depth % 3), |it| descend(it, depth - 1)),
        }
    }
    let sandbox = std::thread::Builder::new().stack_size(64 << 20);
    let sandbox = sandbox.spawn(|| in_light(|it| it.call("main", |it| descend(it, 3000))));
    let report = sandbox.unwrap().join().unwrap().report();
    assert!(finding(&report, "folded").is_some());
    for name in ["main", "f0", "f1", "f2"] {
        let it = row(&report["functions"], name);
        assert_eq!([&it["device_ns"], &it["device_error_ns"]], [100 * MS, 4 * MS], "{name}");
    }
}

#[test]
fn a_graph_is_neither_a_hot_kernel_nor_a_tiny_one() {
    for ns in [MS, 4000] {
        let sandbox = in_light(|it| {
            it.call("replay", |it| (0..20).for_each(|_| it.sampled("(graph)", ns, [0, 100])));
            it.call("sample", |it| it.sampled("argmax", 6000, [0, 100]));
        });
        let report = sandbox.report();
        assert_eq!(["hot_kernel", "tiny_kernels"].map(|it| finding(&report, it)), [None; 2]);
        assert!(sandbox.cli_text(&["report"]).contains("each timed whole"));
    }
}

#[test]
fn a_timeline_after_light_is_exact_and_lacks_nothing() {
    let sandbox = in_light(|it| {
        it.call("step", |it| it.sampled("gemm", MS, [4 * MS, 0]));
        it.synchronize();
        it.switch(Mode::Timeline);
        for _ in 0..20 {
            it.call("step", |it| it.kernel(0, "gemm", 2 * MS));
            it.synchronize();
        }
    });
    let keys = "launches device_ns error_ns estimated_launches samples";
    let (whole, cut) = (sandbox.report(), report(&sandbox, &["--from", "100ms"]));
    assert_eq!(columns(&whole, "kernels", keys), ["120|140000000|4000000|90|30"]);
    assert_eq!(columns(&whole, "devices", "busy_ns idle_ns"), ["40000000|0"]);
    assert_eq!(columns(&whole, "steps", "step_ns limit"), ["2000000|gpu"]);
    assert_eq!([&whole["dropped"], &cut["dropped"]], [0; 2]);
    assert_eq!(columns(&cut, "kernels", keys), ["20|40000000|0|0|20"]);
    assert_eq!(columns(&cut, "notes", "text"), [""; 0]);
}

#[test]
fn metrics_have_the_bounds() {
    let text = in_light(serve).cli_text(&["metrics"]).replace(",program=\"app\",pid=\"100\"", "");
    for line in [
        "device_error_seconds_total{function=\"forward\"} 0.0053",
        "estimated_launches_total{kernel=\"gemm\"} 90",
        "kernel_error_seconds_total{kernel=\"gemm\"} 0.005",
        "copy_error_seconds_total{operation=\"copy up\"} 0.0003",
        "gpu_error_seconds_total{device=\"GPU 0\"} 0.0073",
    ] {
        assert!(text.contains(&format!("\nrocinstr_{line}\n")), "{line} is not in {text}");
    }
}

#[test]
fn tops_bound_is_that_of_its_window_however_old_the_process() {
    let sandbox = Sandbox::default();
    let mut script = Script::start(sandbox.path(), in_light_mode());
    let lock = std::fs::File::open(sandbox.path().join("0.journal")).unwrap();
    lock.lock().unwrap();
    let mut top = Top::new(sandbox.path(), Default::default());
    for _ in 0..3 {
        top.look();
        serve(&mut script);
    }
    let look = top.look();
    for (table, name, key, expected) in [
        ("functions", "forward", "device_error_share", 5.3 / 110.0),
        ("kernels", "gemm", "error_share", 0.05),
        ("copies", "copy up", "error_share", 0.03),
        ("devices", "GPU 0", "device_error_share", 7.3 / 130.0),
    ] {
        let table = look.table(table).unwrap();
        let row = table.rows.iter().find(|row| row[0] == name.into()).unwrap();
        let [error, time] = [key, "device_share"].map(|key| {
            row[table.columns.iter().position(|it| it.key == key).unwrap()].number().unwrap()
        });
        assert!((error / time - expected).abs() < 1e-4, "{name}: {}", error / time);
    }
}

#[test]
fn diff_allows_for_the_bounds() {
    let light = |ns, error_ns| {
        let launch = |it: &mut Script| it.sampled("gemm", ns, [error_ns, 0]);
        results(&in_light(|it| it.call("forward", launch)))
    };
    let launch = |it: &mut Script| (0..100).for_each(|_| it.kernel(0, "gemm", MS));
    let exact = results(&recorded(|it| it.call("forward", launch)));
    let verdicts = |old: &Results, new: &Results| {
        let diff = Diff::new(std::slice::from_ref(old), std::slice::from_ref(new));
        assert!(diff.document("", None).findings.iter().any(|it| it.kind == "estimated"));
        [Subject::Kernel, Subject::FunctionOnDevice]
            .map(|subject| diff.changes.iter().find(|it| it.subject == subject).unwrap().verdict)
    };
    for old in [&exact, &light(MS, MS)] {
        let rough = light(MS * 6 / 5, 20 * MS);
        assert_eq!([verdicts(old, &rough), verdicts(&rough, old)], [[Verdict::Same; 2]; 2]);
        assert_eq!(verdicts(old, &light(MS * 6 / 5, 2 * MS)), [Verdict::Slower; 2]);
    }
}

#[test]
fn diff_does_not_hold_whole_graphs_against_their_kernels() {
    // Of `gemm`, a light run has only the slow launches from before the capture.
    let light = |graph_ns| {
        results(&in_light(|it| {
            it.call("warm_up", |it| it.sampled("gemm", 2 * MS, [0, MS]));
            it.call("replay", |it| it.sampled("(graph)", graph_ns, [0, MS]));
            it.call("sample", |it| it.sampled("argmax", 2 * MS, [0, MS]));
        }))
    };
    let by_nodes = results(&recorded(|it| {
        it.call("warm_up", |it| (0..100).for_each(|_| it.kernel(0, "gemm", 2 * MS)));
        it.call("replay", |it| (0..300).for_each(|_| it.kernel(0, "gemm", MS)));
        it.call("sample", |it| (0..100).for_each(|_| it.kernel(0, "argmax", MS)));
    }));
    let slower = |diff: &Diff| {
        let slower = diff.changes.iter().filter(|it| it.verdict == Verdict::Slower);
        sorted(slower.map(|it| it.name.clone()).collect())
    };
    let diff = Diff::new(&[by_nodes], &[light(4 * MS)]);
    assert_eq!(slower(&diff), ["argmax"]);
    let gemm = diff.changes.iter().find(|it| it.name == "gemm").unwrap();
    assert_eq!(gemm.excuse, Some(Excuse::WholeGraphs));
    assert!(diff.document("", None).findings.iter().any(|it| it.kind == "whole_graphs"));
    assert_eq!(slower(&Diff::new(&[light(4 * MS)], &[light(5 * MS)])), ["(graph)", "replay"]);
}
