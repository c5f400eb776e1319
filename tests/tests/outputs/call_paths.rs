//! Recursion, and programs with more call paths than the tree keeps.

use crate::script::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::Ticks;
use rocinstr_core::reader::{Nanos, Process};
use rocinstr_core::writer::{Lane, Origin, Task, Thread};
use rocinstr_tests::{Sandbox, finding, row};
use std::collections::{BTreeMap, BTreeSet};

fn in_summary(script: impl FnOnce(&mut Script)) -> Sandbox {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("rocinstr-out/run"), in_summary_mode(), script);
    sandbox
}

fn descend(it: &mut Script, levels: u32, ns: u64) {
    it.call("descend", |it| match levels {
        1 => it.leaf("bottom", ns),
        _ => descend(it, levels - 1, ns),
    });
}

#[test]
fn a_shared_site_keeps_its_true_callers_and_times() {
    let report = in_summary(|it| {
        it.call("forward", |it| {
            it.call("block", |it| {
                it.call("forward", |it| it.leaf("convolve", 30));
                it.leaf("forward", 1);
            })
        })
    })
    .report();
    assert_eq!(
        columns(&report, "call_tree", "depth name calls total_ns"),
        ["0|forward|1|31", "1|block|1|31", "2|forward|2|31", "3|convolve|1|30"]
    );
    let forward = row(&report["functions"], "forward");
    assert_eq!([&forward["total_ns"], &forward["mean_ns"], &forward["outer_calls"]], [31, 20, 1]);
}

#[test]
fn direct_recursion_is_two_rows_with_a_true_mean() {
    let script = |it: &mut Script| (0..20).for_each(|_| descend(it, 50, 1000));
    let timeline = recorded(script);
    for report in [in_summary(script).report(), report(&timeline, &["--to", "1s"])] {
        assert_eq!(
            columns(&report, "call_tree", "depth name calls total_ns"),
            ["0|descend|20|20000", "1|descend|980|20000", "2|bottom|20|20000"]
        );
        assert_eq!(
            sorted(columns(&report, "functions", "name total_ns mean_ns outer_calls outer_ns")),
            ["bottom|20000|1000|20|20000", "descend|20000|1000|20|20000"]
        );
    }
}

/// Calls, total, self and device time.
type Figures = BTreeMap<String, [u64; 4]>;

/// Functions that call each other at random, and the same worked out by the plainest means.
struct Evaluator {
    random: fastrand::Rng,
    functions: usize,
    open: Vec<String>,
    edges: BTreeSet<(String, String)>,
    expected: Figures,
}

impl Evaluator {
    fn evaluate(&mut self, it: &mut Script, depth: u32) {
        let name = format!("f{}", self.random.usize(..self.functions));
        let (own, device) = (self.random.u64(1..9), self.random.u64(1..9));
        self.edges.insert((self.open.last().cloned().unwrap_or_default(), name.clone()));
        self.open.push(name.clone());
        for caller in BTreeSet::from_iter(&self.open) {
            let [_, total, _, launched] = self.expected.entry(caller.clone()).or_default();
            (*total, *launched) = (*total + own, *launched + device);
        }
        let [calls, _, its_own, _] = self.expected.get_mut(&name).unwrap();
        (*calls, *its_own) = (*calls + 1, *its_own + own);
        it.call(&name, |it| {
            it.now += own;
            it.span(SiteKind::Api, "launch", |it| it.kernel(0, "k", device));
            let callees = if depth == 0 { 0 } else { self.random.u8(1..3) };
            (0..callees).for_each(|_| self.evaluate(it, depth - 1));
        });
        self.open.pop();
    }
}

#[test]
fn past_the_budget_each_function_stays_exact_and_no_caller_is_false() {
    // An origin has bits for 128 folded functions, and lists the others.
    for (functions, rounds) in [(20, 400), (150, 400)] {
        let (open, edges, expected) = Default::default();
        let random = fastrand::Rng::with_seed(1);
        let mut program = Evaluator { random, functions, open, edges, expected };
        let sandbox = in_summary(|it| {
            (0..rounds).for_each(|_| program.evaluate(it, 8));
            it.call("afterwards", |it| it.leaf("inside", 1));
        });
        let report = sandbox.report();
        for (name, figures) in &program.expected {
            let found = ["calls", "total_ns", "self_ns", "device_ns"]
                .map(|key| row(&report["functions"], name)[key].as_u64().unwrap());
            assert_eq!(found, *figures, "{name} of {functions}");
        }
        assert!(finding(&report, "folded").is_some() && report["dropped"] == 0);

        let (mut stack, mut calls, mut self_ns) = (vec![""], 0, 0);
        for row in report["call_tree"].as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            stack.truncate(row["depth"].as_u64().unwrap() as usize + 1);
            let edge = (stack.last().unwrap().to_string(), name.to_owned());
            assert!(!name.starts_with('f') || program.edges.contains(&edge), "{edge:?}");
            stack.push(name);
            calls += row["calls"].as_u64().unwrap();
            self_ns += row["self_ns"].as_u64().unwrap();
        }
        assert_eq!(report["spans"], calls);
        assert_eq!(self_ns, 1 + program.expected.values().map(|it| it[2]).sum::<u64>());
        assert_eq!(row(&report["call_tree"], "inside")["depth"], 1);
    }
}

/// Runs `name` on `lane` under `origin`, and gives the stack inside it.
fn hop(it: &mut Script, lane: &mut &'static mut Lane, origin: Origin, name: &str) -> Origin {
    std::mem::swap(&mut it.lane, lane);
    let (context, mut inside) = (it.lane.enter_origin(origin, Ticks(it.now)), origin);
    it.call(name, |it| {
        it.now += 1;
        it.kernel(0, "k", 1);
        inside = it.lane.origin();
    });
    context.into_iter().for_each(|context| it.lane.leave(context, Ticks(it.now)));
    std::mem::swap(&mut it.lane, lane);
    inside
}

fn lanes(it: &Script, count: u32) -> Vec<&'static mut Lane> {
    (0..count).map(|tid| it.journal.lane(Thread::new(tid, "worker"), Ticks(0)).unwrap()).collect()
}

#[test]
fn a_context_costs_the_same_whichever_threads_it_visited() {
    let sandbox = in_summary(|it| {
        let (mut lanes, mut random) = (lanes(it, 5 * 32), fastrand::Rng::with_seed(1));
        for _ in 0..4000 {
            (0..5).fold(Origin::default(), |origin, pool| {
                hop(it, &mut lanes[32 * pool + random.usize(..32)], origin, &format!("stage{pool}"))
            });
        }
    });
    assert!(sandbox.run().journals[0].bytes < 256 << 10);
    let expected = (0..5).map(|depth| format!("{depth}|4000|{}", 4000 * (5 - depth)));
    let rows = columns(&sandbox.report(), "call_tree", "depth calls device_ns");
    assert_eq!(rows, Vec::from_iter(expected));
}

#[test]
fn an_endless_chain_of_contexts_is_folded_and_keeps_its_callers() {
    let sandbox = in_summary(|it| {
        let mut lanes = lanes(it, 2);
        let names = ["ping", "pong"].repeat(1000).into_iter().chain(["late", "last"]);
        names.enumerate().fold(Origin::default(), |origin, (step, name)| {
            hop(it, &mut lanes[step % 2], origin, name)
        });
    });
    assert!(sandbox.process().paths.len() < 300);
    assert_eq!(
        sorted(columns(&sandbox.report(), "functions", "name calls self_ns device_ns")),
        ["last|1|1|1", "late|1|1|2", "ping|1000|1000|2002", "pong|1000|1000|2001"]
    );
}

fn stack_of(process: &Process) -> Vec<(&str, u64)> {
    let name = |path| &*process.site(process.path(path).site).name;
    let spans = process.open_stacks[0].spans.iter();
    spans.map(|span| (name(span.path), span.since.unwrap().0)).collect()
}

#[test]
fn what_is_open_at_the_end_is_known_with_no_timeline() {
    let sandbox = in_summary(|it| {
        let (fetch, mut task) = (it.site(SiteKind::Async, "fetch"), Task::new());
        let poll = it.lane.resume(&mut task, fetch, Ticks(0)).unwrap();
        it.lane.pause(&mut task, poll, Ticks(2));
        it.now = 2;
        it.leaf("even", 8);
        for name in ["even", "odd"].repeat(300).into_iter().chain(["stuck"]) {
            let site = it.site(SiteKind::Span, name);
            it.lane.enter(site, Ticks(it.now)).unwrap();
            it.now += 1;
        }
        it.now = 1000;
    });
    let process = sandbox.process();
    let stack = stack_of(&process);
    assert_eq!((stack.len(), stack[0], stack[600]), (601, ("even", 10), ("stuck", 610)));
    assert_eq!((process.open_stacks[0].tid, &*process.open_stacks[0].name), (PID, "main"));
    assert_eq!((process.pending[0].count, process.pending[0].since), (1, Some(Nanos(0))));
    assert_eq!(
        sorted(columns(&sandbox.report(), "functions", "name total_ns waiting_ns mean_ns")),
        ["even|998|0|8", "fetch|2|998|null", "odd|989|0|null", "stuck|390|0|null"]
    );
}
