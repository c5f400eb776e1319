//! The `cuda` back end on a real GPU. Without one, the tests that need it say "skipped".
//!
//! They need neither cargo nor Python, so they can be built here and run elsewhere.

use std::process::Command;

use rocinstr_core::format::Definition;
use rocinstr_core::format::OperationKind::{Copy, Kernel};
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::nvidia::{self, OnGpu};
use rocinstr_tests::sibling;

const NOT_RECORDED: &str = "CUDA work is not recorded";

fn program() -> Command {
    Command::new(sibling("cuda_programs"))
}

fn on_gpu() -> Option<OnGpu> {
    OnGpu::new(program())
}

/// Nsight Compute, set to time each kernel.
fn ncu() -> Option<Command> {
    let mut ncu = nvidia::ncu()?;
    ncu.arg("--metrics=gpu__time_duration.sum");
    Some(ncu)
}

rocinstr_tests::gpu_time_tests!(on_gpu);
rocinstr_tests::graph_tests!(on_gpu);
rocinstr_tests::stuck_tests!(on_gpu);

#[track_caller]
fn assert_one_message_and_host_spans(run: &Recording, cause: &str, span: &str) {
    let messages = run.messages(NOT_RECORDED);
    assert!(messages.len() == 1 && messages[0].contains(cause), "{:?}", run.output);
    assert_eq!((run.spans(span).len(), run.work(Kernel).len()), (1, 0));
}

#[test]
fn without_a_driver_host_spans_are_recorded() {
    // The loader stops at a file that is no library, so this holds on a GPU machine too.
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libcuda.so.1"), "").unwrap();
    let run = Recording::of(program().arg("host_only").env("LD_LIBRARY_PATH", folder.path()));
    assert_one_message_and_host_spans(&run, "no NVIDIA driver", "host");
}

#[test]
fn without_cupti_the_program_runs_on() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of(program.arg("contexts").env("ROCINSTR_CUPTI", "/absent/libcupti.so"));
    assert_one_message_and_host_spans(&run, "/absent/libcupti.so", "first");
}

#[test]
fn nsight_compute_keeps_the_profiling_slot() {
    let Some(program) = on_gpu() else { return };
    let Some(mut ncu) = ncu() else { return };
    let run = Recording::of(ncu.arg(program.get_program()).arg("contexts"));
    assert_one_message_and_host_spans(&run, "another profiler", "first");
    assert!(String::from_utf8_lossy(&run.output.stdout).contains("gpu__time_duration"));
}

#[test]
fn an_earlier_subscriber_keeps_the_profiling_slot() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of(program.arg("contexts").env("BEFORE_ROCINSTR", "subscribe"));
    assert_one_message_and_host_spans(&run, "another profiler", "first");
}

#[test]
fn launches_whose_records_another_profiler_takes_are_counted() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of_any(program.arg("rival"));
    let (timed, losses) = (run.work(Kernel).len() as u64, &run.process.losses);
    let [loss] = &losses[..] else { panic!("{timed} {losses:?} {:?}", run.output) };
    assert_eq!((timed + loss.count, loss.kind.key()), (300, "cupti_no_record"));
    assert!(timed >= 100 && loss.count >= 100, "{timed}");
}

#[test]
fn cuda_may_be_running_already() {
    let Some(mut program) = on_gpu() else { return };
    rocinstr_tests::gpu::checks::a_function_that_returns_early_gets_its_kernels_time(
        program.env("BEFORE_ROCINSTR", "start_cuda"),
    );
}

#[test]
fn the_program_can_still_choose_its_devices() {
    let Some(mut program) = on_gpu() else { return };
    assert_eq!(Recording::of(program.arg("hide_devices")).output.stdout, b"false\n");
}

#[test]
fn the_totals_stop_growing_with_the_number_of_streams() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of(program.arg("many_streams"));
    assert_eq!(run.work_in(Kernel, "requests").len(), 3000);
    assert_eq!(run.process.work_totals.len(), 1024 + 1);
}

#[test]
fn copies_and_allocations_can_each_be_left_out() {
    let Some(mut program) = on_gpu() else { return };
    program.arg("every_kind");
    for (setting, copies, memory) in
        [("kernels", 0, 0), ("Kernels, copies", 2, 0), ("kernels allocations", 0, 2), ("?", 2, 2)]
    {
        let run = Recording::of(program.env("ROCINSTR_CUDA_TRACE", setting));
        let [kernels, copied] = [Kernel, Copy].map(|kind| run.work_in(kind, "every kind").len());
        assert_eq!((kernels, copied, run.memory_in("every kind").len()), (1, copies, memory));
        let mut definitions = run.process.definitions.values();
        let is_noted =
            definitions.any(|it| matches!(it, Definition::Note { topic, .. } if topic == "cuda"));
        let is_refused = !run.messages("ROCINSTR_CUDA_TRACE").is_empty();
        assert_eq!((is_noted, is_refused), (setting != "?", setting == "?"));
    }
}

#[test]
fn every_kind_of_allocation_has_its_size_and_place() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of(program.arg("allocations"));
    let pitch: i64 = String::from_utf8_lossy(&run.output.stdout).trim().parse().unwrap();
    let (mut on_device, mut on_host) = (Vec::new(), Vec::new());
    for memory in run.memory_in("allocations") {
        let changes = if memory.device.is_some() { &mut on_device } else { &mut on_host };
        changes.push(memory.bytes as i64 * if memory.freed { -1 } else { 1 });
    }
    let mapped = 2 << 20;
    assert_eq!(on_device, [1000, 3 * pitch, -3 * pitch, mapped, mapped, -mapped, -mapped]);
    assert_eq!(on_host, [2000, -2000]);
}

#[test]
fn a_destroyed_context_keeps_its_kernels() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of(program.arg("contexts"));
    assert_eq!(["first", "second"].map(|span| run.work_in(Kernel, span).len()), [1, 1]);
}

#[test]
fn a_child_forked_before_cuda_runs_and_says_it_is_not_recorded() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of(program.arg("fork_before_cuda"));
    assert_eq!(run.messages("forked").len(), 1, "{:?}", run.output);
    assert_eq!(run.work_in(Kernel, "parent").len(), 1);
}

#[test]
fn a_child_forked_after_cuda_exits_and_leaves_the_parent_whole() {
    let Some(mut program) = on_gpu() else { return };
    let run = Recording::of(program.arg("fork_after_cuda"));
    assert_eq!(run.work_in(Kernel, "parent").len(), 2);
}

/// Each launching function of the example, a part of its kernel's name, and its launches.
const EXAMPLE: [(&str, &str, usize); 3] = [
    ("cuda_example::Batch::project", "gemm", 16),
    ("cuda_example::Batch::activate", "bias_relu", 16),
    ("cuda_example::step", "relax", 200),
];

#[test]
fn the_example_gives_each_kernel_to_its_function() {
    let Some(_gpu) = on_gpu() else { return };
    let run = Recording::of(&mut Command::new(sibling("cuda_example")));
    for (function, kernel, launches) in EXAMPLE {
        let names: Vec<_> =
            run.work_in(Kernel, function).iter().map(|work| run.name(work)).collect();
        assert_eq!(names.len(), launches, "{function}: {:?}", run.process.sites);
        assert!(names.iter().all(|name| name.contains(kernel)), "{names:?}");
    }
    assert_eq!(run.work(Kernel).len(), 232);
}

#[test]
fn the_examples_kernel_times_agree_with_nsight_compute() {
    let Some(_gpu) = on_gpu() else { return };
    let Some(mut ncu) = ncu() else { return };
    let theirs = ncu.arg(sibling("cuda_example")).env("ROCINSTR_MODE", "off").output().unwrap();
    let theirs = String::from_utf8(theirs.stdout).unwrap();
    // ncu runs one kernel at a time, and kernels that overlap take longer.
    let ours =
        Recording::of(Command::new(sibling("cuda_example")).env("CUDA_LAUNCH_BLOCKING", "1"));
    let ratios = EXAMPLE.map(|(function, kernel, launches)| {
        let rows = theirs.lines().filter(|row| row.contains(kernel));
        let last_cells = rows.map(|row| row.rsplit('"').nth(1).unwrap().replace(',', ""));
        let their_ns: Vec<f64> = last_cells.map(|cell| cell.parse().unwrap()).collect();
        assert_eq!(their_ns.len(), launches, "{theirs}");
        let our_ns =
            ours.work_in(Kernel, function).into_iter().map(|work| work.end.since(work.start));
        let (our_ns, their_ns) = (our_ns.sum::<u64>() as f64, their_ns.iter().sum::<f64>());
        println!("{kernel}: {our_ns} ns here, {their_ns} ns by ncu");
        our_ns / their_ns
    });
    assert!(ratios.iter().all(|ratio| (0.95..1.05).contains(ratio)), "{ratios:?}");
}
