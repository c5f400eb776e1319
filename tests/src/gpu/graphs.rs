//! Graphs whose nodes have known lengths and callers: the programs, and their right results.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use rocinstr::{kernel, span};
use rocinstr_core::reader::Owner;

use super::{Gpu, Recording};
use crate::report::row;

const UNIT: Duration = Duration::from_millis(2);
const LAUNCHES: u32 = 10;
const BYTES: u64 = 8_000_000;

/// What the scenarios ask of a runtime's graphs. Each handle is destroyed when it is dropped.
pub trait Graphs: Gpu {
    /// A graph that has not been instantiated.
    type Template;
    /// One that has.
    type Executable;

    /// Records, without running them, the launches that `launches` makes on the stream.
    fn record(&self, stream: &Self::Stream, launches: &dyn Fn()) -> Self::Template;
    /// A graph with no node.
    fn empty(&self) -> Self::Template;
    /// Adds a node for [`Gpu::spin`], after the last one that was added.
    fn add_spin(&self, graph: &mut Self::Template, stream: &Self::Stream, time: Duration);
    /// Adds a child graph likewise.
    fn add_child(&self, graph: &mut Self::Template, child: &Self::Template);
    /// A copy.
    fn duplicate(&self, graph: &Self::Template) -> Self::Template;
    /// Makes it ready to launch.
    fn instantiate(&self, graph: &Self::Template) -> Self::Executable;
    /// Gives it the nodes' arguments of another of the same shape.
    fn update(&self, executable: &Self::Executable, graph: &Self::Template);
    /// Launches it.
    fn run(&self, stream: &Self::Stream, executable: &Self::Executable);
}

/// Declares a test for each check. `$program` returns the command to run, or `None` to skip.
#[macro_export]
macro_rules! graph_tests {
    ($program:expr) => {
        $crate::gpu_time_tests!($program => graphs:
            captured_nodes_have_their_callers_times_and_rates
            a_clone_keeps_the_callers
            an_update_changes_the_callers_of_later_launches
            added_nodes_and_child_graphs_belong_to_their_adders
            many_graphs_of_one_function_take_constant_space
        );
    };
}

/// Runs the scenario of this name, and tells whether there is one.
pub fn run<G: Graphs>(gpu: &G, scenario: &str) -> bool {
    let Some(scenario) = scenario.strip_prefix("graph_") else { return false };
    let (stream, _main) = (&gpu.stream(0), span!("main"));
    let layer = || {
        kernel!("attention", bytes = BYTES, (0..2).for_each(|_| gpu.spin(stream, UNIT)));
        let _span = span!("mlp");
        gpu.spin(stream, 3 * UNIT);
    };
    let spin_in = |name: &str, units: u32| {
        gpu.record(stream, &|| {
            let _span = span!(name);
            gpu.spin(stream, units * UNIT);
        })
    };
    let replay = |executable: &G::Executable, times| {
        let _span = span!("replay");
        (0..times).for_each(|_| gpu.run(stream, executable));
    };
    match scenario {
        "captured" => replay(&gpu.instantiate(&gpu.record(stream, &layer)), LAUNCHES),
        "clone" => {
            let copy = gpu.duplicate(&gpu.record(stream, &layer));
            replay(&gpu.instantiate(&copy), LAUNCHES);
        }
        "update" => {
            let executable = gpu.instantiate(&spin_in("before", 1));
            replay(&executable, LAUNCHES);
            gpu.update(&executable, &spin_in("after", 2));
            replay(&executable, LAUNCHES);
        }
        "children" => {
            let (mut outer, mut inner) = (gpu.empty(), gpu.empty());
            kernel!("added", gpu.add_spin(&mut inner, stream, UNIT));
            gpu.add_child(&mut inner, &spin_in("grandchild", 2));
            gpu.add_child(&mut outer, &spin_in("child", 3));
            kernel!("block", gpu.add_child(&mut outer, &inner));
            gpu.add_spin(&mut outer, stream, 4 * UNIT);
            replay(&gpu.instantiate(&outer), LAUNCHES);
            replay(&gpu.instantiate(&gpu.empty()), 1);
        }
        "many" => (0..500u64).for_each(|graph| {
            let tick = || kernel!("attention", bytes = 1 + graph, gpu.tick(stream));
            replay(&gpu.instantiate(&gpu.record(stream, &tick)), 1);
        }),
        other => panic!("no scenario is named graph_{other}"),
    }
    gpu.sync(stream);
    true
}

/// Each call stack that has device time must have that many units for each launch, within 2%.
#[track_caller]
fn assert_units(run: &Recording, expected: &[(&str, u32)]) {
    let mut times = BTreeMap::<String, u64>::new();
    for total in &run.process.work_totals {
        let Owner::Path(path) = total.owner else { panic!("{total:?}") };
        let names: Vec<_> =
            run.process.callers(path).map(|it| &*run.process.site(it.site).name).collect();
        let stack = names.into_iter().rev().collect::<Vec<_>>().join(" ");
        *times.entry(stack).or_default() += total.total_ns;
    }
    assert_eq!(times.len(), expected.len(), "{times:?}");
    for (stack, units) in expected {
        let ns = times.get(format!("main replay {stack}").trim_end()).copied().unwrap_or(0);
        let ratio = ns as f64 / (units * LAUNCHES * UNIT).as_nanos() as f64;
        println!("{stack}: {ratio:.4} of its known length");
        assert!((0.98..1.02).contains(&ratio), "{stack}: {times:?}");
    }
    assert_eq!(run.process.in_flight, []);
}

/// `attention` states its bytes once, for two kernels.
pub fn captured_nodes_have_their_callers_times_and_rates(program: &mut Command) {
    let run = Recording::of(program.arg("graph_captured"));
    assert_units(&run, &[("attention", 2), ("mlp", 3)]);
    for cut in [&[][..], &["--from", "0"]] {
        let report = run.sandbox.cli_text(&[&["report", "--format", "json"], cut].concat());
        let report = serde_json::from_str::<serde_json::Value>(&report).unwrap();
        let attention = row(&report["annotated_kernels"], "attention");
        let expected = BYTES as f64 / (2 * UNIT).as_nanos() as f64;
        let ratio = attention["gb_per_s"].as_f64().unwrap() / expected;
        assert!((0.98..1.02).contains(&ratio) && attention["calls"] == LAUNCHES, "{attention}");
    }
}

/// The original is destroyed first.
pub fn a_clone_keeps_the_callers(program: &mut Command) {
    assert_units(&Recording::of(program.arg("graph_clone")), &[("attention", 2), ("mlp", 3)]);
}

/// The earlier launches are still queued when it is made.
pub fn an_update_changes_the_callers_of_later_launches(program: &mut Command) {
    assert_units(&Recording::of(program.arg("graph_update")), &[("before", 1), ("after", 2)]);
}

/// The launch of an empty graph is not a loss.
pub fn added_nodes_and_child_graphs_belong_to_their_adders(program: &mut Command) {
    let expected = [("block added", 1), ("block grandchild", 2), ("child", 3), ("", 4)];
    assert_units(&Recording::of(program.arg("graph_children")), &expected);
}

/// Each is destroyed while its launch is in flight.
pub fn many_graphs_of_one_function_take_constant_space(program: &mut Command) {
    let run = Recording::of(program.arg("graph_many"));
    let [total] = &run.process.work_totals[..] else { panic!("{:?}", run.process.work_totals) };
    let is_its = |it: &&rocinstr_core::reader::ValueTotal| it.owner == total.owner;
    let bytes: f64 = run.process.value_totals.iter().filter(is_its).map(|it| it.sum).sum();
    assert_eq!((total.count, bytes), (500, f64::from(500 * 501 / 2)));
}
