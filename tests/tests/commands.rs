//! `run` and `convert`, as a user calls them.

use rocinstr_tests::{Recorded, Sandbox, Trace, example};

const PIPELINE: [&str; 8] = [
    "pipeline::attend > pipeline::Matrix::multiply: 48",
    "pipeline::attend > pipeline::Matrix::softmax: 24",
    "pipeline::main > all loaded: 1",
    "pipeline::main > pipeline::load: 24",
    "pipeline::main: 1",
    "pipeline::work > pipeline::attend: 24",
    "pipeline::work > wait for a batch: 26",
    "pipeline::work: 2",
];

fn few_steps() -> Recorded {
    Recorded::new(env!("CARGO_BIN_EXE_keeping"), |program| program.args(["steps", "3"])).succeeded()
}

#[test]
fn the_pipeline_example_leaves_a_trace_with_every_detail() {
    let recorded =
        Recorded::new(example("pipeline", "rocinstr/perfetto"), |program| program).succeeded();
    assert_eq!((recorded.stdout.lines().count(), recorded.stderr.lines().count()), (1, 1));
    let mut trace = Trace::load(&recorded.run().journals[0].path.with_extension("pftrace"));
    assert_eq!(trace.nesting(), PIPELINE);
    let threads = "select process.name as process, thread.name from thread join process using (upid) where tid > 0 order by 2";
    let process = "pipeline-with-rocinstr-perfetto";
    assert_eq!(
        trace.rows(threads),
        ["main", "worker 0", "worker 1"].map(|name| format!("{process}|{name}"))
    );
    let loads = "select category, extract_arg(arg_set_id, 'source.file_name'),
                 sum(extract_arg(arg_set_id, 'debug.batch')) from slice where name = 'pipeline::load'";
    assert_eq!(trace.rows(loads), ["io|examples/src/bin/pipeline.rs|276"]);
    let counter =
        "select name, count(*), max(value) from counter join counter_track t on t.id = track_id";
    assert_eq!(trace.rows(counter), ["batches loaded|24|24.0"]);

    // The report comes from the totals and the trace from the events.
    let report = recorded.report();
    for function in report["functions"].as_array().unwrap() {
        let total =
            trace.number(&format!("select sum(dur) from slice where name = {}", function["name"]));
        assert!((total - function["total_ns"].as_i64().unwrap()).abs() < 100, "{function} {total}");
    }
}

#[test]
fn with_no_feature_the_example_leaves_nothing() {
    let recorded = Recorded::new(example("pipeline", ""), |program| program).succeeded();
    assert_eq!((recorded.stderr.as_str(), recorded.path().read_dir().unwrap().count()), ("", 0));
}

#[test]
fn run_records_a_project_that_renames_the_crate_and_passes_its_status_on() {
    let (sandbox, root) = (Sandbox::default(), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2024'\n[[bin]]\nname = 'app'\npath = 'main.rs'\n\
         [dependencies]\nprobe = {{ package = 'rocinstr', path = '{root}/rocinstr' }}"
    );
    let main = "#[probe::trace] fn main() { std::process::exit(std::env::args().count() as i32) }";
    std::fs::write(sandbox.path().join("Cargo.toml"), manifest).unwrap();
    std::fs::write(sandbox.path().join("main.rs"), main).unwrap();
    std::fs::copy(format!("{root}/Cargo.lock"), sandbox.path().join("Cargo.lock")).unwrap();
    let mut run = sandbox.command(env!("CARGO_BIN_EXE_cli"));
    run.args(["rocinstr", "run", "--", "--release", "two"])
        .env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"));
    let output = run.output().unwrap();
    assert_eq!(output.status.code(), Some(3), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8_lossy(&output.stdout).contains("app::main"));
    assert!(sandbox.run().journals[0].path.with_extension("pftrace").exists());

    let name = sandbox.run().path.file_name().unwrap().to_owned();
    std::fs::write(sandbox.path().join("main.rs"), "no program").unwrap();
    let output = run.env("ROCINSTR_RUN", name).output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(101), &b""[..]), "an old report");
}

#[test]
fn bad_input_is_named_and_harms_no_file() {
    let recorded = few_steps();
    std::fs::write(recorded.path().join("kept.pftrace"), "kept").unwrap();
    std::fs::create_dir(recorded.path().join("empty")).unwrap();
    for (arguments, cause) in [
        (&["convert", "missing", "-o", "kept.pftrace"][..], "No such file"),
        (&["convert", "empty", "-o", "kept.pftrace"], "no recording in"),
        (
            &["convert", "-o", "kept.pftrace", "--from", "2s", "--to", "1s"],
            "--from must be earlier",
        ),
        (&["convert", "-o", "kept.pftrace", "--from", "soon"], "such as 1.5s"),
        (&["convert", "-o", "out.pdf"], ".pftrace"),
        (&["view", "--ui", "nowhere"], "neither an http(s) address nor a folder"),
        (&["replay", "kept.pftrace"], "kept.pftrace: damaged capture"),
        (&["replay", "kept.pftrace", "--export=x", "--no-trim"], "kept.pftrace: damaged capture"),
        (&["run"], "needs a cargo project"),
    ] {
        let output = recorded.cli(arguments);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && stderr.contains(cause),
            "{arguments:?}: {stderr}"
        );
    }
    assert_eq!(std::fs::read(recorded.path().join("kept.pftrace")).unwrap(), b"kept");
}

#[test]
fn a_setting_whose_feature_is_not_built_is_named() {
    let program = example("pipeline", "rocinstr/journal");
    let settings = [("ROCINSTR_COUNTERS", "memory"), ("ROCINSTR_RECORD", "gemm")];
    let recorded = Recorded::new(program, |program| program.envs(settings)).succeeded();
    for (name, _) in settings {
        assert!(recorded.stderr.contains(&format!("{name} needs the feature")), "{name}");
    }
}
