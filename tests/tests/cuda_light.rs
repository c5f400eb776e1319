//! Mode `light` on NVIDIA: first on a stand-in for the driver, then on a real GPU if there is one.

use std::process::Command;

use rocinstr_core::reader::{Owner, Process};
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::nvidia::{self, account, on_stand_in};
use rocinstr_tests::{Recorded, finding, row, sibling};
use serde_json::Value;

/// What a process's totals say of one operation, or of one caller's work.
#[derive(Debug, Default, PartialEq)]
struct Total {
    launches: u64,
    timed: u64,
    ns: u64,
    error_ns: u64,
}

fn total(process: &Process, name: &str) -> Total {
    let is_caller = |owner| {
        let Owner::Path(path) = owner else { return false };
        process.callers(path).any(|it| process.site(it.site).name == name)
    };
    let named = process.work_totals.iter();
    let named =
        named.filter(|it| process.operation_name(it.operation) == name || is_caller(it.owner));
    named.fold(Total::default(), |sum, it| Total {
        launches: sum.launches + it.count,
        timed: sum.timed + it.count - it.estimated_launches,
        ns: sum.ns + it.total_ns,
        error_ns: sum.error_ns + it.error_ns,
    })
}

#[track_caller]
fn assert_nothing_is_missing(process: &Process) {
    assert_eq!((&process.losses, &process.in_flight), (&vec![], &vec![]));
}

fn steps_with(steps: &str, variables: &[(&str, &str)]) -> Recorded {
    Recorded::new(sibling("cuda_steps"), |it| {
        on_stand_in(it)
            .args(steps.split(' '))
            .env("ROCINSTR_MODE", "light")
            .envs(variables.iter().copied())
    })
}

fn steps(steps: &str) -> Recorded {
    steps_with(steps, &[])
}

#[test]
fn every_launch_is_counted_and_few_are_timed() {
    let all = "a@5000*50000 long@3000000*4 wait long@3000000*300 graph@40000*10 copy*1000 allocate";
    let run = steps_with(all, &[("ROCINSTR_CUPTI", "/no/cupti")]).succeeded();
    assert!(!run.stderr.contains("CUPTI"), "{}", run.stderr);
    let process = run.sandbox.process();
    assert_nothing_is_missing(&process);
    for (name, launches, ns, timed) in [
        ("a@5000", 50_000, 5_000, 50..300),
        ("long@3000000", 304, 3_000_000, 304..305),
        ("(graph)", 10, 40_000, 7..11),
        ("copy host to device", 1000, 4_000, 7..60),
    ] {
        let total = total(&process, name);
        assert!(total.launches == launches && timed.contains(&total.timed), "{name} {total:?}");
        assert!(total.ns.abs_diff(launches * ns) < launches * ns / 200, "{name} {total:?}");
        assert!(total.error_ns >= launches * 990, "{name} {total:?}");
    }
    let report = run.sandbox.report();
    assert_eq!(row(&report["api_calls"], "cuMemAlloc")["calls"], 1);
    assert_eq!(row(&report["copies"], "copy host to device")["bytes"], 4_000_000);
}

/// Each function's allocations and frees, with their count and bytes.
fn memory(report: &Value) -> Vec<String> {
    let rows = report["metrics"].as_array().unwrap().iter();
    let rows = rows.filter(|it| it["name"].as_str().unwrap().starts_with("runtime"));
    let text = |it: &Value| ["function", "name", "count", "sum"].map(|key| it[key].to_string());
    let mut rows = Vec::from_iter(rows.map(|it| text(it).join(" ").replace('"', "")));
    rows.sort();
    rows
}

/// More are live than have a slot, and the modes take different ways.
#[test]
fn a_pools_memory_is_counted_whichever_thread_frees_it() {
    let report = steps("pool pool timeline pool light pool").succeeded().sandbox.report();
    assert_eq!(
        memory(&report),
        ["allocate runtime allocations 20000 50010000.0", "free runtime frees 20000 50010000.0"]
    );
    let run = steps_with("pool pool", &[("ROCINSTR_CUDA_TRACE", "kernels")]).succeeded();
    assert_eq!(memory(&run.sandbox.report()), [""; 0]);
}

/// The other kernels use up the budget for samples.
#[test]
fn a_slow_first_call_does_not_put_later_launches_in_doubt() {
    let others: String = (0..200).map(|number| format!("k{number}*4 ")).collect();
    let process = steps(&format!("cold@3000 {others}cold@3000*999")).succeeded().sandbox.process();
    let total = total(&process, "cold@3000");
    assert!(total.ns.abs_diff(3_000_000) < 200_000 && total.error_ns < 20_000_000, "{total:?}");
}

/// The stand-in aborts if a capturing or destroyed stream, or a former context's event, is used.
#[test]
fn captures_and_what_is_destroyed_are_left_alone() {
    for (all, launches) in [
        ("stream a*500 capture a*500 b wait end_capture a*500", 1000),
        ("stream a*500 destroy wait stream a*500 destroy", 1000),
        (&"stream a sync destroy ".repeat(200)[..4399], 200),
        ("a*500 reset a*500 wait reset a*500 reset", 1500),
    ] {
        let process = steps(all).succeeded().sandbox.process();
        assert_nothing_is_missing(&process);
        assert_eq!([total(&process, "a").launches, total(&process, "b").launches], [launches, 0]);
    }
}

#[test]
fn a_hang_in_a_new_kernel_is_named() {
    let report = steps("a*2000 hang b*20 wait abort").sandbox.report();
    assert_eq!(account(&report), ["a 2000", "hang 1 running yes", "b 20 queued yes"]);
}

/// Its kernel has the name of one that has run well, so it is not timed.
#[test]
fn a_hang_between_samples_is_among_the_candidates() {
    let report = steps("x*2000 y*2000 wait stall x y x y wait abort").sandbox.report();
    let rows = report["in_flight"].as_array().unwrap();
    let in_flight: u64 = rows.iter().map(|it| it["launches"].as_u64().unwrap()).sum();
    assert_eq!((in_flight, &account(&report)[..2]), (4, &["x 2000".into(), "y 2000".into()][..]));
    assert!(finding(&report, "gpu_hang").unwrap().contains("`x`"), "{}", report["findings"]);
}

#[test]
fn a_fault_is_named_when_a_call_returns_it() {
    let report = steps("a*2000 wait a*100 bad b*20 sync abort").sandbox.report();
    assert_eq!(account(&report), ["a 2100", "bad 1 faulted yes", "b 20 queued yes"]);
}

#[test]
fn cupti_has_the_launches_of_a_timeline_and_no_others() {
    let run = steps("a*100 timeline b*100 light a*100 wait a*100 timeline b*100 off c light a*100");
    let process = run.succeeded().sandbox.process();
    assert_nothing_is_missing(&process);
    let [a, b, c] = ["a", "b", "c"].map(|name| total(&process, name));
    assert_eq!([a.launches, b.launches, b.timed, b.error_ns, c.launches], [400, 200, 200, 0, 0]);
    assert!(a.timed < 100, "{a:?}");
}

#[test]
fn without_cupti_a_timeline_still_has_its_totals() {
    let run = steps_with("a*100 timeline a*100", &[("ROCINSTR_CUPTI", "/no/cupti")]).succeeded();
    assert_eq!(run.stderr.matches("is in no timeline").count(), 1, "{}", run.stderr);
    assert_eq!(total(&run.sandbox.process(), "a").launches, 200);
}

#[test]
fn a_capture_for_replay_needs_cupti_and_the_report_says_so() {
    let run = steps_with("a*100", &[("ROCINSTR_RECORD", "none_such")]).succeeded();
    assert_eq!(total(&run.sandbox.process(), "a").timed, 100);
    assert!(run.sandbox.cli_text(&["report"]).contains("through CUPTI"));
}

mod on_gpu {
    use super::*;

    fn program(mode: &str) -> Command {
        let mut program = Command::new(sibling("cuda_programs"));
        program.env("ROCINSTR_MODE", mode);
        program
    }

    fn light() -> Option<nvidia::OnGpu> {
        nvidia::OnGpu::new(program("light"))
    }

    fn process(program: &mut Command, scenario: &str) -> Process {
        let process = Recording::of(program.arg(scenario)).sandbox.process();
        assert_nothing_is_missing(&process);
        process
    }

    rocinstr_tests::gpu_time_tests!(light => stuck:
        a_hung_kernel_is_named_before_and_after_the_kill
        a_hang_is_named_with_the_queue_full
        a_hang_is_named_while_another_thread_goes_on
        an_exit_during_a_hang_names_it
        a_kill_at_any_moment_leaves_every_launch_accounted_for
    );

    #[test]
    fn the_counts_are_cuptis_and_cupti_is_not_loaded() {
        let Some(_turn) = nvidia::turn() else { return };
        for scenario in [
            "library",
            "copies",
            "threads",
            "delegated",
            "ahead",
            "many_streams",
            "contexts",
            "overlap",
        ] {
            let run = Recording::of(program("light").arg(scenario).env("LD_DEBUG", "files"));
            let loaded = String::from_utf8_lossy(&run.output.stderr);
            assert!(loaded.contains("libcuda.so") && !loaded.contains("libcupti"), "{scenario}");
            let (light, full) = (run.sandbox.process(), process(&mut program("summary"), scenario));
            assert_nothing_is_missing(&light);
            for work in &full.work_totals {
                let name = full.operation_name(work.operation);
                assert_eq!(
                    total(&light, &name).launches,
                    total(&full, &name).launches,
                    "{scenario} {name}"
                );
            }
        }
    }

    #[test]
    fn the_memory_is_cuptis() {
        let Some(_turn) = nvidia::turn() else { return };
        for scenario in ["allocations", "library", "copies"] {
            let of = |mode| memory(&Recording::of(program(mode).arg(scenario)).sandbox.report());
            let light = of("light");
            assert!(!light.is_empty(), "{scenario}");
            assert_eq!(light, of("summary"), "{scenario}");
        }
    }

    #[test]
    fn device_times_are_cuptis_within_their_bounds() {
        let Some(_turn) = nvidia::turn() else { return };
        let [light, full] = ["light", "summary"].map(|mode| process(&mut program(mode), "lengths"));
        for name in ["tiny", "short", "varied", "long", "shared"] {
            let (light, full) = (total(&light, name), total(&full, name));
            println!("{name}: {light:?} against {}", full.ns);
            assert_eq!(light.launches, full.launches, "{name}");
            assert!(light.ns.abs_diff(full.ns) <= light.error_ns, "{name}");
            assert!(light.error_ns <= (full.ns / 4).max(2000 * full.launches), "{name}");
        }
    }

    #[test]
    fn a_graph_is_timed_whole() {
        let Some(mut program) = light() else { return };
        let process = process(&mut program, "graph");
        assert_eq!(
            ["(graph)", "even", "tick"].map(|it| total(&process, it).launches),
            [1000, 500, 0]
        );
    }

    #[test]
    fn a_failed_kernel_is_named() {
        let Some(mut program) = light() else { return };
        let report = Recording::of_any(program.arg("stuck_fault")).sandbox.report();
        let text = finding(&report, "gpu_fault").unwrap();
        assert!(text.starts_with("`bad`") && text.contains("`culprit`"), "{text}");
    }

    #[test]
    fn a_timeline_on_request_has_every_kernel_even_of_an_earlier_graph() {
        let Some(mut program) = light() else { return };
        let process = process(&mut program, "timeline_on_request");
        let [light, timeline] = ["light", "timeline"].map(|it| total(&process, it));
        assert_eq!([light.launches, timeline.launches, timeline.error_ns], [3 * 101, 2 * 110, 0]);
    }

    #[test]
    fn a_child_that_is_forked_before_cuda_starts_is_recorded() {
        let Some(mut program) = light() else { return };
        let run = Recording::of(program.arg("fork_before_cuda"));
        let run = run.sandbox.run();
        let launches = run.processes().map(|it| total(&it.unwrap(), "tick").launches);
        assert_eq!(Vec::from_iter(launches), [1, 1]);
    }
}
