//! `record`, `run` and `test` on programs that were not written for rocinstr.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rocinstr_skip::{Need, has, skip};
use rocinstr_tests::{Sandbox, finding, row};
use serde_json::Value;

const CLI: &str = env!("CARGO_BIN_EXE_cli");
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/unannotated.rs");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn compile(name: &str, option: &str) -> PathBuf {
    let program = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "-O", option, SOURCE, "-o"]).arg(&program);
    assert!(rustc.status().unwrap().success());
    program
}

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile("unannotated", "-Cdebuginfo=1"));

/// The report of a command of the sandbox's, which must succeed. `None` where the kernel forbids
/// sampling.
fn report_of(sandbox: &Sandbox, command: &mut Command) -> Option<Value> {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    if text.contains("There are no CPU samples") {
        return skip(Need::Sampling);
    }
    Some(sandbox.report())
}

fn record(sandbox: &Sandbox) -> Command {
    let mut command = sandbox.command(CLI);
    command.args(["record", "--"]);
    command
}

/// A virtual machine's host can add to CPU time and to any wait.
#[track_caller]
fn assert_about(time: &Value, milliseconds: f64) {
    let ratio = time.as_f64().unwrap() / 1e6 / milliseconds;
    assert!((0.7..1.6).contains(&ratio), "{time} ns is not about {milliseconds} ms");
}

#[track_caller]
fn row_with<'a>(table: &'a Value, cells: [(&str, &str); 2]) -> &'a Value {
    let mut rows = table.as_array().unwrap().iter();
    let found = rows.find(|row| cells.iter().all(|(key, value)| row[key] == *value));
    found.unwrap_or_else(|| panic!("no {cells:?} in {table}"))
}

fn folded(sandbox: &Sandbox, options: &[&str]) -> String {
    sandbox.cli_text(&[&["convert", "-o", "stacks.folded"], options].concat());
    fs::read_to_string(sandbox.path().join("stacks.folded")).unwrap()
}

#[test]
fn running_and_blocked_time_reach_every_output_after_the_program_is_gone() {
    let sandbox = Sandbox::default();
    let mut command = record(&sandbox);
    command.args(["sh", "-c", "cp $0 copy && ./copy && rm copy"]).arg(&*PROGRAM);
    let Some(report) = report_of(&sandbox, &mut command) else { return };

    let samples = &report["samples"];
    assert_eq!(samples[0]["name"], "unannotated::heavy");
    assert_about(&samples[0]["self_ns"], 300.0);
    assert_about(&row(samples, "unannotated::light")["self_ns"], 100.0);
    assert_about(&row(samples, "unannotated::main")["total_ns"], 400.0);
    let inlined = row(samples, "unannotated::spin");
    assert_about(&inlined["total_ns"], 400.0);
    assert_eq!(inlined["self_ns"], 0);
    assert!(finding(&report, "hot_function").unwrap().contains("unannotated::heavy"));
    let nap = row_with(&report["waits"], [("function", "unannotated::nap"), ("kind", "sleep")]);
    assert!(nap["total_ns"].as_u64().unwrap() > 290_000_000, "{nap}");
    row_with(&report["waits"], [("function", "unannotated::contend"), ("kind", "lock")]);

    let line = fs::read_to_string(SOURCE).unwrap().lines().position(|it| it.contains("fn heavy"));
    let source = &row(&report["worth_annotating"], "unannotated::heavy")["source"];
    // Optimised code may start at the first line of the body.
    let places = [1, 2].map(|after| format!("unannotated.rs:{}", line.unwrap() + after));
    assert!(places.iter().any(|place| source.as_str().unwrap().ends_with(place)), "{source}");

    let stacks = folded(&sandbox, &[]);
    assert!(stacks.contains("[running];unannotated::main;unannotated::on_cpu;unannotated::heavy;"));
    assert!(
        stacks.contains(";unannotated::nap;[sleep] ") && !stacks.contains("lang_start_internal;")
    );
    assert!(folded(&sandbox, &["--filter", "*"]).contains("lang_start_internal;"));

    let mut trace = sandbox.trace(&[]);
    let in_heavy = trace.number(
        "select count(*) from perf_sample s join stack_profile_callsite c on c.id = s.callsite_id \
         join stack_profile_callsite p on p.id = c.parent_id \
         join stack_profile_frame f on f.id = p.frame_id where f.name = 'unannotated::heavy'",
    );
    assert_about(&(in_heavy * 1_000_000).into(), 300.0);
    assert_eq!(
        trace.number("select count(*) from slice where name = 'sleep in unannotated::nap'"),
        1
    );

    sandbox.cli_text(&["convert", "-o", "run.db"]);
    let database = rusqlite::Connection::open(sandbox.path().join("run.db")).unwrap();
    let query = "select count(*) from samples where call_stack like '%unannotated::light%'";
    let in_light: i64 = database.query_row(query, [], |row| row.get(0)).unwrap();
    assert_about(&(in_light * 1_000_000).into(), 100.0);
}

#[test]
fn diff_names_the_native_function_that_got_slower() {
    let sandbox = Sandbox::default();
    for run in ["light", "all"] {
        let mut command = record(&sandbox);
        if report_of(&sandbox, command.arg(&*PROGRAM).arg(run).env("ROCINSTR_RUN", run)).is_none() {
            return;
        }
    }
    let diff =
        sandbox.cli_text(&["diff", "rocinstr-out/light", "rocinstr-out/all", "--format=json"]);
    let table = &serde_json::from_str::<Value>(&diff).unwrap()["samples"];
    let verdict = |name| &row_with(table, [("name", name), ("kind", "self")])["verdict"];
    assert_eq!([verdict("unannotated::heavy"), verdict("unannotated::light")], ["slower", "same"]);
}

#[test]
fn a_stripped_program_gives_addresses_and_a_hint() {
    let (sandbox, program) = (Sandbox::default(), compile("stripped", "-Cstrip=symbols"));
    let Some(report) = report_of(&sandbox, record(&sandbox).arg(program).arg("light")) else {
        return;
    };
    assert!(report["samples"][0]["name"].as_str().unwrap().starts_with("stripped+0x"));
    // One row for the whole function, not one for each instruction.
    assert_about(&report["samples"][0]["self_ns"], 100.0);
    assert!(report["findings"].to_string().contains("`stripped` is stripped"));
}

#[test]
fn ranks_make_one_run_and_one_report_on_either_side_of_the_launcher() {
    let launcher = ["mpirun.mpich", "-n", "2"];
    // The script and its helper have the rank's variables too.
    let rank = ["sh", "-c", "echo $(sleep 0.05); $0; true", PROGRAM.to_str().unwrap()];
    for parts in [[&[CLI, "record", "--"], &launcher], [&launcher, &[CLI, "record", "--"]]] {
        let (sandbox, words) = (Sandbox::default(), parts.map(|it| &it[..]).concat());
        let output = sandbox.command(words[0]).args(&words[1..]).args(rank).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if text.contains("There are no CPU samples") {
            return skip(Need::Sampling).unwrap_or_default();
        }
        assert_eq!(text.matches("Native functions, sampled").count(), 1, "{text}");
        assert!(!text.contains("is stripped") && !text.contains("hydra"), "{text}");
        let run = sandbox.run();
        let ranked = run.journals.iter().filter_map(|it| Some((it.info.rank?, &*it.info.program)));
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        assert_eq!(ranked, [(0, "unannotated"), (1, "unannotated")]);
        assert_about(&row(&sandbox.report()["samples"], "unannotated::heavy")["self_ns"], 600.0);
    }
}

#[test]
fn the_interpreter_is_one_frame() {
    let sandbox = Sandbox::default();
    let script = "import time\nwhile time.process_time() < 0.2: sum(range(99999))";
    let Some(report) = report_of(&sandbox, record(&sandbox).args(["python3", "-c", script])) else {
        return;
    };
    assert!(row(&report["samples"], "[Python]")["total_ns"].as_u64().unwrap() > 50_000_000);
    assert!(!folded(&sandbox, &[]).contains("_PyEval_EvalFrameDefault;_PyEval"));
}

#[test]
fn where_sampling_is_forbidden_one_message_gives_the_fix_and_spans_are_recorded() {
    let sandbox = Sandbox::default();
    let mut command = record(&sandbox);
    let forbid = || rocinstr_tests::refuse_call(libc::SYS_perf_event_open, 0, libc::EPERM);
    // SAFETY: it makes only system calls.
    unsafe { command.pre_exec(forbid) };
    let output = command.arg(env!("CARGO_BIN_EXE_annotated")).arg("forms").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(text.matches("There are no CPU samples").count(), 1, "{text}");
    assert!(text.contains("PERFMON") || text.contains("perf_event_paranoid=1"), "{text}");
    assert!(sandbox.report()["spans"].as_u64().unwrap() > 0);
}

#[test]
fn damaged_samples_are_named_and_the_rest_is_reported() {
    let sandbox = Sandbox::default();
    if report_of(&sandbox, record(&sandbox).arg(&*PROGRAM).arg("light")).is_none() {
        return;
    }
    let file = sandbox.run().journals[0].path.with_extension("samples");
    let (whole, mut random) = (fs::read(&file).unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let mut bytes = whole.clone();
        (0..4).for_each(|_| bytes[random.usize(..whole.len())] = random.u8(..));
        fs::write(&file, bytes).unwrap();
        rocinstr_analysis::Report::open(sandbox.run().path).unwrap();
    }
    fs::write(&file, &whole[..40]).unwrap();
    assert!(sandbox.report()["findings"].to_string().contains("it is damaged"));
}

/// A workspace in which only `library` depends on rocinstr, and `plain` on nothing.
fn workspace() -> Sandbox {
    let sandbox = Sandbox::default();
    let package = |name: &str, dependency: &str| {
        format!("[package]\nname = '{name}'\nedition = '2024'\n[dependencies]\n{dependency}")
    };
    let module = format!("#[allow(dead_code)] #[path = {SOURCE:?}] mod work;");
    let library = "#[rocinstr::trace] pub fn step(work: fn()) {\nwork();\n}";
    let main = "fn main() { work::light(); library::step(work::heavy) }";
    let tests = "#[test] fn the_first_long_name() { work::heavy() }\n\
                 #[test] fn the_first_long_name_too() { work::light() }";
    for (file, text) in [
        ("Cargo.toml", "[workspace]\nmembers = ['app', 'library', 'plain']\nresolver = '3'".into()),
        ("Cargo.lock", fs::read_to_string(format!("{ROOT}/Cargo.lock")).unwrap()),
        ("app/Cargo.toml", package("app", "library.path = '../library'")),
        ("app/src/main.rs", format!("{module}\n{main}")),
        ("library/Cargo.toml", package("library", &format!("rocinstr.path = '{ROOT}/rocinstr'"))),
        ("library/src/lib.rs", library.into()),
        ("plain/Cargo.toml", package("plain", "")),
        ("plain/src/lib.rs", format!("{module}\n{tests}")),
    ] {
        let path = sandbox.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    sandbox
}

fn cargo_rocinstr(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.command(CLI);
    command.args(arguments).env("CARGO_TARGET_DIR", env!("CARGO_TARGET_TMPDIR"));
    command
}

#[test]
fn run_switches_on_a_library_s_annotations_and_samples_explain_their_time() {
    let sandbox = workspace();
    assert!(sandbox.command(env!("CARGO")).args(["tree", "-q"]).output().unwrap().status.success());
    let lock = || fs::read(sandbox.path().join("Cargo.lock")).unwrap();
    let (before, mut run) = (lock(), cargo_rocinstr(&sandbox, &["run", "-p", "app"]));
    let Some(report) = report_of(&sandbox, &mut run) else { return };
    assert!(lock() == before, "the lock file has changed");
    assert_eq!(sandbox.run().journals.len(), 1, "cargo and the compiler are left out");
    assert_eq!(row(&report["functions"], "library::step")["calls"], 1);

    let in_step = report["span_samples"].as_array().unwrap().iter();
    let in_step = in_step.filter(|row| row["function"] == "library::step");
    assert_about(
        &in_step.map(|row| row["running_ns"].as_u64().unwrap()).sum::<u64>().into(),
        300.0,
    );
    assert!(folded(&sandbox, &[]).contains("[running];library::step;app::work::heavy;"));
    // That was before the journal began.
    assert_about(&row(&report["samples"], "app::work::light")["total_ns"], 100.0);
}

#[test]
fn test_tells_each_test_apart_in_one_run_at_the_root() {
    let sandbox = workspace();
    let mut test = cargo_rocinstr(&sandbox, &["test", "--release", "--lib", "first"]);
    let Some(report) = report_of(&sandbox, test.current_dir(sandbox.path().join("plain"))) else {
        return;
    };
    assert_about(&row(&report["tests"], "plain::the_first_long_name")["running_ns"], 300.0);
    assert_about(&row(&report["tests"], "plain::the_first_long_name_too")["running_ns"], 100.0);
}

/// Records a program on the stand-in for AMD's driver.
fn on_rig(sandbox: &Sandbox) -> Command {
    let mut command = record(sandbox);
    let kernels = rocinstr_rig::code_object(rocinstr_rig::KERNELS);
    rocinstr_rig::attach(&mut command).env("KERNELS", kernels);
    command
}

fn assert_kernels_belong_to_their_functions(sandbox: &Sandbox, command: &mut Command) {
    let output = command.arg(&*PROGRAM).arg("gpu").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let report = sandbox.report();
    // The second is inlined, and both launch through the third.
    for (function, ms) in [("attend", 30.0), ("feed_forward", 10.0), ("Gpu::run_for", 40.0)] {
        let device_ns = &row(&report["samples"], &format!("unannotated::{function}"))["device_ns"];
        assert!(
            (device_ns.as_f64().unwrap() / 1e6 / ms - 1.0).abs() < 0.02,
            "{function}: {device_ns}"
        );
    }
    assert_eq!(report["native_launches"][0]["name"], "unannotated::attend");
    assert!(finding(&report, "hot_launcher").unwrap().contains("attend` launches 75%"));
    let stack = "[device];unannotated::main;unannotated::on_gpu;unannotated::attend;";
    assert!(folded(sandbox, &[]).contains(stack));
    let left = fs::read_dir(sandbox.path().join("rocinstr-out")).unwrap();
    assert_eq!(left.count(), 1, "the library is removed");
}

#[test]
fn amd_kernels_belong_to_native_functions_in_a_program_built_without_rocinstr() {
    let sandbox = Sandbox::default();
    assert_kernels_belong_to_their_functions(&sandbox, &mut on_rig(&sandbox));
    let report = sandbox.report();
    if report["sampled_ns"].is_u64() {
        let idle = row_with(
            &report["idle_samples"],
            [("name", "unannotated::spin"), ("state", "running")],
        );
        assert_about(&idle["idle_ns"], 100.0);
    }
}

#[test]
fn they_do_so_with_no_samples_and_no_timeline() {
    let sandbox = Sandbox::default();
    let mut command = on_rig(&sandbox);
    command.env("ROCINSTR_SAMPLE_RATE", "off").env("ROCINSTR_MODE", "summary");
    assert_kernels_belong_to_their_functions(&sandbox, &mut command);
}

#[test]
fn nvidia_kernels_belong_to_native_functions_in_a_program_built_without_rocinstr() {
    if !has(Need::Nvidia, fs::exists("/dev/nvidiactl").unwrap()) {
        return;
    }
    let sandbox = Sandbox::default();
    assert_kernels_belong_to_their_functions(&sandbox, &mut record(&sandbox));
}

#[cfg(feature = "hsa")]
#[test]
fn a_program_that_traces_its_own_kernels_keeps_them_under_its_spans() {
    let sandbox = Sandbox::default();
    let output =
        on_rig(&sandbox).args([env!("CARGO_BIN_EXE_hip_programs"), "events"]).output().unwrap();
    assert_eq!(sandbox.run().journals.len(), 1, "{output:?}");
    let stacks = folded(&sandbox, &[]);
    let kernel = stacks.lines().find(|line| line.starts_with("[device];timed;"));
    assert!(kernel.is_some_and(|line| line.contains("hip_programs::Hip::launch")), "{stacks}");
}

#[test]
fn time_in_the_runtime_is_put_down_to_the_function_that_asked_for_it() {
    let sandbox = Sandbox::default();
    let Some(report) = report_of(&sandbox, record(&sandbox).arg(&*PROGRAM).arg("clear")) else {
        return;
    };
    let text = finding(&report, "hot_function").unwrap();
    assert!(text.ends_with("Of that, 100% is for `unannotated::clear`."), "{text}");
}
