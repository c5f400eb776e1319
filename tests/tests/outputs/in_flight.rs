//! Hangs and faults of which the device says only that they are in one of several launches.

use crate::script::*;
use rocinstr_core::format::{Definition, Id, Ticks};
use rocinstr_core::writer::Flight;
use rocinstr_tests::{Sandbox, finding};
use serde_json::Value;

const UNKNOWN: &str = "Of 1 launch more, the device does not say whether they ran: `last`.";

/// The report of a process that was killed after 3 s.
fn killed(script: impl FnOnce(&mut Script)) -> Value {
    let sandbox = Sandbox::default();
    let mut it = Script::start(&sandbox.path().join("rocinstr-out/run"), in_light_mode());
    it.call("main", |it| it.call("step", script));
    it.journal.mark_alive(Ticks(3000 * MS));
    it.journal.mark_death(Some(9));
    sandbox.report()
}

fn launch(it: &mut Script, stream: usize, function: &str, name: &str) -> Flight {
    let mut flight = None;
    it.call(function, |it| {
        let work = it.work(stream, name, 0);
        flight = it.lane.take_off(work.launch, work.operation, work.queue);
        it.now += 1;
    });
    flight.unwrap()
}

/// Some candidates on stream 0, and one launch behind them.
fn candidates(it: &mut Script, count: usize, mark: impl Fn(Flight)) {
    (0..count).for_each(|at| mark(launch(it, 0, &format!("f{}", at % 10), &format!("k{at}"))));
    launch(it, 0, "after", "last");
}

fn run_for_2_s(flight: Flight) {
    flight.seen_running(Ticks(MS), Ticks(2001 * MS));
}

fn fault(it: &Script) -> Id {
    it.journal.define(&Definition::Fault { device: None, error: "a trap".into() }).unwrap()
}

fn rows(report: &Value) -> Vec<String> {
    columns(report, "in_flight", "name state certain")
}

#[test]
fn the_candidates_of_one_queue_share_a_sentence_and_leave_other_queues_certain() {
    let report = killed(|it| {
        candidates(it, 2, run_for_2_s);
        run_for_2_s(launch(it, 1, "g", "spin"));
        launch(it, 1, "g", "next");
    });
    assert_eq!(
        rows(&report),
        ["k0|running|no", "k1|running|no", "spin|running|yes", "last|queued|no", "next|queued|yes"]
    );
    let expected = format!(
        "One of these had not ended after 2.00 s, and the GPU does not say which: \
         `k0`, launched on stream 0 of GPU 0 from `main` > `step` > `f0`; or \
         `k1`, launched on stream 0 of GPU 0 from `main` > `step` > `f1`. \
         `spin`, launched on stream 1 of GPU 0 from `main` > `step` > `g`, had not ended after \
         2.00 s. The table `in_flight` has the 1 launch queued behind. {UNKNOWN}"
    );
    assert_eq!(finding(&report, "gpu_hang"), Some(&*expected));
}

#[test]
fn hundreds_of_candidates_are_told_by_what_they_have_in_common() {
    let summary = "`k0`, `k1`, `k2` and 297 more, launched on stream 0 of GPU 0 under `main` > \
                   `step`, from `f0`, `f1`, `f2` and 7 more.";
    let hung = killed(|it| candidates(it, 300, run_for_2_s));
    let start = "One of these had not ended after 2.00 s, and the GPU does not say which:";
    assert_eq!(finding(&hung, "gpu_hang"), Some(&*format!("{start} {summary} {UNKNOWN}")));

    let failed = killed(|it| {
        let fault = fault(it);
        candidates(it, 300, |flight| flight.seen_faulting(fault));
    });
    let start = "The GPU failed with a trap, and does not say in which of these:";
    assert_eq!(finding(&failed, "gpu_fault"), Some(&*format!("{start} {summary} {UNKNOWN}")));
    assert_eq!(rows(&failed)[299..], ["k299|faulted|no", "last|queued|no"]);
}

#[test]
fn candidates_are_hung_only_after_twice_the_time_that_all_may_take() {
    for (ns, is_hung) in [(300 * MS, true), (400 * MS, false)] {
        let report = killed(|it| {
            ["k0", "k1"].into_iter().for_each(|name| it.sampled(name, ns, [0, MS]));
            launch(it, 0, "f0", "k0");
            candidates(it, 3, run_for_2_s);
        });
        let text = finding(&report, "gpu_hang");
        assert_eq!(text.map(|it| it.matches("launched on").count()), is_hung.then_some(3));
    }
}

#[test]
fn what_is_behind_the_one_suspect_of_its_queue_has_not_run() {
    let report = killed(|it| {
        let fault = fault(it);
        candidates(it, 1, |flight| flight.seen_faulting(fault));
        launch(it, 1, "g", "other").seen_faulting(fault);
    });
    assert_eq!(rows(&report), ["k0|faulted|no", "other|faulted|no", "last|queued|yes"]);
}
