//! `diff` on runs with seeded noise.

use crate::script::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{Definition, ProcessInfo, Usage};
use rocinstr_tests::{Recorded, Sandbox};
use serde_json::Value;
use std::process::Output;

/// A run on a busy machine: each call varies by 6%, and one in twenty loses a time slice.
fn noisy(sandbox: &Sandbox, name: &str, seed: u64, cost: impl Fn(&str, usize) -> f64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let drift = 0.99 + 0.02 * random.f64();
    let mut time = |name: &str, step, ns: u64, can_be_preempted: bool| {
        let lost = if can_be_preempted && random.u8(..20) == 0 { random.u64(..3 * MS) } else { 0 };
        (ns as f64 * cost(name, step) * drift * (0.97 + 0.06 * random.f64())) as u64 + lost
    };
    record(&sandbox.path().join(name), Default::default(), |it| {
        it.call("main", |it| {
            it.leaf("load", time("load", 0, 100 * MS, true));
            for step in 0..200 {
                it.leaf("parse", time("parse", step, MS, true));
                it.leaf("emit", time("emit", step, MS / 10, true));
                it.call("launch", |it| it.kernel(0, "gemm", time("gemm", step, MS / 2, false)));
            }
        });
    });
}

fn slower(name: &'static str, factor: f64) -> impl Fn(&str, usize) -> f64 {
    move |called, _| if called == name { factor } else { 1.0 }
}

fn check(sandbox: &Sandbox, old: &str, new: &str) -> (Option<i32>, Vec<String>) {
    let Output { status, stdout, .. } =
        sandbox.cli(&["diff", old, new, "--fail-above", "10%", "--format", "json"]);
    let findings = columns(&serde_json::from_slice(&stdout).unwrap(), "findings", "text");
    (
        status.code(),
        findings.iter().filter_map(|text| Some(text.split('`').nth(1)?.into())).collect(),
    )
}

#[test]
fn runs_of_an_unchanged_program_pass() {
    let sandbox = Sandbox::default();
    (0..20).for_each(|seed| noisy(&sandbox, &seed.to_string(), seed, |_, _| 1.0));
    for seed in 1..20 {
        assert_eq!(check(&sandbox, &(seed - 1).to_string(), &seed.to_string()), (Some(0), vec![]));
    }
}

#[test]
fn a_planted_slowdown_fails_and_is_named() {
    let sandbox = Sandbox::default();
    noisy(&sandbox, "old", 0, |_, _| 1.0);
    for (seed, name) in (1..).zip(["parse", "emit", "gemm"].repeat(3)) {
        noisy(&sandbox, &seed.to_string(), seed, slower(name, 1.2));
        let (status, named) = check(&sandbox, "old", &seed.to_string());
        assert!(status == Some(1) && named.contains(&name.into()), "{name}: {named:?}");
        assert!(
            named.iter().all(|it| [name, "main", "launch"].contains(&it.as_str())),
            "{named:?}"
        );
        assert_eq!(check(&sandbox, &seed.to_string(), "old").0, Some(0), "faster is no failure");
    }
}

#[test]
fn a_function_that_is_called_once_can_fail() {
    let sandbox = Sandbox::default();
    for (name, load) in [("old", 100 * MS), ("same", 102 * MS), ("new", 120 * MS)] {
        record(&sandbox.path().join(name), Default::default(), |it| it.leaf("load", load));
    }
    assert_eq!(check(&sandbox, "old", "same"), (Some(0), vec![]));
    assert_eq!(check(&sandbox, "old", "new"), (Some(1), vec!["load".into()]));
}

fn preempted(it: &Script, cpu_ns: u64) {
    for (name, value) in [("cpu_time", cpu_ns as f64), ("involuntary_switches", 30.0)] {
        it.journal.define(&Definition::Usage(Usage {
            name: name.into(),
            unit: String::new(),
            value,
        }));
    }
}

#[test]
fn where_most_calls_are_delayed_the_quickest_show_a_slowdown() {
    let sandbox = Sandbox::default();
    for (seed, (name, ns)) in (0..).zip([("old", 2 * MS), ("same", 2 * MS), ("new", 2_400_000)]) {
        let mut random = fastrand::Rng::with_seed(seed);
        record(&sandbox.path().join(name), Default::default(), |it| {
            (0..40).for_each(|call| {
                it.leaf("poll", ns + if call % 5 == 0 { 0 } else { random.u64(..8 * MS) })
            });
            preempted(it, 40 * ns);
        });
    }
    assert_eq!(check(&sandbox, "old", "same"), (Some(0), vec![]));
    assert_eq!(check(&sandbox, "old", "new"), (Some(1), vec!["poll".into()]));
}

#[test]
fn time_lost_to_other_programs_is_noise() {
    let sandbox = Sandbox::default();
    for (name, wall, cpu) in [("old", 100, 100), ("preempted", 200, 100), ("slower", 200, 200)] {
        record(&sandbox.path().join(name), Default::default(), |it| {
            it.leaf("load", wall * MS);
            preempted(it, cpu * MS);
        });
    }
    let text = sandbox.cli_text(&["diff", "old", "preempted", "--fail-above", "10%"]);
    assert!(text.contains("may have lost 50% of its time"), "{text}");
    assert_eq!(check(&sandbox, "old", "slower"), (Some(1), vec!["load".into()]));
}

#[test]
fn a_slowdown_of_only_some_calls_is_seen() {
    let sandbox = Sandbox::default();
    noisy(&sandbox, "old", 0, |_, _| 1.0);
    noisy(
        &sandbox,
        "new",
        1,
        |name, step| if name == "parse" && step % 4 == 0 { 8.0 } else { 1.0 },
    );
    assert!(check(&sandbox, "old", "new").1.contains(&"parse".into()));
}

#[test]
fn the_spread_between_repeats_is_noise() {
    let sandbox = Sandbox::default();
    for (name, factor) in [("quick", 1.0), ("slow", 1.3), ("new", 1.28)] {
        noisy(&sandbox, name, 0, slower("parse", factor));
    }
    assert_eq!(check(&sandbox, "quick", "new").0, Some(1));
    sandbox.cli_text(&["diff", "quick", "new", "--also-old", "slow", "--fail-above", "10%"]);
}

#[test]
fn a_saved_report_or_a_database_is_a_baseline() {
    let sandbox = Sandbox::default();
    noisy(&sandbox, "old", 0, |_, _| 1.0);
    noisy(&sandbox, "new", 1, slower("emit", 1.2));
    let json = sandbox.cli_text(&["report", "old", "--format", "json"]);
    // As PowerShell's `>` saves it.
    let utf16: Vec<u8> = format!("\u{feff}{}", json.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    std::fs::write(sandbox.path().join("old.JSON"), utf16).unwrap();
    sandbox.cli_text(&["convert", "old", "-o", "old.db"]);
    for old in ["old.JSON", "old.db"] {
        assert_eq!(check(&sandbox, old, "new"), (Some(1), vec!["emit".into()]));
    }
}

#[test]
fn added_and_removed_in_markdown() {
    let sandbox = Sandbox::default();
    for (run, names) in
        [("old", ["kept", "gone"]), ("new", ["kept", "fresh"]), ("other", ["a", "b"])]
    {
        record(&sandbox.path().join(run), Default::default(), |it| {
            names.iter().for_each(|name| it.leaf(name, MS))
        });
    }
    let markdown = sandbox.cli_text(&["diff", "old", "new", "--format", "md"]);
    let table = "| name | kind | calls | total | mean |\n| :-- | :-- | --: | --: | --: |\n";
    assert!(
        markdown.contains(&format!("### Added\n\n{table}| `fresh` | function | 1 | 1.00 ms |")),
        "{markdown}"
    );
    assert!(markdown.contains(&format!("### Removed\n\n{table}| `gone` |")), "{markdown}");
    // With nothing to compare, a check must not pass.
    assert_eq!(
        sandbox.cli(&["diff", "old", "other", "--fail-above", "10%"]).status.code(),
        Some(2)
    );
}

/// Forty walks of a tree. Each has its own luck, which all of its nested calls share.
fn recursive(sandbox: &Sandbox, name: &str, info: ProcessInfo, seed: u64, [visit, leaf]: [u64; 2]) {
    fn walk(it: &mut Script, depth: u32, luck: f64, [visit, leaf]: [u64; 2]) {
        it.call(["even", "odd"][depth as usize % 2], |it| {
            it.now += (luck * if depth % 2 == 1 { visit } else { 1000 } as f64) as u64;
            match depth {
                0 => it.now += (luck * leaf as f64) as u64,
                _ => (0..2).for_each(|_| walk(it, depth - 1, luck, [visit, leaf])),
            }
        });
    }
    let mut random = fastrand::Rng::with_seed(seed);
    record(&sandbox.path().join(name), info, |it| {
        (0..40).for_each(|_| walk(it, 6, 0.9 + 0.2 * random.f64(), [visit, leaf]));
    });
}

#[test]
fn recursion_is_the_same_until_a_slowdown_is_planted_inside_it() {
    for info in [ProcessInfo::default(), in_summary_mode()] {
        let sandbox = Sandbox::default();
        recursive(&sandbox, "old", info.clone(), 0, [50_000, 50_000]);
        for seed in 1..5 {
            recursive(&sandbox, &seed.to_string(), info.clone(), seed, [50_000, 50_000]);
            assert_eq!(check(&sandbox, "old", &seed.to_string()), (Some(0), vec![]));
        }
        for (name, costs) in [("leaves", [50_000, 70_000]), ("middle", [80_000, 50_000])] {
            recursive(&sandbox, name, info.clone(), 9, costs);
            let (status, named) = check(&sandbox, "old", name);
            assert_eq!((status, sorted(named)), (Some(1), vec!["even".into(), "odd".into()]));
        }
    }
}

#[test]
fn the_same_work_at_another_depth_is_no_change() {
    fn descend(it: &mut Script, levels: u32) {
        it.call(
            "descend",
            |it| if levels > 1 { descend(it, levels - 1) } else { it.now += 5 * MS },
        );
    }
    let sandbox = Sandbox::default();
    for (name, levels) in [("shallow", 2), ("deep", 50)] {
        record(&sandbox.path().join(name), Default::default(), |it| {
            (0..20).for_each(|_| descend(it, levels))
        });
    }
    assert_eq!(check(&sandbox, "deep", "shallow"), (Some(0), vec![]));
    assert_eq!(check(&sandbox, "shallow", "deep"), (Some(0), vec![]));

    // A baseline that 0.1 saved counts every call, so then both sides must.
    let mut baseline = report(&sandbox, &["deep"]);
    baseline.as_object_mut().unwrap().remove("recursion");
    baseline["functions"][0].as_object_mut().unwrap().retain(|key, _| !key.starts_with("outer_"));
    std::fs::write(sandbox.path().join("old.json"), baseline.to_string()).unwrap();
    assert_eq!(check(&sandbox, "old.json", "deep"), (Some(0), vec![]));
}

fn diff(sandbox: &Sandbox, old: &str, new: &str) -> Value {
    let output = sandbox.cli(&["diff", old, new, "--fail-above", "10%", "--format", "json"]);
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Each row that is not the same, or has a reason to be.
fn notable(diff: &Value) -> Vec<String> {
    let mut rows = columns(diff, "changes", "name kind verdict why_same");
    rows.retain(|row| !row.ends_with("|same|null"));
    sorted(rows)
}

/// Two runs of one script, which is told whether it is the new one.
fn pair(script: impl Fn(&mut Script, bool)) -> Sandbox {
    let sandbox = Sandbox::default();
    for name in ["old", "new"] {
        record(&sandbox.path().join(name), Default::default(), |it| script(it, name == "new"));
    }
    sandbox
}

#[test]
fn a_slower_start_up_fails_only_if_it_is_asked_for() {
    let sandbox = pair(|it, is_new| {
        let slow = if is_new { 3 } else { 1 };
        it.call("main", |it| {
            it.leaf("load", slow * 100 * MS);
            (0..40).for_each(|step| it.leaf("step", if step < slow { 50 * MS } else { MS }));
        });
    });
    let diff = diff(&sandbox, "old", "new");
    assert_eq!(notable(&diff), ["load|function|same|start-up", "main|function|same|start-up"]);
    assert_eq!(columns(&diff, "findings", "kind"), ["counts_as_same"]);
    assert_eq!((&diff["result"], &diff["new_step_ns"]), (&"passed".into(), &MS.into()));
    let within = sandbox.cli(&["diff", "old", "new", "--within", "load", "--fail-above", "10%"]);
    assert_eq!(within.status.code(), Some(1));
}

#[test]
fn more_steps_slow_their_caller_and_time_between_them_slows_the_step() {
    let run = |it: &mut Script, steps, pause_ns| {
        it.call("solve", |it| {
            for _ in 0..steps {
                it.leaf("iterate", MS);
                it.now += pause_ns;
            }
        })
    };
    let more = pair(|it, is_new| run(it, if is_new { 120 } else { 100 }, 0));
    assert_eq!(notable(&diff(&more, "old", "new")), ["solve|function|slower|null"]);
    let later = pair(|it, is_new| run(it, 100, if is_new { MS / 5 } else { 0 }));
    assert_eq!(diff(&later, "old", "new")["findings"][0]["kind"], "above_limit");
    assert!(notable(&diff(&later, "old", "new")).contains(&"(step)|step|slower|null".into()));
}

#[test]
fn a_loop_before_the_steady_state_is_compared_too() {
    let sandbox = pair(|it, is_new| {
        (0..50).for_each(|_| it.leaf("index", if is_new { 6 * MS / 5 } else { MS }));
        (0..300).for_each(|_| it.leaf("query", MS));
    });
    assert_eq!(check(&sandbox, "old", "new"), (Some(1), vec!["index".into()]));
}

#[test]
fn waiting_for_the_gpu_is_no_regression_and_work_beside_it_is() {
    let run = |it: &mut Script, kernel_ns, own_ns, has_span| {
        for _ in 0..40 {
            it.call("launch", |it| it.kernel(0, "gemm", kernel_ns));
            it.call("fetch", |it| {
                match has_span {
                    true => it.synchronize(),
                    false => it.now = it.streams[0].1,
                }
                it.now += own_ns;
            });
        }
    };
    let on_device = ["(step)|step", "gemm|kernel", "launch|function, on device"];
    let on_device = on_device.map(|row| format!("{row}|slower|null"));
    for has_span in [true, false] {
        let sandbox =
            pair(|it, is_new| run(it, if is_new { 12 * MS } else { 10 * MS }, MS, has_span));
        let mut rows = notable(&diff(&sandbox, "old", "new"));
        rows.retain(|row| has_span || row != "fetch|function|same|waits for GPU");
        assert_eq!(rows, on_device);
    }
    let sandbox = pair(|it, is_new| run(it, 10 * MS, if is_new { 6 * MS / 5 } else { MS }, true));
    assert_eq!(check(&sandbox, "old", "new"), (Some(1), vec!["fetch".into()]));
}

#[test]
fn a_host_that_gets_quicker_is_not_blamed_for_waiting_longer() {
    let sandbox = pair(|it, is_new| {
        for _ in 0..40 {
            it.kernel(0, "gemm", 10 * MS);
            it.leaf("prepare", if is_new { MS } else { 8 * MS });
            it.call("fetch", |it| {
                it.span(SiteKind::Wait, "hipMemcpy", |it| it.now = it.streams[0].1)
            });
        }
    });
    assert_eq!(notable(&diff(&sandbox, "old", "new")), ["prepare|function|faster|null"]);
}

#[test]
fn a_lower_clock_is_told_of_and_excuses_as_much_as_it_explains() {
    for (share, result) in [(0.5, "passed"), (0.6, "failed")] {
        let sandbox = pair(|it, is_new| match is_new {
            true => crate::cards::at_clock(it, 20, share, 1600.0),
            false => crate::cards::at_clock(it, 20, 0.5, 2000.0),
        });
        let diff = diff(&sandbox, "old", "new");
        let told = "clock went from 2,000 MHz to 1,600 MHz (-20.0%)";
        assert!(
            diff["result"] == result && diff["findings"].to_string().contains(told),
            "{diff:#}"
        );
        assert_eq!(notable(&diff).contains(&"gemm|kernel|same|clocks".into()), result == "passed");
    }
}

#[test]
fn on_a_machine_whose_speed_swings_the_other_functions_show_it() {
    let run = |it: &mut Script, seed, factor: f64| {
        let (mut random, mut speed) = (fastrand::Rng::with_seed(seed), 1.0);
        for step in 0..160 {
            if step % 10 == 0 {
                speed = 1.0 + 0.7 * random.f64();
            }
            it.leaf("parse", (300e3 * speed * factor) as u64);
            it.leaf("emit", (500e3 * speed) as u64);
        }
    };
    for seed in 1..6 {
        let equal = pair(|it, is_new| run(it, if is_new { seed } else { 0 }, 1.0));
        assert_eq!(check(&equal, "old", "new"), (Some(0), vec![]));
        let slower = pair(|it, is_new| if is_new { run(it, seed, 1.3) } else { run(it, 0, 1.0) });
        assert_eq!(check(&slower, "old", "new"), (Some(1), vec!["parse".into()]), "{seed}");
    }
}

#[test]
fn calls_of_many_sizes_are_compared_size_for_size() {
    let sandbox = pair(|it, is_new| {
        let mut sizes = fastrand::Rng::with_seed(1);
        (0..100)
            .for_each(|_| it.leaf("serve", sizes.u64(10..1000) * if is_new { 1200 } else { 1000 }));
    });
    assert_eq!(check(&sandbox, "old", "new"), (Some(1), vec!["serve".into()]));
}

#[test]
fn another_program_on_the_gpu_is_told_of_and_is_no_regression() {
    let sandbox = pair(|it, is_new| {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            it.call("layer", |it| {
                for kernel in ["norm", "gemm", "softmax", "add"] {
                    it.kernel(
                        0,
                        kernel,
                        MS / 5 + if is_new && random.u8(..10) == 0 { MS } else { 0 },
                    );
                }
                it.synchronize();
            });
        }
    });
    let diff = diff(&sandbox, "old", "new");
    assert_eq!(diff["result"], "passed", "{diff:#}");
    assert_eq!(columns(&diff, "findings", "kind")[0], "shared_device");
}

#[test]
fn a_run_too_long_to_keep_whole_is_compared_by_a_sample() {
    let sandbox = pair(|it, is_new| {
        for step in 0..120_000 {
            it.leaf("hash", 1000 + step % 7 * 100);
            it.leaf("probe", (500 + step % 5 * 100) * if is_new { 6 } else { 5 } / 5);
        }
    });
    assert_eq!(check(&sandbox, "old", "new"), (Some(1), vec!["probe".into()]));
}

#[test]
fn a_real_wait_for_a_core_is_left_out_of_the_times_that_are_compared() {
    let run = || Recorded::new(env!("CARGO_BIN_EXE_planted"), |it| it.arg("crowded")).succeeded();
    // A first run can block while its code is read from the disk, which leaves the wait unknown.
    run();
    let report = run().report();
    let mean_ms = |table: &str, column: &str| {
        let row = report[table].as_array().unwrap().iter().find(|it| it["kind"] != "step").unwrap();
        let ns = row[column].as_f64().unwrap_or_else(|| panic!("no {column} in {report:#}"));
        ns / row["calls"].as_f64().unwrap() / MS as f64
    };
    assert!(mean_ms("functions", "total_ns") > 15.0);
    assert!(mean_ms("steady_times", "core_wait_ns") > 5.0);
    assert!((9.5..12.0).contains(&mean_ms("steady_times", "total_ns")), "{report:#}");
}
