//! The `hsa` back end under programs that use AMD's real HSA runtime directly.

use std::process::Command;

use rocinstr_core::format::Definition;
use rocinstr_core::format::OperationKind::{Copy, Kernel};
use rocinstr_rig::Rig;
use rocinstr_skip::{Need, skip};
use rocinstr_tests::gpu::{Recording, microseconds};
use rocinstr_tests::{Recorded, native};

fn program() -> Command {
    rocinstr_tests::on_rig("hsa_programs")
}

#[test]
fn a_batch_keeps_its_barriers_and_each_kernel_its_shape() {
    let run = Recording::of(program().arg("batch"));
    let kernels = run.work_in(Kernel, "batch");
    assert_eq!(microseconds(&kernels), [100, 200, 300]);
    assert!(kernels[0].start > run.spans("open")[0].start);
    let kernel = kernels[0];
    assert_eq!((kernel.grid, kernel.block), ([16, 3, 1], [64, 2, 1]));
    assert_eq!((kernel.shared_bytes, kernel.scratch_bytes), (512, 16));
    let device = run.process.device(run.process.queue(kernel.queue).unwrap().device).unwrap();
    assert_eq!(
        (device.index, &*device.name, &*device.architecture),
        (1, "Stand-in GPU", Rig::from_env().chip())
    );
    let code = run.process.operation(kernel.operation).unwrap().code_object.unwrap();
    let Some(Definition::CodeObject(code)) = run.process.definitions.get(&code) else { panic!() };
    assert!(code.uri.contains("://") && code.size > 4096, "{code:?}");
    assert_eq!(code.delta as u64, code.base, "the file's addresses start at zero");
}

#[test]
fn a_kernel_belongs_to_the_thread_that_wrote_it() {
    let run = Recording::of(program().arg("rung_by_another"));
    assert_eq!(
        ["writer", "ringer"].map(|span| microseconds(&run.work_in(Kernel, span))),
        [[100], [200]]
    );
}

#[test]
fn a_flooded_queue_keeps_order_and_owners() {
    let run = Recording::of(program().arg("flood"));
    for number in 1..=4 {
        assert_eq!(microseconds(&run.work_in(Kernel, &number.to_string())), [number; 500]);
    }
    assert!(run.work(Kernel).is_sorted_by_key(|kernel| kernel.correlation));
}

#[test]
fn a_queue_can_be_filled_behind_a_gate() {
    let run = Recording::of(program().arg("gated"));
    assert_eq!(microseconds(&run.work_in(Kernel, "gated")), [10; 63]);
}

#[test]
fn a_launch_behind_a_gate_returns_while_the_queue_has_room() {
    let run = Recording::of(program().arg("gated_to_the_brim"));
    assert_eq!(run.output.stdout, b"64\n", "the size that was asked for");
    let kernels = run.work_in(Kernel, "gated");
    assert_eq!(kernels.len(), 3 * 64 + 32 + 63);
    assert!(kernels.is_sorted_by_key(|kernel| kernel.correlation));
}

#[test]
fn kernels_that_never_leave_the_programs_ring_are_counted() {
    let run = Recording::of_any(program().arg("abandon"));
    assert!(run.output.status.success(), "{:?}", run.output);
    let expected = [
        (63, "kernels and copies unfinished at exit"),
        (63, "kernels unfinished when their queue was destroyed"),
    ];
    assert_eq!(run.losses(), expected);
}

#[test]
fn cooperative_queues_are_shared_and_timed() {
    let run = Recording::of(program().arg("cooperative"));
    assert_eq!(microseconds(&run.work_in(Kernel, "cooperative")), [100, 200, 300]);
    let run = Recording::of(program().arg("cooperative_until_exit"));
    assert_eq!((run.work_in(Kernel, "one").len(), &*run.output.stdout), (2, &b"stopped\n"[..]));
}

#[test]
fn queues_and_code_that_come_and_go_take_constant_space() {
    let program = &mut program();
    let counts = |run: &Recording| {
        let count = |is_it: fn(&&_) -> bool| run.process.definitions.values().filter(is_it).count();
        [
            count(|it| matches!(it, Definition::Queue(_))),
            count(|it| matches!(it, Definition::CodeObject(_))),
            count(|it| matches!(it, Definition::Operation(it) if it.name == "spin")),
        ]
    };
    let run = Recording::of(program.arg("requests"));
    assert_eq!(microseconds(&run.work_in(Kernel, "request")), [10; 20]);
    assert_eq!(counts(&run), [1, 21, 20]);
    for mode in ["summary", "ring"] {
        let run = Recording::of(program.env("ROCINSTR_MODE", mode));
        assert_eq!(counts(&run), [1, 0, 1], "{mode}");
        assert_eq!(run.process.work_totals.iter().map(|total| total.count).sum::<u64>(), 20);
    }
}

#[test]
fn the_programs_own_signal_keeps_its_timestamps() {
    let run = Recording::of(program().arg("own_signal"));
    assert_eq!(microseconds(&run.work_in(Kernel, "own")), Vec::from_iter(1..=200));
}

#[test]
fn a_signal_that_counts_kernels_fires_after_the_last() {
    let run = Recording::of(program().arg("shared_signal"));
    let kernels = run.work_in(Kernel, "shared");
    assert_eq!(microseconds(&kernels), [1000, 2000, 3000]);
    assert!(kernels[2].end <= run.spans("shared")[0].end);
}

#[test]
fn copies_are_timed_and_those_that_cannot_be_are_counted() {
    let run = Recording::of_any(program().arg("copies"));
    assert!(run.output.status.success(), "{:?}", run.output);
    let copies = run.work_in(Copy, "copies");
    let seen: Vec<_> =
        copies.iter().map(|copy| format!("{} {}", run.name(copy), copy.bytes)).collect();
    assert_eq!(
        seen,
        ["copy host to device 5000000", "copy device to host 5000000", "copy host to device 128"]
    );
    assert_eq!(microseconds(&copies[..2]), [5000 / rocinstr_rig::COPY_BYTES_PER_NS; 2]);
    assert!(copies[0].end <= copies[1].start);
    assert_eq!(run.losses(), [(1, "copies that share their signal with other work")]);
}

#[test]
fn the_runtime_can_be_started_again() {
    let untraced = program().args(["one", "one"]).env("ROCINSTR_MODE", "off").output().unwrap();
    if String::from_utf8_lossy(&untraced.stderr).contains("failed: hsa_init") {
        // ROCm 6.4 and 7.0 cannot start twice.
        return skip(Need::AnotherRig).unwrap_or_default();
    }
    let run = Recording::of(program().args(["one", "one", "one"]));
    assert_eq!(microseconds(&run.work_in(Kernel, "one")), [5000; 6]);
}

#[test]
fn another_tool_below_or_above_keeps_working() {
    let program = &mut program();
    let rival = rocinstr_rig::library();
    let below = Recording::of(program.arg("one").env("HSA_TOOLS_LIB", &rival));
    let above = Recording::of(program.env_remove("HSA_TOOLS_LIB").env("LATER_TOOL", &rival));
    for run in [&below, &above] {
        assert_eq!(run.messages("rival"), ["the rival saw 2 kernels"]);
    }
    // Measured from barrier to barrier, so only a lower bound is known.
    let bracketed = microseconds(&below.work_in(Kernel, "one"));
    assert!(bracketed.len() == 2 && bracketed.iter().all(|&time| time >= 4999), "{bracketed:?}");
    assert_eq!(microseconds(&above.work_in(Kernel, "one")), [5000; 2]);
}

#[test]
fn a_runtime_that_started_first_gives_one_message() {
    let run = Recording::of(program().arg("one").env("START_EARLY", "1"));
    let messages = run.messages("not recorded");
    assert!(messages.len() == 1 && messages[0].contains("started before"), "{:?}", run.output);
    assert_eq!((run.spans("one").len(), run.work(Kernel).len()), (1, 0));
}

#[test]
fn callbacks_get_calls_and_events() {
    let run = Recording::of_any(program().arg("callbacks"));
    assert!(run.output.status.success(), "{}", String::from_utf8_lossy(&run.output.stderr));
    assert_eq!(run.losses(), [(2, "HSA callbacks that panicked")]);
}

#[test]
fn the_default_leaves_out_polling_and_a_setting_changes_that() {
    let program = &mut program();
    let names = [
        "hsa_executable_freeze",
        "hsa_signal_wait_scacquire",
        "hsa_signal_store_screlease",
        "hsa.submit",
    ];
    let counts = |run: &Recording| names.map(|name| run.spans(name).len());
    // ROCm 6 waits once more, inside the freeze.
    assert!(matches!(counts(&Recording::of(program.arg("one"))), [1, 2 | 3, 0, 0]));
    let run = Recording::of(
        program.env("ROCINSTR_HSA_API", " HSA_signal_*, hsa.submit, -*_wait_*, hsa_typo"),
    );
    assert_eq!(counts(&run), [1, 0, 2, 3]);
    assert_eq!(run.messages("hsa_typo").len(), 1, "{:?}", run.output);
}

#[test]
fn a_library_that_is_closed_before_it_records_leaves_working_hooks() {
    let folder = native::cargo_build("-p rocinstr-capi --features rocinstr/hsa");
    let script = "
import _ctypes, ctypes, sys
_ctypes.dlclose(ctypes.CDLL(sys.argv[1])._handle)
hsa = ctypes.CDLL('libhsa-runtime64.so.1')
print(hsa.hsa_init(), hsa.hsa_shut_down())";
    let python = native::in_repository("target/python/bin/python");
    let recorded = Recorded::new(python, |python| {
        rocinstr_rig::attach(python).args(["-c", script]).arg(folder.join("librocinstr_capi.so"))
    });
    assert_eq!(recorded.succeeded().stdout, "0 0\n");
}
