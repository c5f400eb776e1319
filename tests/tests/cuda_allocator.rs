//! A program whose allocator calls CUDA neither hangs nor loses its kernels.

use std::process::Command;

use rocinstr_core::reader::{Cut, Memory, Sink};
use rocinstr_tests::nvidia::on_stand_in;
use rocinstr_tests::{Recorded, nvidia, sibling};

fn check(prepare: impl Fn(&mut Command) -> &mut Command) {
    struct Allocations(u64);
    impl Sink for Allocations {
        fn memory(&mut self, memory: &Memory) {
            self.0 += u64::from(!memory.freed && memory.bytes == 77_777);
        }
    }
    for kind in ["unlocked", "locked"] {
        let run = Recorded::new(sibling("cuda_allocator"), |it| prepare(it).arg(kind)).succeeded();
        let (process, mut allocations) = (run.process(), Allocations(0));
        process.replay(&Cut::default(), &mut allocations).unwrap();
        let names = process.work_totals.iter().map(|it| process.operation_name(it.operation));
        let kernels = names.filter(|name| name.starts_with("kernel_")).count();
        assert_eq!((kernels, allocations.0), (100, 100), "{kind}: {}", run.stderr);
        let untraced =
            process.losses.iter().filter(|it| it.reason.contains("allocator was locked"));
        let expected = usize::from(kind == "locked");
        assert_eq!((untraced.count(), process.losses.len()), (expected, expected), "{kind}");
    }
}

#[test]
fn on_a_stand_in_driver() {
    check(on_stand_in);
}

#[test]
fn on_a_gpu() {
    if let Some(_turn) = nvidia::turn() {
        check(|command| command);
    }
}

#[cfg(feature = "replay")]
#[test]
fn a_capture_is_refused_since_it_could_hang() {
    for kind in ["unlocked", "locked"] {
        let run = Recorded::new(sibling("cuda_allocator"), |program| {
            on_stand_in(program).arg(kind).env("ROCINSTR_RECORD", "*")
        });
        let refusal = "cannot be captured: the program's allocator calls CUDA";
        assert_eq!(run.succeeded().stderr.matches(refusal).count(), 1);
    }
}
