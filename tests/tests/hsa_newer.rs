//! The `hsa` back end on runtimes after 7.0, which `tests/newer-hsa` makes of the real ROCm 6.

use std::fs;
use std::process::Command;

use rocinstr_core::format::OperationKind::{Copy, Kernel};
use rocinstr_tests::gpu::{Recording, microseconds};
use serde_json::Value;

macro_rules! tests {
    ($($check:ident)*) => {
        mod rocm_10 {$(
            #[test]
            fn $check() {
                if let Some(mut program) = rocinstr_tests::on_rocm_6("hsa_programs") {
                    super::$check(program.env("HSA_TOOLS_LIB", rocinstr_tests::gpu::newer_hsa()));
                }
            }
        )*}
    };
}

tests! {
    each_kernel_of_a_batch_keeps_its_launcher_and_index
    a_flooded_queue_keeps_order_and_owners
    each_kernel_of_a_batch_is_captured_by_itself
    queues_from_descriptors_keep_their_options
    counted_queues_are_timed_and_keep_their_counts
    packets_on_a_queue_that_we_cannot_see_are_counted
    a_dispatch_in_clusters_is_timed
    batch_copies_are_recorded_with_their_bytes
    a_batch_copy_waits_for_a_capture
    copies_that_another_tool_traces_are_timed_from_the_host
    a_runtime_that_hangs_does_not_hold_up_the_exit
}

/// Also below a tool that adds packets of its own.
fn each_kernel_of_a_batch_keeps_its_launcher_and_index(program: &mut Command) {
    let alone = Recording::of(program.arg("authors"));
    let below = Recording::of(program.env("LATER_TOOL", rocinstr_rig::library()));
    assert_eq!(below.messages("rival"), ["the rival saw 3 kernels"]);
    for run in [alone, below] {
        for (index, number) in [(0, 100), (2, 200), (4, 300)] {
            let kernels = run.work_in(Kernel, &number.to_string());
            assert_eq!((microseconds(&kernels), kernels[0].correlation), (vec![number], index));
        }
    }
}

fn a_flooded_queue_keeps_order_and_owners(program: &mut Command) {
    let run = Recording::of(program.arg("flood"));
    for number in 1..=4 {
        assert_eq!(microseconds(&run.work_in(Kernel, &number.to_string())), [number; 500]);
    }
    assert!(run.work(Kernel).is_sorted_by(|a, b| a.correlation < b.correlation));
}

fn each_kernel_of_a_batch_is_captured_by_itself(program: &mut Command) {
    let run = Recording::of(program.arg("shapes").env("ROCINSTR_RECORD", "spin"));
    assert_eq!(microseconds(&run.work_in(Kernel, "shapes")), [1000, 2000, 3000]);
    let folder = run.sandbox.path().join("rocinstr-out/run/captures");
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let describe = |path| {
        let file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        let capture = &file["capture"];
        let milliseconds = (capture["device_ns"].as_f64().unwrap() / 1e6).round();
        (capture["launch"]["grid"][0].as_u64().unwrap(), milliseconds as u64)
    };
    let mut captures: Vec<_> =
        files.filter(|path| path.to_string_lossy().ends_with("-spin.json")).map(describe).collect();
    captures.sort_unstable();
    assert_eq!(captures, [(1, 1), (2, 2), (3, 3)], "{:?}", run.output);
}

fn queues_from_descriptors_keep_their_options(program: &mut Command) {
    let run = Recording::of_any(program.arg("described"));
    assert!(run.output.status.success(), "{:?}", run.output);
    assert_eq!(microseconds(&run.work_in(Kernel, "described")), [100, 200]);
    let queue = String::from_utf8_lossy(&run.output.stdout);
    let options = ["priority 2", "mask Some(12) of 32 bits"];
    let expected = options.map(|option| format!("queue {} has {option}", queue.trim()));
    assert_eq!(run.messages(queue.trim()), expected);
    let expected = "copy queues that the program drives itself, with all their copies";
    assert_eq!(run.losses(), [(1, expected)]);
}

fn counted_queues_are_timed_and_keep_their_counts(program: &mut Command) {
    let run = Recording::of(program.arg("counted"));
    let kernels = run.work_in(Kernel, "counted");
    assert_eq!(microseconds(&kernels), [100, 20_000, 300]);
    assert_eq!(kernels[1].queue, kernels[2].queue, "a released queue is lent again");
}

fn packets_on_a_queue_that_we_cannot_see_are_counted(program: &mut Command) {
    program.arg("unseen").env("NEWER_HSA", "future").env("ROCINSTR_RECORD", "spin");
    let run = Recording::of_any(program);
    assert_eq!(microseconds(&run.work(Kernel)), [200], "{:?}", run.output);
    let expected = "packets (kernels or barriers) on queues that could not be intercepted";
    assert_eq!(run.losses(), [(2, expected)]);
    assert!(run.has_note("not captured: the program has a queue whose work cannot be seen"));
}

fn a_dispatch_in_clusters_is_timed(program: &mut Command) {
    let run = Recording::of(program.arg("clusters"));
    let kernels = run.work_in(Kernel, "clusters");
    assert_eq!((microseconds(&kernels), &*run.name(&kernels[0])), (vec![100], "spin"));
    assert_eq!((kernels[0].grid, kernels[0].block), ([20, 6, 1], [64, 2, 1]));
}

fn batch_copies_are_recorded_with_their_bytes(program: &mut Command) {
    let run = Recording::of(program.arg("batch_copies"));
    let sorted = |span| {
        let mut copies = run.transfers(Copy, span);
        copies.sort();
        copies
    };
    assert_eq!(sorted("apart"), ["copy host to device 1000000", "copy host to device 2000000"]);
    assert_eq!(sorted("together"), ["copy device to host 2000000", "copy host to device 4320"]);
    for copy in run.work_in(Copy, "apart") {
        assert_eq!(microseconds(&[copy]), [copy.bytes / 1000 / rocinstr_rig::COPY_BYTES_PER_NS]);
    }
    assert!(run.has_note("estimated from the host"));
}

fn a_batch_copy_waits_for_a_capture(program: &mut Command) {
    let run = Recording::of(program.arg("copy_beside_a_kernel").env("ROCINSTR_RECORD", "spin"));
    let (kernel, copy) = (run.work(Kernel)[0], run.work(Copy)[0]);
    assert!(kernel.end < copy.start, "{kernel:?} {copy:?}");
}

fn copies_that_another_tool_traces_are_timed_from_the_host(program: &mut Command) {
    let run = Recording::of(program.arg("copy_behind_a_kernel").env("NEWER_HSA", "trace_copies"));
    assert_eq!(run.transfers(Copy, "behind"), ["copy device to host 2000000"]);
    let (kernel, copy) = (run.work(Kernel)[0], run.work(Copy)[0]);
    // The wait for the kernel is no part of it.
    assert!(copy.start.since(kernel.start) > 150_000_000 && kernel.end < copy.end, "{copy:?}");
    assert!(copy.end <= run.spans("behind")[0].end && run.has_note("estimated from the host"));
}

fn a_runtime_that_hangs_does_not_hold_up_the_exit(program: &mut Command) {
    let run = Recording::of_any(program.arg("exit").env("NEWER_HSA", "stall"));
    assert!(run.output.status.success(), "{:?}", run.output);
    assert_eq!(
        run.losses(),
        [(2, "kernels and copies unfinished at exit"), (1, "last looks at the AMD GPUs' work")]
    );
}
