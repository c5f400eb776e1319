//! Every launch is timed, in flight or dropped with a reason, whatever CUPTI does. These run on a
//! stand-in for it; `cuda.rs` has the hangs and faults of a real GPU.

use rocinstr_tests::nvidia::{account, on_stand_in};
use rocinstr_tests::{Recorded, sibling};

fn run(steps: &str) -> Recorded {
    Recorded::new(sibling("cuda_steps"), |it| on_stand_in(it).args(steps.split(' ')))
}

#[test]
fn a_hang_keeps_the_kernels_before_it() {
    let report =
        run(&format!("{}hang {}wait abort", "a ".repeat(20), "b ".repeat(20))).sandbox.report();
    assert_eq!(account(&report), ["a 20", "hang 1 running yes", "b 20 queued yes"]);
    let text = report["findings"][0]["text"].as_str().unwrap();
    assert!(
        text.starts_with("`hang`, launched on stream 7 of GPU 0 from `hang`, had not"),
        "{text}"
    );
}

#[test]
fn a_fault_is_named_when_a_call_returns_it() {
    for end in ["sync abort", "sync"] {
        let report = run(&format!("a a bad b {end}")).sandbox.report();
        assert_eq!(account(&report), ["a 2", "bad 1 faulted yes", "b 1 queued yes"]);
        let text = report["findings"][0]["text"].as_str().unwrap();
        assert!(text.contains("`bad`, failed with CUDA_ERROR_ILLEGAL_ADDRESS"), "{text}");
    }
}

#[test]
fn a_death_before_any_look_leaves_candidates() {
    let report = run("hang b b abort").sandbox.report();
    let rows = report["in_flight"].as_array().unwrap().iter();
    assert_eq!(rows.map(|row| row["launches"].as_u64().unwrap()).sum::<u64>(), 3);
    assert!(report["findings"].to_string().contains("`hang`"), "{}", report["findings"]);
}

#[test]
fn launches_that_another_profiler_takes_are_dropped() {
    for end in ["wait abort", "sync"] {
        // The buffer that it takes over is still read, and holds those before it.
        let report = run(&format!("a wait a rival {}{end}", "b ".repeat(30))).sandbox.report();
        let account = account(&report);
        let count = |row: &String| row.split(' ').nth(1).unwrap().parse::<u32>().unwrap();
        assert_eq!(account.iter().map(count).sum::<u32>(), 32, "{account:?}");
        assert!(account[0] == "a 2" && account.last().unwrap().starts_with("cupti_no_record"));
    }
}

/// The stand-in aborts if it is flushed after that.
#[test]
fn a_fatal_error_of_cupti_is_said_and_counted() {
    let run = run("a wait fatal b wait").succeeded();
    assert!(run.stderr.contains("no more CUDA work is recorded: out of memory"), "{}", run.stderr);
    let mut account = account(&run.sandbox.report());
    account.sort();
    assert_eq!(account, ["a 1", "cupti_gave_up 1", "cupti_no_record 1"]);
}

#[test]
fn a_time_on_another_clock_spoils_no_total() {
    assert_eq!(account(&run("a wild a").sandbox.report()), ["a 2", "work_untimed 1"]);
}
