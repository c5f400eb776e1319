//! The right result of each scenario. Each check is given the command that starts a vendor's
//! build of [`programs`](super::programs).

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use rocinstr_core::format::OperationKind::{Copy, Kernel};
use rocinstr_core::reader::{Exit, Owner, Work};

use super::Recording;
use super::programs::*;

/// Declares a test for each check. `$program` returns the command to run, or `None` to skip.
#[macro_export]
macro_rules! gpu_time_tests {
    ($program:expr) => {
        $crate::gpu_time_tests!($program => checks:
            a_function_that_returns_early_gets_its_kernels_time
            overlapping_kernels_have_their_own_tracks
            library_and_unannotated_kernels_are_shown
            copies_and_allocations_belong_to_their_caller
            graph_kernels_belong_to_the_span_that_launched_the_graph
            threads_that_share_a_queue_lose_nothing
            a_thread_with_no_span_launches_for_the_one_that_waits
            a_host_far_ahead_loses_nothing
            exit_without_a_sync_keeps_finished_kernels_and_counts_the_rest
            kernels_stay_between_their_launch_and_their_wait
            a_kill_loses_at_most_a_second
            a_kill_with_the_host_far_ahead_loses_at_most_a_second
            summary_mode_has_exact_totals
            kernels_have_the_mode_of_their_launch
        );
    };
    ($program:expr => $module:ident: $($check:ident)*) => {$(
        #[test]
        fn $check() {
            if let Some(mut command) = $program() {
                $crate::gpu::$module::$check(&mut command);
            }
        }
    )*};
}

#[track_caller]
fn assert_lasts(work: &Work, time: Duration) {
    let ratio = work.end.since(work.start) as f64 / time.as_nanos() as f64;
    assert!((0.95..1.05).contains(&ratio), "expected {time:?}: {work:?}");
}

/// Both functions return while the first kernel runs, so nothing waited for it.
pub fn a_function_that_returns_early_gets_its_kernels_time(program: &mut Command) {
    let run = Recording::of(program.arg("returns_early"));
    let [first, second] = ["first", "second"].map(|span| run.work_in(Kernel, span));
    assert_eq!((first.len(), second.len(), run.work(Kernel).len()), (1, 1, 2));
    assert_eq!(run.name(&first[0]), "spin");
    assert_eq!((first[0].grid, first[0].block), ([1; 3], [1; 3]));
    assert_lasts(&first[0], LONG);
    assert_lasts(&second[0], LONG / 2);
    assert!(run.spans("second")[0].end < second[0].start);
    assert!(run.waited_ns("wait") > LONG.as_nanos() as u64 / 2);
}

/// Two streams on every device.
pub fn overlapping_kernels_have_their_own_tracks(program: &mut Command) {
    let run = Recording::of(program.arg("overlap"));
    let devices: usize = String::from_utf8_lossy(&run.output.stdout).trim().parse().unwrap();
    let kernels = run.work_in(Kernel, "overlap");
    let queues: HashSet<_> = kernels.iter().map(|kernel| kernel.queue).collect();
    let on: HashSet<_> = queues.iter().map(|&id| run.process.queue(id).unwrap().device).collect();
    assert_eq!((kernels.len(), queues.len(), on.len()), (2 * devices, 2 * devices, devices));
    assert!(on.iter().all(|&device| !run.process.device(device).unwrap().name.is_empty()));
    assert!(kernels.iter().all(|kernel| kernel.start < kernels[0].end), "{kernels:?}");
    let report = run.sandbox.report();
    for index in 0..devices {
        let [busy, sum] = ["busy_ns", "device_ns"].map(|key| &report["devices"][index][key]);
        assert!(busy.as_f64().unwrap() < 0.95 * sum.as_f64().unwrap(), "{}", report["devices"]);
    }
}

/// The first kernel runs before any span has opened.
pub fn library_and_unannotated_kernels_are_shown(program: &mut Command) {
    let run = Recording::of(program.arg("library"));
    let (all, library) = (run.work(Kernel), run.work_in(Kernel, "library"));
    assert_eq!(all[0].launch.unwrap().owner, Owner::Outside);
    assert_lasts(&all[0], 3 * SHORT);
    assert!(library.iter().any(|kernel| !["", "spin", "tick"].contains(&&*run.name(kernel))));
    assert_eq!(all.len(), 1 + library.len());
    let report = run.sandbox.report();
    let share = report["outside_device_share"].as_f64().unwrap();
    assert!(0.5 < share && share < 1.0, "{share}");
    let kernels = report["kernels"].as_array().unwrap();
    assert!(kernels.iter().any(|kernel| kernel["name"] == run.name(&library[0])), "{kernels:?}");
}

/// Each with its size.
pub fn copies_and_allocations_belong_to_their_caller(program: &mut Command) {
    let run = Recording::of(program.arg("copies"));
    let copies = run.work_in(Copy, "round_trip");
    for direction in ["copy host to device", "copy device to host"] {
        let one_way = copies.iter().filter(|copy| run.name(copy) == direction);
        assert_eq!(one_way.map(|copy| copy.bytes).sum::<u64>(), COPIED_BYTES, "{copies:?}");
    }
    let mut memory = run.memory_in("round_trip");
    memory.retain(|memory| memory.device.is_some() && memory.bytes == COPIED_BYTES);
    let [allocation, free] = memory[..] else { panic!("{:?}", run.memory_in("round_trip")) };
    assert!(!allocation.freed && free.freed && allocation.address == free.address);
}

/// None goes to the span that captured it.
pub fn graph_kernels_belong_to_the_span_that_launched_the_graph(program: &mut Command) {
    let run = Recording::of(program.arg("graph"));
    let counts = ["even", "odd"].map(|span| run.work_in(Kernel, span).len() as u64);
    let half = GRAPH_KERNELS * GRAPH_LAUNCHES / 2;
    assert_eq!(counts, [half, half]);
    assert_eq!(run.work(Kernel).len() as u64, 2 * half);
}

/// Each kernel goes to its own thread's span.
pub fn threads_that_share_a_queue_lose_nothing(program: &mut Command) {
    let run = Recording::of(program.arg("threads"));
    let counts = THREADS.map(|span| run.work_in(Kernel, span).len() as u64);
    assert_eq!(counts, [LAUNCHES_A_THREAD; THREADS.len()]);
}

/// The work is marked as inferred.
pub fn a_thread_with_no_span_launches_for_the_one_that_waits(program: &mut Command) {
    let run = Recording::of(program.arg("delegated"));
    let kernels = run.work_in(Kernel, "backward");
    assert_eq!(kernels.len() as u64, LAUNCHES_A_THREAD);
    assert!(kernels.iter().all(|it| run.process.is_inferred(it.launch.unwrap().owner)));
}

/// The launches queue behind a long kernel, as far as the runtime lets them.
pub fn a_host_far_ahead_loses_nothing(program: &mut Command) {
    let run = Recording::of(program.arg("ahead"));
    let ahead = run.work_in(Kernel, "ahead");
    assert_eq!(ahead.len() as u64, LAUNCHES_AHEAD);
    assert!(ahead[100].launch.unwrap().at < run.work_in(Kernel, "block")[0].end);
    assert!(ahead.is_sorted_by_key(|kernel| kernel.launch.unwrap().at));
}

/// Some runtimes wait for the device as they shut down, so all seven may finish.
pub fn exit_without_a_sync_keeps_finished_kernels_and_counts_the_rest(program: &mut Command) {
    let run = Recording::of_any(program.arg("exit_without_sync"));
    assert!(run.output.status.success(), "{:?}", run.output);
    assert_eq!(run.work_in(Kernel, "finished").len(), 5);
    let losses = &run.process.losses;
    let unfinished = losses.iter().filter(|loss| loss.reason.contains("unfinished"));
    let unfinished: u64 = unfinished.map(|loss| loss.count).sum();
    assert_eq!(run.work(Kernel).len() as u64 + unfinished, 7, "{losses:?}");
}

/// The recorder moves a kernel that seems early to exactly its launch, so that hides no drift.
pub fn kernels_stay_between_their_launch_and_their_wait(program: &mut Command) {
    let run = Recording::of(program.arg("long_run"));
    let (steps, kernels) = (run.spans("step"), run.work_in(Kernel, "step"));
    assert!(steps.len() > 10 && steps.len() == kernels.len());
    for (step, kernel) in steps.iter().zip(&kernels) {
        let launch = kernel.launch.unwrap().at;
        assert!(step.start <= launch && launch < kernel.start, "{step:?} {kernel:?}");
        assert!(kernel.end <= step.end, "{step:?} {kernel:?}");
    }
}

/// The host waits for each kernel.
pub fn a_kill_loses_at_most_a_second(program: &mut Command) {
    assert_whole_until_a_second_before_the_kill(program.arg("killed_in_step"));
}

/// The host has three seconds of work queued.
pub fn a_kill_with_the_host_far_ahead_loses_at_most_a_second(program: &mut Command) {
    assert_whole_until_a_second_before_the_kill(program.arg("killed_ahead"));
}

fn assert_whole_until_a_second_before_the_kill(program: &mut Command) {
    let run = Recording::of_any(program);
    assert_eq!(run.output.status.signal(), Some(libc::SIGKILL), "{:?}", run.output);
    assert_eq!(run.process.exit, Exit::Abrupt);
    let last = *run.work_in(Kernel, "busy").last().expect("a kernel");
    let lost = Duration::from_nanos(run.spans("kill")[0].start.since(last.end));
    println!("the last {lost:?} were lost");
    assert!(lost < Duration::from_secs(1));
}

/// No timeline is kept.
pub fn summary_mode_has_exact_totals(program: &mut Command) {
    let run = Recording::of(program.arg("threads").env("ROCINSTR_MODE", "summary"));
    let totals = run.process.work_totals.iter();
    let attributed = totals.filter(|total| matches!(total.owner, Owner::Path(_)));
    let launches: u64 = attributed.map(|total| total.count).sum();
    assert_eq!(launches, LAUNCHES_A_THREAD * THREADS.len() as u64);
    assert_eq!(run.work(Kernel), []);
}

/// Although they end, and are collected, in a later one.
pub fn kernels_have_the_mode_of_their_launch(program: &mut Command) {
    let run = Recording::of(program.arg("switched").env("ROCINSTR_MODE", "summary"));
    assert_eq!([run.work(Kernel).len(), run.work_in(Kernel, "timeline").len()], [1, 1]);
    let totals = run.process.work_totals.iter();
    let attributed = totals.filter(|total| matches!(total.owner, Owner::Path(_)));
    assert_eq!(attributed.map(|total| total.count).sum::<u64>(), 3);
    assert_eq!(run.process.in_flight, []);
}
