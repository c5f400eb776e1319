//! Sharing a process with rocprofiler-sdk and its other tools: the real ones where `ROCM_PATH` has
//! them, and else the stand-in, which plays a tool that traces kernels.

use std::process::Command;

use rocinstr_core::format::OperationKind::Kernel;
use rocinstr_rig::Rig;
use rocinstr_skip::{Need, has, skip};
use rocinstr_tests::counting::amd::{program, with_stand_in};
use rocinstr_tests::counting::checks::{counted_and_timed, totals};
use rocinstr_tests::gpu::{Recording, microseconds, newer_hsa};
use rocinstr_tests::sdk::{self, Release};
use rocinstr_tests::{Sandbox, on_rig};

/// A program that has the `rocprofiler` feature, and asks for no counters.
fn tracing_only(scenario: &str) -> Command {
    let mut command = on_rig("hsa_programs");
    sdk::attach(command.arg(scenario), Release::V1);
    command
}

fn in_rocm(file: &str) -> Option<std::path::PathBuf> {
    Some(Rig::from_env().rocm()?.join(file)).filter(|path| path.exists())
}

/// Another tool in the process, as PyTorch's profiler is. It writes to `folder`.
fn beside_a_tool<'a>(command: &'a mut Command, folder: &Sandbox) -> &'a mut Command {
    let tool = in_rocm("lib/rocprofiler-sdk/librocprofiler-sdk-tool.so");
    command.env("ROCP_TOOL_LIBRARIES", tool.unwrap_or("played by the stand-in".into()));
    command.env("ROCPROF_KERNEL_TRACE", "1").env("ROCPROF_OUTPUT_FORMAT", "csv");
    command.env("ROCPROF_OUTPUT_PATH", folder.path()).env("ROCPROF_OUTPUT_FILE_NAME", "out")
}

/// The same command as `rocprofv3 --kernel-trace` runs it.
fn under_rocprofv3(mut command: Command, folder: &Sandbox) -> Command {
    let Some(rocprofv3) = in_rocm("bin/rocprofv3") else {
        beside_a_tool(&mut command, folder).env("ROCPROFILER_LIBRARY_CTOR", "1");
        return command;
    };
    let mut outer = Command::new(rocprofv3);
    outer.args(["--kernel-trace", "-f", "csv", "-o", "out", "-d"]).arg(folder.path()).arg("--");
    outer.arg(command.get_program()).args(command.get_args());
    outer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

/// How many kernels the other tool saw.
fn seen_by_the_tool(run: &Recording, folder: &Sandbox) -> usize {
    match &run.messages("stand-in: saw")[..] {
        [line] => line.split(' ').nth(2).unwrap().parse().unwrap(),
        _ => std::fs::read_to_string(folder.path().join("out_kernel_trace.csv"))
            .map_or(0, |csv| csv.lines().count() - 1),
    }
}

#[test]
fn the_sdk_is_not_started_until_counters_are_asked_for() {
    let run = Recording::of(tracing_only("one").env("ROCINSTR_DEBUG", "1"));
    assert_eq!(run.messages("rocprofiler-sdk"), [""; 0]);
    assert_eq!(run.messages("stand-in"), [""; 0]);
    assert_eq!(run.work_in(Kernel, "one").len(), 2);
}

#[test]
fn kernels_are_recorded_under_rocprofv3_and_it_sees_them_too() {
    let folder = Sandbox::default();
    let run = Recording::of(&mut under_rocprofv3(tracing_only("one"), &folder));
    assert_eq!((run.work_in(Kernel, "one").len(), seen_by_the_tool(&run, &folder)), (2, 2));
    assert_eq!(run.messages("not recorded"), [""; 0]);

    let run = Recording::of(&mut under_rocprofv3(program().command("sample"), &folder));
    assert_eq!(run.messages("has started rocprofiler-sdk").len(), 1, "{:?}", run.output);
    assert_eq!(counted_and_timed(&run, "counted_add"), (0, 23));
}

#[test]
fn kernels_are_recorded_beside_another_tool_and_it_sees_them_too() {
    let folder = Sandbox::default();
    let run = Recording::of(beside_a_tool(&mut tracing_only("one"), &folder));
    assert_eq!((run.work_in(Kernel, "one").len(), seen_by_the_tool(&run, &folder)), (2, 2));
}

#[test]
fn counting_beside_another_tool_leaves_other_kernels_concurrent() {
    let (folder, mut command) = (Sandbox::default(), program().command("peers"));
    let run = Recording::of(beside_a_tool(&mut command, &folder).env("ROCINSTR_COUNTERS", "waves"));
    assert_eq!(totals(&run, "add", "waves")[0].readings, 4);
    assert_eq!((counted_and_timed(&run, "peers"), seen_by_the_tool(&run, &folder)), ((0, 8), 4));
    assert!(run.sandbox.report().to_string().contains("see only the kernels that are counted"));
}

#[test]
fn a_child_of_a_process_with_the_sdk_is_recorded() {
    let mut child = tracing_only("one");
    child.env("ROCPROFILER_REGISTER_FORCE_LOAD", "1").env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "0");
    assert_eq!(Recording::of(&mut child).work_in(Kernel, "one").len(), 2);
}

#[test]
fn an_sdk_that_wraps_a_running_runtime_is_kept_from_the_programs_queues() {
    let Some(program) = with_stand_in(Some(Release::V1)) else { return };
    // Nothing in this program asks for counters before the runtime has started.
    let mut command = program.other("hip_late_session", [""; 0]);
    let run = Recording::of(command.env("STAND_IN_SDK_STARTS_LATE", "1"));
    assert_eq!(run.messages("saw 2 kernels, of which 2 ran alone").len(), 1, "{:?}", run.output);
    assert_eq!(counted_and_timed(&run, "measured"), (2, 0));
    assert_eq!(counted_and_timed(&run, "later"), (0, 2));
}

#[test]
fn the_sdk_is_loaded_for_a_session_that_is_opened_late() {
    let run = Recording::of(&mut program().other("hip_late_session", [""; 0]));
    assert_eq!(String::from_utf8_lossy(&run.output.stdout), "256\n256\n");
    assert_eq!(counted_and_timed(&run, "later"), (0, 2));
}

/// On the runtime that `tests/newer-hsa` plays. `None` on ROCm 5, which it cannot be made of.
fn on_a_newer_runtime(scenario: &str, change: &str) -> Option<Recording> {
    if Rig::from_env().is_rocm_5() {
        return skip(Need::AnotherRig);
    }
    let mut command = tracing_only(scenario);
    let stand_in = command.get_envs().find(|it| it.0 == "HSA_TOOLS_LIB").and_then(|it| it.1);
    let tools = format!("{} {}", newer_hsa().display(), stand_in.unwrap_or_default().display());
    Some(Recording::of(command.env("HSA_TOOLS_LIB", tools.trim()).env("NEWER_HSA", change)))
}

#[test]
fn the_sdk_gives_the_kernels_of_a_runtime_whose_table_we_refuse() {
    let Some(run) = on_a_newer_runtime("authors", "unknown_version") else { return };
    assert_eq!(run.messages("this ROCm is newer than rocinstr").len(), 1, "{:?}", run.output);
    let kernels = run.work(Kernel);
    assert_eq!((microseconds(&kernels), &*run.name(&kernels[0])), (vec![100, 200, 300], "spin"));
}

#[test]
fn the_sdk_gives_the_kernels_of_a_queue_that_is_made_in_a_new_way() {
    // The real SDK does not know that way either.
    let run = has(Need::AnotherRig, !sdk::is_real())
        .then(|| on_a_newer_runtime("unseen", "future"))
        .flatten();
    let Some(run) = run else { return };
    assert_eq!(microseconds(&run.work_in(Kernel, "unseen")), [100]);
    assert_eq!(microseconds(&run.work_in(Kernel, "seen")), [200]);
    assert_eq!(run.messages("stand-in: saw 1 kernels").len(), 1, "{:?}", run.output);
}
