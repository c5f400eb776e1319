//! Findings on runs that release 0.1.1 recorded on an H100: PyTorch through the C library, and Burn.
//! `capped`, `graph-nodes` and `network` are later, and from an H200.

use crate::script::kinds;
use rocinstr_analysis::diff::{Subject, Verdict};
use rocinstr_analysis::results::Limit;
use rocinstr_analysis::{Diff, Filter, Format, Options, Report, Run};
use std::path::PathBuf;

fn path(name: &str) -> PathBuf {
    format!("{}/recordings/{name}.journal", env!("CARGO_MANIFEST_DIR")).into()
}

fn open(name: &str) -> Report {
    Report::open(path(name)).unwrap()
}

fn fact(report: &Report, key: &str) -> f64 {
    report.document.facts.iter().find(|(column, _)| column.key == key).unwrap().1.number().unwrap()
}

#[test]
fn a_training_loop_is_limited_by_the_gpu_once_it_has_started() {
    let report = open("train-1");
    let step = report.steady().unwrap();
    assert_eq!(kinds(&report), ["gpu_bound", "start_up"]);
    assert_eq!((&*step.name, step.warm_up_steps, step.steps), ("step", 3, 30));
    // The program itself printed 15.95 ms a step.
    assert!(step.step_ns.abs_diff(15_950_000) < 50_000, "{step:?}");
    assert!(report.document.findings[0].text.contains("idles 2.7%"));
    // Until the queue was full, the host took 6 ms a step.
    let running: u64 = report.step_functions.iter().map(|it| it.running_ns).sum();
    assert!((5_000_000..7_000_000).contains(&running), "{:#?}", report.step_functions);
    assert_eq!(fact(&report, "cpu_share"), fact(&report, "cpu_ns") / fact(&report, "wall_ns"));
    assert!((fact(&report, "cpu_share") - 1.071).abs() < 0.001);
}

#[test]
fn within_the_loop_the_device_idles_as_little() {
    let mut options = Options::default();
    options.cut.within = Filter::new("train");
    let report = Report::new(&Run::open(path("train-1")).unwrap(), &options, &()).unwrap();
    let devices = report.document.table("devices").unwrap();
    assert!((devices.rows[0][4].number().unwrap() - 0.027).abs() < 0.001);
    assert_eq!((report.wall_ns / 1_000_000, report.function("step").unwrap().calls), (478, 30));
}

#[test]
fn what_ran_only_before_a_graph_was_replayed_is_not_blamed() {
    let report = open("graph");
    let step = report.steady().unwrap();
    assert_eq!((&*step.name, step.limit), ("replay", Some(Limit::Gpu)));
    assert_eq!(kinds(&report), ["gpu_bound", "start_up"]);
    assert!(report.document.findings.iter().all(|it| !it.text.contains("attention")));
}

#[test]
fn a_launch_that_another_process_stretched_makes_no_hot_kernel() {
    let report = open("shapes");
    let naming = report.document.findings.iter().filter(|it| it.text.contains("splitK_bias"));
    assert_eq!(Vec::from_iter(naming.map(|it| it.kind)), ["stretched_launch"]);
    // Three launches of another kernel were stretched too.
    assert_eq!(kinds(&report), ["launch_bound", "start_up", "stretched_launch"]);
}

#[test]
fn compiling_is_start_up_and_idle_time_goes_back_through_the_context() {
    let report = open("burn");
    assert_eq!(kinds(&report)[..2], ["start_up", "gpu_idle"]);
    assert_eq!(report.steady().unwrap().warm_up_steps, 2);
    assert!(report.document.findings[1].text.contains("while `backward` runs"));
}

#[test]
fn people_get_short_kernel_names_and_a_tree_without_clutter() {
    let report = open("train-1");
    let written = |format| {
        let mut out = Vec::new();
        report.document.write(format, &Default::default(), &mut out).unwrap();
        String::from_utf8(out).unwrap()
    };
    let (text, json) = (written(Format::Text), written(Format::Json));
    assert!(text.contains("vectorized_elementwise<add, bf16>") && !text.contains("at::native"));
    let tree = text.split("\n\n").find(|part| part.starts_with("Call tree")).unwrap();
    assert!(tree.contains("(runtime calls)") && !tree.contains("cuMemAlloc"), "{tree}");
    assert!(json.contains("at::native::CUDAFunctor_add") && !json.contains("(runtime calls)"));
}

/// The program itself read 1,743 J from NVML over its loop of 2.5 s, which follows 0.4 s of warm-up.
#[test]
fn a_long_product_in_summary_mode_was_slowed_by_an_h200s_power_cap() {
    let report = open("capped");
    let text = &report.document.findings[0].text;
    assert!(text.contains("cap of 700 W") && text.contains("26% below the top"), "{text}");
    assert!((1743.0..1743.0 + 0.4 * 700.0).contains(&fact(&report, "energy_j")));
}

/// NVIDIA's data sheet gives the H200 4.8 TB/s, and 67 TFLOP/s in `f32`.
#[test]
fn the_example_is_measured_against_an_h200s_peaks() {
    let mut text = Vec::new();
    open("network").document.write(Format::Json, &Default::default(), &mut text).unwrap();
    let report = serde_json::from_slice::<serde_json::Value>(&text).unwrap();
    let [product, graph] = [0, 1].map(|row| &report["annotated_kernels"][row]);
    assert_eq!([&product["bound"], &graph["bound"]], ["compute", "memory"]);
    assert!((product["peak_flop_per_s"].as_f64().unwrap() / 67e12 - 1.0).abs() < 0.01);
    assert!((graph["peak_gb_per_s"].as_f64().unwrap() / 4800.0 - 1.0).abs() < 0.01);
}

#[test]
fn a_function_that_was_captured_is_judged_by_its_graph() {
    let report = open("graph-nodes");
    let attention = report.function("attention").unwrap();
    assert_eq!(attention.device_ns / 1_000_000, 314);
    let mut options = Options::default();
    options.cut.within = Filter::new("attention");
    let within = Report::new(&Run::open(path("graph-nodes")).unwrap(), &options, &()).unwrap();
    assert!(within.steady().is_none() && !kinds(&within).contains(&"gpu_idle"));
}

#[test]
fn a_graphs_nodes_keep_their_callers_through_a_database_and_share_one_launch() {
    let sandbox = rocinstr_tests::Sandbox::default();
    let journal = path("graph-nodes");
    let journal = journal.to_str().unwrap();
    sandbox.cli_text(&["convert", journal, "-o", "run.db"]);
    let tree = |run| {
        let json = sandbox.cli_text(&["report", run, "--format=json"]);
        let report: serde_json::Value = serde_json::from_str(&json).unwrap();
        let rows = report["call_tree"].as_array().unwrap().iter();
        let ms = |row: &serde_json::Value| row["device_ns"].as_u64().unwrap_or(0) / 1_000_000;
        let mut rows =
            Vec::from_iter(rows.map(|row| format!("{} {} {}", row["depth"], row["name"], ms(row))));
        rows.sort();
        rows
    };
    let direct = tree(journal);
    assert!(direct.iter().any(|row| row.ends_with("\"attention\" 311")), "{direct:?}");
    assert_eq!(tree("run.db"), direct);

    let database = rusqlite::Connection::open(sandbox.path().join("run.db")).unwrap();
    let query = "select count(*) - count(distinct timestamp) from samples where name = 'launch'";
    assert_eq!(database.query_row(query, [], |row| row.get(0)), Ok(0));
    let repeats = "select count(*) - count(distinct ts) from slice where name = 'launch'";
    assert_eq!(sandbox.trace(&[journal]).number(repeats), 0);
}

/// The program itself printed 15.94 and 15.96 ms a step, and 24% more with a larger batch.
#[test]
fn diff_passes_an_equal_run_and_blames_only_the_device_for_a_larger_batch() {
    let [first, second, slower] =
        ["train-1", "train-2", "train-slower"].map(|it| [open(it).results]);
    for diff in [Diff::new(&first, &second), Diff::new(&second, &first)] {
        assert!(diff.changes.iter().all(|it| it.verdict == Verdict::Same), "{:#?}", diff.changes);
    }
    let mut changes = Diff::new(&first, &slower).changes;
    changes.retain(|it| it.verdict == Verdict::Slower);
    let of = |subject| changes.iter().filter(move |it| it.subject == subject);
    assert!((0.22..0.26).contains(&of(Subject::Step).next().unwrap().change), "{changes:#?}");
    assert!(of(Subject::FunctionOnDevice).any(|it| it.name == "backward"), "{changes:#?}");
    assert!(
        of(Subject::Kernel).count() >= 10 && of(Subject::Function).count() == 0,
        "{changes:#?}"
    );
}

#[test]
fn the_most_called_of_the_short_spans_is_named_though_it_is_timed_by_sample() {
    let report = Report::open(rocinstr_tests::VERSION_3_JOURNAL).unwrap();
    let finding = report.document.findings.iter().find(|it| it.kind == "short_spans").unwrap();
    assert!(finding.text.starts_with("`hot` is called 1,000,000 times and takes under 50 ns"));
}
