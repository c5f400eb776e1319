//! Kernels that hang or fail: the programs, and what the report must say of them.
//!
//! `STUCK_TRIES` repeats the plain hang and the plain fault.

use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use rocinstr::{kernel, span};
use serde_json::Value;

use super::{Gpu, Recording};
use crate::Sandbox;

const FOREVER: Duration = Duration::from_secs(600);
/// Long enough for the launches after it to be made before a fault refuses them.
const HEAD_START: Duration = Duration::from_millis(400);
const AROUND: u64 = 100;

/// What the scenarios ask of a runtime beyond [`Gpu`].
pub trait Faults: Gpu {
    /// Launches a kernel named `bad` that writes where there is no memory.
    fn fault(&self, stream: &Self::Stream);
    /// As [`Gpu::sync`], whatever the result.
    fn try_sync(&self, stream: &Self::Stream);
    /// Waits until the runtime has heard of the fault.
    fn await_fault(&self, stream: &Self::Stream) {
        self.try_sync(stream);
    }
}

/// Declares a test for each check. `$program` returns the command to run, or `None` to skip.
#[macro_export]
macro_rules! stuck_tests {
    ($program:expr) => {
        $crate::gpu_time_tests!($program => stuck:
            a_hung_kernel_is_named_before_and_after_the_kill
            a_hung_node_of_a_graph_is_named
            a_hang_is_named_with_the_queue_full
            a_hang_is_named_while_another_thread_goes_on
            an_exit_during_a_hang_names_it
            a_failed_kernel_is_named
            a_failed_node_of_a_graph_is_named
            a_fault_beside_another_kernel_has_it_named
            a_kill_at_any_moment_leaves_every_launch_accounted_for
        );
    };
}

/// Runs the scenario of this name, if there is one. None of them returns.
pub fn run<G: Faults>(gpu: &G, scenario: &str) {
    let Some(scenario) = scenario.strip_prefix("stuck_") else { return };
    let (stream, other, _main) = (&gpu.stream(0), &gpu.stream(0), span!("main"));
    let ticks = |name: &str, count| (0..count).for_each(|_| kernel!(name, gpu.tick(stream)));
    let is_fault = scenario.starts_with("fault");
    let launches = |after| {
        ticks("before", AROUND);
        if is_fault {
            kernel!("before", gpu.spin(stream, HEAD_START));
        }
        let step = span!("step");
        kernel!("culprit", if is_fault { gpu.fault(stream) } else { gpu.spin(stream, FOREVER) });
        drop(step);
        ticks("after", after);
    };
    match scenario {
        "hang" | "fault" => launches(AROUND),
        "hang_in_graph" | "fault_in_graph" => {
            let graph = gpu.capture(stream, &|| launches(AROUND));
            gpu.launch_graph(stream, &graph);
            std::mem::forget(graph);
        }
        "hang_with_queue_full" => launches(100_000),
        "hang_beside_a_thread" => thread::scope(|scope| {
            scope.spawn(|| {
                loop {
                    kernel!("elsewhere", gpu.tick(other));
                    gpu.sync(other);
                    thread::sleep(Duration::from_millis(5));
                }
            });
            thread::sleep(Duration::from_millis(100));
            launches(AROUND);
        }),
        "hang_and_exit" => {
            launches(AROUND);
            thread::sleep(Duration::from_secs(1));
            process::exit(3);
        }
        "fault_beside_a_kernel" => {
            kernel!("elsewhere", gpu.spin(other, FOREVER));
            launches(AROUND);
        }
        "busy" => loop {
            ticks("before", AROUND);
        },
        other => panic!("no scenario is named stuck_{other}"),
    }
    if is_fault {
        gpu.await_fault(stream)
    } else {
        gpu.try_sync(stream)
    }
    process::abort();
}

fn rows<'a>(report: &'a Value, table: &str) -> &'a [Value] {
    report[table].as_array().map_or(&[], Vec::as_slice)
}

fn sum(rows: &[Value], column: &str, keep: impl Fn(&Value) -> bool) -> u64 {
    rows.iter().filter(|row| keep(row)).map(|row| row[column].as_u64().unwrap()).sum()
}

/// The launches that the program began, less those that are timed, in flight or dropped.
fn unaccounted(report: &Value) -> i64 {
    let is_launch = |row: &Value| !["main", "step"].contains(&row["name"].as_str().unwrap());
    let known = sum(rows(report, "kernels"), "launches", |_| true)
        + sum(rows(report, "in_flight"), "launches", |_| true)
        + sum(rows(report, "losses"), "count", |row| row["key"] != "timeline");
    sum(rows(report, "functions"), "calls", is_launch) as i64 - known as i64
}

/// The first finding names the culprit with its stream and callers, and the table has it alone.
#[track_caller]
fn assert_named(report: &Value, kind: &str, (name, state): (&str, &str)) {
    let (first, table) = (&report["findings"][0], rows(report, "in_flight"));
    let text = first["text"].as_str().unwrap_or_default();
    let parts = [&format!("`{name}`, launched on "), " of GPU 0 ", "`main` > `step` > `culprit`"];
    assert!(first["kind"] == kind && parts.iter().all(|it| text.contains(it)), "{first} {table:?}");
    let [culprit] = table.iter().filter(|row| row["state"] != "queued").collect::<Vec<_>>()[..]
    else {
        panic!("{table:?}")
    };
    let cells = ["name", "function", "state", "certain"].map(|it| culprit[it].as_str().unwrap());
    assert_eq!((cells, &culprit["launches"]), ([name, "culprit", state, "yes"], &1.into()));
    assert_eq!(sum(table, "launches", |row| row["function"] == "before"), 0, "{table:?}");
}

#[track_caller]
fn assert_all_accounted_for(report: &Value) {
    let table = rows(report, "in_flight");
    let is_behind = |row: &Value| row["function"] == "after" && row["certain"] == "yes";
    assert_eq!(sum(table, "launches", is_behind), AROUND, "{table:?}");
    assert_eq!((unaccounted(report), rows(report, "losses")), (0, &[][..]), "{table:?}");
}

/// Reads the running program until `is_ready`, and gives that report and the one after a SIGKILL.
fn watch(program: &Command, scenario: &str, is_ready: impl Fn(&Value) -> bool) -> [Value; 2] {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(program.get_program());
    command.args(program.get_args()).arg(scenario).stdout(Stdio::null());
    command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let (mut child, start) = (command.spawn().unwrap(), Instant::now());
    let live = loop {
        thread::sleep(Duration::from_millis(100));
        let report = sandbox.cli(&["report", "--format", "json"]).stdout;
        let report = serde_json::from_slice(&report).unwrap_or_default();
        if is_ready(&report) || start.elapsed().as_secs() > 20 {
            break report;
        }
    };
    child.kill().unwrap();
    child.wait().unwrap();
    [live, sandbox.report()]
}

fn hung(program: &Command, scenario: &str) -> [Value; 2] {
    let is_long = |row: &Value| row["running_ns"].as_u64() > Some(300_000_000);
    let reports = watch(program, scenario, |it| rows(it, "in_flight").iter().any(is_long));
    reports.iter().for_each(|report| assert_named(report, "gpu_hang", ("spin", "running")));
    reports
}

fn failed(program: &Command, scenario: &str) -> Value {
    let mut command = Command::new(program.get_program());
    command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let run = Recording::of_any(command.args(program.get_args()).arg(scenario));
    assert!(!run.output.status.success());
    run.sandbox.report()
}

fn tries() -> std::ops::Range<u32> {
    0..env::var("STUCK_TRIES").map_or(1, |count| count.parse().unwrap())
}

/// The kernels before it keep their times.
pub fn a_hung_kernel_is_named_before_and_after_the_kill(program: &mut Command) {
    tries().for_each(|_| hung(program, "stuck_hang").iter().for_each(assert_all_accounted_for));
}

/// Its callers are those of its capture.
pub fn a_hung_node_of_a_graph_is_named(program: &mut Command) {
    hung(program, "stuck_hang_in_graph").iter().for_each(assert_all_accounted_for);
}

/// The launch that blocks may not have reached the driver's queue.
pub fn a_hang_is_named_with_the_queue_full(program: &mut Command) {
    let [_, killed] = hung(program, "stuck_hang_with_queue_full");
    assert!((0..=1).contains(&unaccounted(&killed)), "{}", killed["in_flight"]);
}

/// That thread's kernels are not blamed.
pub fn a_hang_is_named_while_another_thread_goes_on(program: &mut Command) {
    let is_hang = |report: &Value| report["findings"][0]["kind"] == "gpu_hang";
    let [_, killed] = watch(program, "stuck_hang_beside_a_thread", is_hang);
    let text = killed["findings"][0]["text"].as_str().unwrap();
    assert!(text.contains("`culprit`") && !text.contains("`elsewhere`"), "{text}");
    assert!(unaccounted(&killed).abs() <= 1, "{}", killed["in_flight"]);
}

/// As a watchdog's does.
pub fn an_exit_during_a_hang_names_it(program: &mut Command) {
    let report = failed(program, "stuck_hang_and_exit");
    assert_named(&report, "gpu_hang", ("spin", "running"));
    assert_all_accounted_for(&report);
}

/// With the runtime's words for the error.
pub fn a_failed_kernel_is_named(program: &mut Command) {
    for report in tries().map(|_| failed(program, "stuck_fault")) {
        assert_named(&report, "gpu_fault", ("bad", "faulted"));
        assert_all_accounted_for(&report);
        let text = report["findings"][0]["text"].as_str().unwrap();
        assert!(text.contains("memory"), "{text}");
    }
}

/// Its callers are those of its capture.
pub fn a_failed_node_of_a_graph_is_named(program: &mut Command) {
    let report = failed(program, "stuck_fault_in_graph");
    assert_named(&report, "gpu_fault", ("bad", "faulted"));
    assert_all_accounted_for(&report);
}

/// The other is a candidate too, unless the device says whose fault it was.
pub fn a_fault_beside_another_kernel_has_it_named(program: &mut Command) {
    let report = failed(program, "stuck_fault_beside_a_kernel");
    let text = report["findings"][0]["text"].as_str().unwrap();
    assert!(text.contains("`bad`"), "{text}");
    assert_eq!(text.contains("`elsewhere`"), text.contains("does not say in which"), "{text}");
    assert_all_accounted_for(&report);
}

/// The kill may fall inside one launch, and inside the recording of another.
pub fn a_kill_at_any_moment_leaves_every_launch_accounted_for(program: &mut Command) {
    let [_, killed] = watch(program, "stuck_busy", |it| !rows(it, "kernels").is_empty());
    assert!(unaccounted(&killed).abs() <= 1, "{} {}", unaccounted(&killed), killed["in_flight"]);
    assert!(killed["findings"][0]["kind"] == "abrupt_exit", "{}", killed["findings"]);
}
