//! HIP graphs under AMD's real runtimes, on the stand-in driver.

use std::collections::BTreeMap;
use std::process::Command;

use rocinstr_core::format::OperationKind::{self, Copy, Fill, Kernel};
use rocinstr_core::reader::{Owner, Work};
use rocinstr_rig::Rig;
use rocinstr_tests::gpu::{Recording, microseconds};
use rocinstr_tests::native::compile;
use rocinstr_tests::{on_rig, on_rocm_6, sibling, with_graphs};

const INFERRED: &str = "inferred from their order";

fn program(scenario: &str) -> Command {
    let mut command = with_graphs(on_rig("hip_graphs"));
    command.arg(scenario);
    command
}

fn callers(run: &Recording, work: &Work) -> String {
    let Owner::Path(path) = work.launch.unwrap().owner else { return "-".into() };
    let sites = run.process.callers(path).map(|it| run.process.site(it.site));
    let mut names: Vec<_> =
        sites.filter(|it| it.kind.is_annotation()).map(|it| &*it.name).collect();
    names.reverse();
    names.join(" > ")
}

/// Each call path's kernels, as `path: length×count`.
fn kernels(run: &Recording) -> Vec<String> {
    let mut counts = BTreeMap::<_, u32>::new();
    for kernel in run.work(Kernel) {
        *counts.entry((callers(run, &kernel), microseconds(&[kernel])[0])).or_default() += 1;
    }
    counts.iter().map(|((path, length), count)| format!("{path}: {length}×{count}")).collect()
}

fn bytes(run: &Recording, kind: OperationKind) -> Vec<String> {
    let mut sums = BTreeMap::<_, u64>::new();
    run.work(kind).iter().for_each(|it| *sums.entry(callers(run, it)).or_default() += it.bytes);
    sums.iter().map(|(path, bytes)| format!("{path}: {bytes}")).collect()
}

#[track_caller]
fn assert_kernels(program: &mut Command, expected: &[&str]) {
    let run = Recording::of(program);
    assert_eq!(kernels(&run), expected);
    assert!(!run.has_note(INFERRED));
}

#[test]
fn branches_that_launch_one_kernel_are_told_apart() {
    let left = ["run > first: 10×2", "run > last: 10×2", "run > left: 20×2", "run > left: 30×2"];
    assert_kernels(
        &mut program("branches"),
        &[&left[..], &["run > right: 40×2", "run > right: 50×2"]].concat(),
    );
}

#[test]
fn nodes_that_cannot_be_told_apart_are_said_to_be_inferred() {
    let run = Recording::of(&mut program("twins"));
    assert_eq!(
        kernels(&run)[2..],
        ["run > left: 20×2", "run > left: 30×2", "run > right: 20×2", "run > right: 50×2"]
    );
    assert!(run.has_note(INFERRED));
}

#[test]
fn callers_hold_through_clones_and_updates() {
    let expected = [
        "clone > a: 10×1",
        "clone > b: 20×1",
        "kept > a: 10×1",
        "kept > b: 20×1",
        "set > c: 30×1",
        "set > d: 50×1",
        "updated > c: 30×1",
        "updated > d: 40×1",
    ];
    assert_kernels(&mut program("changes"), &expected);
}

#[test]
fn a_child_graph_is_under_the_span_that_added_it() {
    let expected = [
        "run > after: 40×1",
        "run > again > a: 10×1",
        "run > again > b: 20×1",
        "run > before: 30×1",
        "run > child > a: 10×1",
        "run > child > b: 20×1",
    ];
    assert_kernels(&mut program("children"), &expected);
}

#[test]
fn a_disabled_node_and_a_replaced_child_shift_nothing() {
    let Some(mut program) = on_rocm_6("hip_graphs") else { return };
    assert_kernels(program.arg("switches"), &["run > a: 10×1", "run > c: 30×1", "run > new: 50×1"]);
}

/// HIP 5.2 cannot capture a module's kernels.
#[test]
fn a_capture_may_fork_and_cross_threads() {
    let Some(mut program) = on_rocm_6("hip_graphs") else { return };
    let expected =
        ["plain: 5×1", "run > backward: 30×2", "run > forward: 10×4", "run > side: 20×2"];
    assert_kernels(program.arg("captured"), &expected);
}

#[test]
fn a_threads_own_stream_can_be_captured() {
    let Some(mut program) = on_rocm_6("hip_graphs") else { return };
    assert_kernels(program.arg("per_thread"), &["run > a: 10×1", "run > b: 10×1"]);
}

/// On a chip that any `hipcc` knows.
#[test]
fn a_kernel_that_is_compiled_into_a_library_is_captured() {
    let (rig, object) = (Rig::from_env().with_chip("gfx906"), sibling("hip-library.o"));
    let mut hipcc = Command::new("hipcc");
    hipcc.args(["--offload-arch=gfx906", "-fPIC", "-c", "c/hip_library.hip", "-o"]).arg(&object);
    assert!(hipcc.env_remove("ROCM_PATH").status().unwrap().success());
    let library = compile("cc", object.to_str().unwrap(), "hip-library.so", &["-shared"]);
    let mut program = program("compiled_in");
    rig.attach(&mut program).env("KERNELS", rig.code_object(rocinstr_rig::KERNELS)).arg(library);
    let expected =
        ["run > first: 10×1", "run > last: 10×1", "run > left: 20×1", "run > right: 30×1"];
    assert_kernels(&mut program, &expected);
}

#[test]
fn captured_copies_and_fills_reach_their_spans_in_all_their_pieces() {
    let run = Recording::of(&mut program("transfers"));
    assert_eq!(bytes(&run, Fill), ["run > clear: 8192", "run > odd: 2002"]);
    let copies =
        ["run > fetch: 2097152", "run > move: 2097152", "run > rows: 1920", "run > send: 2097152"];
    assert_eq!(bytes(&run, Copy), copies);
    assert!(!run.has_note(INFERRED));
}

#[test]
fn the_program_gets_the_errors_that_it_would_unrecorded() {
    let run = Recording::of(&mut program("errors"));
    let unrecorded = program("errors").env("ROCINSTR_MODE", "off").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&run.output.stdout),
        String::from_utf8_lossy(&unrecorded.stdout)
    );
    assert_eq!(bytes(&run, Fill), ["run > fill: 64"]);
}

#[test]
fn nodes_are_matched_though_the_devices_ring_is_full() {
    let expected = ["long: 300000×1", "run > a: 0×8000", "run > b: 0×16000"];
    assert_kernels(&mut program("far_ahead"), &expected);
}

#[test]
fn where_hip_is_not_asked_the_work_is_the_launchers() {
    let launchers = ["run: 10×4", "run: 20×2", "run: 30×2", "run: 40×2", "run: 50×2"];
    assert_kernels(program("branches").env("ROCINSTR_HIP_GRAPHS", "off"), &launchers);
    let run = Recording::of(on_rig("hip_graphs").arg("branches"));
    let is_rocm_5 = Rig::from_env().is_rocm_5();
    assert_eq!((kernels(&run) == launchers, run.has_note("HIP_GRAPHS=on")), (is_rocm_5, is_rocm_5));
}
