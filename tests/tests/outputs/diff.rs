//! `diff` on runs with seeded noise.

use crate::script::*;
use rocinstr_core::format::{Definition, ProcessInfo, Usage};
use rocinstr_tests::Sandbox;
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
