//! The numbers of a report.

use crate::script::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{Definition, ProcessInfo, Ticks, Work};
use rocinstr_core::writer::Task;
use rocinstr_tests::Sandbox;

#[test]
fn device_time_goes_to_the_stack_that_launched_it() {
    let report = recorded(inference).report();
    assert_eq!(
        columns(&report, "call_tree", "depth name calls total_ns self_ns device_ns")[..6],
        [
            "0|app::main|1|36500070|0|9500000",
            "1|app::sample|3|27000000|27000000|0",
            "1|app::decode|3|9000060|60|9000000",
            "2|hipDeviceSynchronize|3|8994000|8994000|0",
            "2|app::matmul|3|3000|0|6000000",
            "3|hipLaunchKernel|3|3000|3000|6000000",
        ]
    );
    assert_eq!(
        columns(
            &report,
            "kernels",
            "name launches device_ns p50_ns gb_per_s flop_per_s launched_by"
        ),
        [
            "gemm<float>(float*, int)|3|6000000|2000000|20.0|40000000000000.0|app::matmul",
            "add|3|3000000|1000000|1200.0|100000000000.0|app::add",
        ]
    );
    assert_eq!(
        columns(&report, "copies", "name bytes gb_per_s"),
        ["copy host to device|8000000|16.0"]
    );
    assert_eq!(
        columns(&report, "blocked", "function total_ns"),
        ["app::decode|8994000", "app::load|500000"]
    );
    assert_eq!(columns(&report, "counters", "name count mean last"), ["tokens|3|1.0|2.0"]);
    assert_eq!(columns(&report, "never_hit", "name"), ["app::unused"]);
    assert_eq!(report["dropped"], 0);
}

#[test]
fn work_that_overlaps_is_busy_time_once() {
    let report = recorded(|it| {
        it.kernel(0, "a", 10 * MS);
        it.now += 4 * MS;
        it.call("launch", |it| it.kernel(1, "b", 10 * MS));
        it.leaf("think", 13 * MS);
        it.leaf("write", MS);
        it.call("launch", |it| it.kernel(0, "b", 2 * MS));
    })
    .report();
    assert_eq!(
        columns(&report, "devices", "busy_ns idle_ns device_ns"),
        ["16000000|4000000|22000000"]
    );
    assert_eq!(columns(&report, "idle_causes", "name idle_ns"), ["think|3000000", "write|1000000"]);
    assert_eq!(
        columns(&report, "idle_gaps", "start_ns idle_ns function share"),
        ["14000000|4000000|think|0.75"]
    );
    assert_eq!(report["outside_device_ns"], 10 * MS);
    assert_eq!(report["outside_host_share"], 0.3);
}

#[test]
fn past_the_limit_on_gaps_their_causes_are_estimated() {
    let report = recorded(|it| {
        let [sample, emit] = ["sample", "emit"].map(|name| it.site(SiteKind::Span, name));
        let kernel = it.work(0, "k", 0);
        for step in 0..=300_000 {
            let (start, end) = (Ticks(it.now), Ticks(it.now + 100));
            it.lane.device_work(&Work { start, end, ..kernel }, start);
            let frame = it.lane.enter(if step % 4 == 0 { emit } else { sample }, end).unwrap();
            it.now += 1100;
            it.lane.leave(frame, Ticks(it.now));
        }
    })
    .report();
    assert_eq!(columns(&report, "devices", "idle_ns"), ["300000000"]);
    assert_eq!(columns(&report, "idle_causes", "name"), ["sample", "emit"]);
    assert!((report["idle_causes"][0]["share"].as_f64().unwrap() - 0.75).abs() < 0.01);
}

#[test]
fn a_gap_is_laid_against_the_thread_that_ends_it() {
    let report = recorded(|it| {
        it.kernel(0, "a", MS);
        it.call("join", |it| {
            it.on_thread(7, |it| {
                it.leaf("tokenize", 5 * MS);
                it.kernel(0, "a", MS);
            });
        });
    })
    .report();
    assert_eq!(columns(&report, "idle_causes", "name idle_ns"), ["tokenize|4000000"]);
}

#[test]
fn peak_memory_is_split_among_those_who_held_it_then() {
    let report = recorded(|it| {
        it.call("weights", |it| it.memory(false, 1, 600));
        it.call("early", |it| it.memory(false, 2, 300));
        it.call("cache", |it| it.memory(true, 2, 300));
        it.call("cache", |it| it.memory(false, 3, 400));
        it.call("cache", |it| it.memory(true, 3, 400));
        it.call("late", |it| it.memory(false, 3, 100));
    })
    .report();
    assert_eq!(
        columns(&report, "memory", "device peak_bytes peak_at_ns unfreed_bytes"),
        ["GPU 0|1000|30|700"]
    );
    assert_eq!(columns(&report, "memory_at_peak", "function bytes"), ["weights|600", "cache|400"]);
    assert_eq!(columns(&report, "metrics", "name"), [""; 0]);
}

#[test]
fn without_a_timeline_allocations_are_metrics() {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("rocinstr-out"), in_summary_mode(), |it| {
        it.call("weights", |it| it.memory(false, 1, 600))
    });
    assert_eq!(
        columns(&sandbox.report(), "metrics", "name function count"),
        ["runtime allocations|weights|1"]
    );
}

#[test]
fn recursion_counts_once() {
    let report = recorded(|it| {
        it.call("even", |it| {
            it.now += 1;
            it.call("odd", |it| {
                it.call("even", |it| {
                    it.kernel(0, "k", 500);
                    it.leaf("odd", 10);
                })
            });
        });
    })
    .report();
    let rows = columns(&report, "functions", "name calls total_ns self_ns device_ns");
    assert_eq!(rows, ["odd|2|10|10|500", "even|2|11|1|500"]);
}

#[test]
fn a_future_has_busy_and_waiting_time() {
    let report = recorded(|it| {
        let (site, mut task) = (it.site(SiteKind::Async, "fetch"), Task::new());
        for start in [0, 100] {
            let frame = it.lane.resume(&mut task, site, Ticks(start)).unwrap();
            it.lane.pause(&mut task, frame, Ticks(start + 5));
        }
        it.lane.finish(&mut task, false, Ticks(105));
    })
    .report();
    assert_eq!(
        columns(&report, "functions", "calls total_ns waiting_ns mean_ns p50_ns"),
        ["1|10|95|105|105"]
    );
}

#[test]
fn counted_launches_give_counters_and_no_time() {
    let report = recorded(|it| {
        it.annotated_kernel("app::add", "add", 1000, (8000.0, 1000.0));
        it.counted_kernel("add", 90_000, &[("SQ_WAVES", [3.0, 5.0])]);
    })
    .report();
    assert_eq!(
        columns(&report, "kernels", "launches counted device_ns mean_ns gb_per_s"),
        ["2|1|1000|1000|8.0"]
    );
    assert_eq!(
        columns(&report, "hardware_counters", "kernel name value configuration flag"),
        ["add|SQ_WAVES|8.0|4,2 × 64|null"]
    );
    assert_eq!(
        columns(&report, "hardware_units", "position value"),
        ["shader_engine 0|3.0", "shader_engine 1|5.0"]
    );
}

#[test]
fn a_load_that_two_kernels_share_is_given_to_neither() {
    let report = recorded(|it| {
        it.span(SiteKind::Kernel, "gemm", |it| {
            it.lane.measure(None, &rocinstr_core::writer::FLOPS, 4000.0);
            it.kernel(0, "split", 3000);
            it.kernel(0, "reduce", 1000);
        });
    })
    .report();
    assert_eq!(columns(&report, "kernels", "flop_per_s"), ["null", "null"]);
    assert_eq!(
        columns(&report, "annotated_kernels", "name launches flop_per_s"),
        ["gemm|2|1000000000.0"]
    );
}

#[test]
fn summary_mode_has_the_totals_and_percentiles_and_leaves_the_rest_empty() {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("summary"), in_summary_mode(), inference);
    let (summary, timeline) = (report(&sandbox, &["summary"]), recorded(inference).report());
    assert_eq!(summary["call_tree"], timeline["call_tree"]);
    assert_eq!(columns(&summary, "kernels", "gb_per_s"), ["20.0", "1200.0"]);
    for table in ["kernels", "functions", "api_calls"] {
        let rows = |report: &serde_json::Value| report[table].as_array().unwrap().clone();
        for (binned, exact) in rows(&summary).iter().zip(rows(&timeline)) {
            assert_eq!((&binned["binned"], &exact["binned"]), (&exact["samples"], &0.into()));
            for key in ["p50_ns", "p99_ns"] {
                let [binned, exact] = [binned, &exact].map(|row| row[key].as_f64().unwrap());
                assert!((binned - exact).abs() <= 0.0625 * exact, "{binned} for {exact}");
            }
        }
    }
    assert_eq!(columns(&summary, "devices", "busy_ns device_ns"), ["null|9500000"]);
    assert_eq!(sandbox.cli(&["report", "summary", "--from", "1ms"]).status.code(), Some(2));
}

#[test]
fn processes_add_up_and_keep_their_own_devices() {
    let sandbox = Sandbox::default();
    for rank in [0, 1] {
        record(
            &sandbox.path().join("job"),
            ProcessInfo { rank: Some(rank), ..Default::default() },
            inference,
        );
    }
    let report = report(&sandbox, &["job"]);
    assert_eq!(columns(&report, "kernels", "launches device_ns"), ["6|12000000", "6|6000000"]);
    assert_eq!(
        columns(&report, "devices", "name busy_ns"),
        ["GPU 0 of rank 0|9500000", "GPU 0 of rank 1|9500000"]
    );
}

#[test]
fn a_cut_is_counted_afresh() {
    let sandbox = recorded(|it| {
        it.call("main", |it| {
            (0..10).for_each(|_| {
                it.call("step", |it| {
                    it.kernel(0, "k", MS / 2);
                    it.leaf("inner", MS);
                })
            })
        });
    });
    let cut = report(&sandbox, &["--from", "2.25ms", "--to", "4.75ms", "--filter", "-step"]);
    assert_eq!(
        columns(&cut, "call_tree", "depth name calls total_ns"),
        ["0|main|1|2500000", "1|inner|3|2500000"]
    );
    let cut = report(&sandbox, &["--from", "2.25ms", "--to", "4.75ms"]);
    assert_eq!(columns(&cut, "kernels", "launches device_ns"), ["3|1250000"]);
    assert_eq!(cut["wall_ns"], 2_500_000);
}

#[test]
fn text_fits_the_terminal() {
    let sandbox = recorded(|it| {
        inference(it);
        it.call(&"很长的名字::".repeat(40), |it| it.kernel(0, &"kernel_".repeat(90), 50 * MS));
    });
    for width in [20, 40, 80, 120, 400] {
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_cli"));
        let output = command.arg("report").env("COLUMNS", width.to_string()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let widest = text.lines().map(console::measure_text_width).max().unwrap();
        assert!(widest <= width && widest > width * 3 / 4, "{widest} of {width}:\n{text}");
    }
}

#[test]
fn a_long_note_is_wrapped_and_not_cut() {
    let text = (0..60).map(|word| format!("word{word}")).collect::<Vec<_>>().join(" ");
    let note = Definition::Note { topic: "hsa".into(), text: text.as_str().into() };
    let shown = recorded(|it| _ = it.journal.define(&note)).cli_text(&["report"]);
    assert!(shown.replace("\n  ", " ").contains(&format!("- hsa: {text}\n")), "{shown}");
}

#[test]
fn one_table_on_request() {
    let sandbox = recorded(inference);
    let csv = sandbox.cli_text(&["report", "--format", "CSV", "--table", "Never-Hit"]);
    assert_eq!(csv, "table,name,source\nnever_hit,app::unused,app.rs:10\n");
    let refused = sandbox.cli(&["report", "--table", "kernals"]);
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("kernels, "));
}

#[test]
fn an_empty_table_on_request_is_said_to_be_empty() {
    let output = recorded(inference).cli(&["report", "--table", "kernels,marks"]);
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stderr), "warning: the table marks has no rows\n");
}

#[test]
fn what_ran_outside_a_cut_was_still_hit() {
    let sandbox = recorded(inference);
    for cut in [["--from", "30ms"], ["--to", "1us"]] {
        assert_eq!(columns(&report(&sandbox, &cut), "never_hit", "name"), ["app::unused"]);
    }
}

#[test]
fn a_first_report_with_no_run_or_of_a_trace_says_what_to_do() {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path().join("app.pftrace"), [10; 8192]).unwrap();
    for (arguments, advice) in
        [(&["report"][..], "run a program"), (&["report", "app.pftrace"], "give the run")]
    {
        let output = sandbox.cli(arguments);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(advice), "{output:?}");
    }
}

#[test]
fn kernels_that_differ_in_the_middle_of_their_names_look_different() {
    let sandbox = recorded(|it| {
        for order in ["nn", "tn"] {
            let (start, end) = ("sm80_xmma_gemm_f32".repeat(5), "_execute_kernel".repeat(5));
            it.kernel(0, &format!("{start}_{order}{end}"), MS);
        }
    });
    let text = sandbox.cli_text(&["report", "--table", "kernels"]);
    assert!(text.contains("…nn…") && text.contains("…tn…"), "{text}");
}

#[test]
fn the_default_folder_is_read_as_the_program_reads_it() {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("my runs/run"), ProcessInfo::default(), inference);
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_cli"));
    let output = command.arg("report").env("ROCINSTR_OUT", "\"my runs\"\r").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("app::decode"), "{output:?}");
}

#[test]
fn a_cut_that_is_probably_a_slip_gets_a_warning() {
    let sandbox = recorded(inference);
    let said = |cut: &[&str]| String::from_utf8(sandbox.cli(&[&["report"], cut].concat()).stderr);
    assert_eq!(said(&["--filter", "decode,-gemm", "--from", "20ms"]).unwrap(), "");
    assert_eq!(
        said(&["--filter", "decode,smaple", "--from", "20"]).unwrap(),
        "warning: --from is 20.0 s, but the run ends at 36.5 ms\n\
         warning: --filter \"smaple\" matches no function, category or kernel\n"
    );
}
