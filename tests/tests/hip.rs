//! The `hsa` back end under AMD's real HIP and HSA runtimes, on the stand-in driver.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use rocinstr_core::format::OperationKind::Kernel;
use rocinstr_core::reader::Owner;
use rocinstr_skip::{Need, has};
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::{Recorded, sibling, with_graphs};

const NOT_RECORDED: &str = "AMD GPU work is not recorded";

fn program() -> Command {
    rocinstr_tests::on_rig("hip_programs")
}

rocinstr_tests::gpu_time_tests!(|| Some(program()));
rocinstr_tests::graph_tests!(|| Some(with_graphs(program())));
rocinstr_tests::stuck_tests!(|| {
    let test = std::thread::current().name()?.to_owned();
    let mut program = if test.contains("graph") { with_graphs(program()) } else { program() };
    // From ROCm 6, HIP's exit waits for the hung kernel, with or without us.
    program.envs(test.contains("exit").then_some(("RIG_WATCHDOG", "10")));
    Some(program)
});

/// A trap is an error of one queue, and a memory fault one of the device.
#[test]
fn work_that_waits_for_a_failed_kernel_is_not_blamed() {
    for (scenario, name, error) in
        [("trap", "trap", "HSA_STATUS_ERROR_EXCEPTION"), ("fault", "bad", "at 0x1000 (page not")]
    {
        let run = Recording::of_any(program().arg(scenario));
        assert_eq!(run.output.status.signal(), Some(libc::SIGABRT), "{:?}", run.output);
        let report = run.sandbox.report();
        let text = report["findings"][0]["text"].as_str().unwrap();
        assert!(text.starts_with(&format!("`{name}`, launched")) && text.contains(error), "{text}");
        let row =
            |it: &serde_json::Value| format!("{} {}", it["function"], it["state"]).replace('"', "");
        let rows: Vec<_> = report["in_flight"].as_array().unwrap().iter().map(row).collect();
        assert_eq!(rows, ["culprit faulted", "waiter queued", "fetch queued"]);
    }
}

#[test]
fn without_rocm_there_are_host_spans_and_one_message() {
    if !has(Need::NoAmdDriver, !std::path::Path::new("/dev/kfd").exists()) {
        return;
    }
    let run = Recording::of(Command::new(sibling("hip_programs")).arg("host_only"));
    assert_eq!((run.messages(NOT_RECORDED).len(), run.spans("host").len()), (1, 1));
    assert_eq!(run.messages("").len(), 2, "that, and where the run is: {:?}", run.output);
}

#[test]
fn the_rig_ends_a_program_that_outlives_its_watchdog() {
    let sandbox = rocinstr_tests::Sandbox::default();
    let mut program = program();
    program.arg("events").env("RIG_WATCHDOG", "0.001").current_dir(sandbox.path());
    let output = program.output().unwrap();
    assert_eq!(output.status.signal(), Some(libc::SIGKILL), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("the program hangs"), "{output:?}");
}

#[test]
fn hips_own_events_still_measure_the_kernel() {
    let run = Recording::of(program().arg("events"));
    let by_hip: u64 = String::from_utf8_lossy(&run.output.stdout).trim().parse().unwrap();
    let kernel = run.work_in(Kernel, "timed")[0];
    assert!(kernel.end.since(kernel.start).abs_diff(20_000_000) < 20_000, "{kernel:?}");
    assert!(by_hip >= 19_990_000, "{by_hip}");
}

#[test]
fn when_hip_submits_from_its_own_thread_the_launcher_is_unknown() {
    let run = Recording::of(program().arg("one").env("AMD_DIRECT_DISPATCH", "0"));
    assert_eq!(run.work(Kernel).iter().map(|kernel| kernel.launch).collect::<Vec<_>>(), [None]);
    assert_eq!(run.process.work_totals[0].owner, Owner::Unknown);
}

#[test]
fn children_run_undisturbed_and_the_environment_ends_clean() {
    // Without this, Debian's build would not mention a tool that fails to load.
    let mut program = program();
    let run = Recording::of(program.arg("children").env("HSA_TOOLS_REPORT_LOAD_FAILURE", "1"));
    assert!(
        String::from_utf8_lossy(&run.output.stdout).ends_with("tools: \"\"\n"),
        "{:?}",
        run.output
    );
    assert_eq!(run.messages("").len(), 1, "{:?}", run.output);
    assert_eq!(run.work_in(Kernel, "parent").len(), 1);
}

#[test]
fn a_forked_child_records_its_own_kernels_or_leaves_the_parent_whole() {
    let run = Recording::of(program().arg("fork"));
    let processes = run.sandbox.run().processes().map(Result::unwrap).collect::<Vec<_>>();
    let kernels = processes.iter().map(|it| it.work_totals.iter().map(|total| total.count).sum());
    let mut kernels: Vec<u64> = kernels.filter(|&count| count > 0).collect();
    kernels.sort_unstable();
    assert_eq!(kernels, [1, 2]);
}

#[test]
fn the_examples_trace_has_exact_counts_and_the_rigs_durations() {
    let (example, rig) = rocinstr_tests::hip_example();
    let run = Recorded::new(example, |command| rig.attach(command)).succeeded();
    assert_eq!(run.stdout, "after 40 steps the largest gap is 0\n");
    let mut trace = run.trace(&[]);
    for (kernel, function, time) in [
        ("vector_add", "hip_example::Kernels::add", rocinstr_rig::VECTOR_ADD_TIME),
        ("scale", "hip_example::Kernels::scale", rocinstr_rig::SCALE_TIME),
    ] {
        let launched = format!(
            "select count(*) from flow join slice kernel on kernel.id = slice_in
             where kernel.name = '{kernel}' and abs(kernel.dur - {}) < 200 and '{function}' in
               (select name from slice where id = slice_out union select name from ancestor_slice(slice_out))",
            time.as_nanos()
        );
        assert_eq!(trace.number(&launched), 40, "{:#?}", trace.nesting());
        assert_eq!(
            trace.number(&format!("select count(*) from slice where name = '{kernel}'")),
            40
        );
    }
    let report = run.report();
    let functions = report["functions"].as_array().unwrap();
    let step = functions.iter().find(|it| it["name"] == "hip_example::step").unwrap();
    let expected =
        40 * (rocinstr_rig::VECTOR_ADD_TIME + rocinstr_rig::SCALE_TIME).as_nanos() as u64;
    assert!(step["device_ns"].as_u64().unwrap().abs_diff(expected) < 10_000, "{step}");
    assert_eq!(report["dropped"], 0);
}
