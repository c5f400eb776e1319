//! The analysis as a library.

use crate::script::*;
use rocinstr_analysis::diff::{Subject, Verdict};
use rocinstr_analysis::{Cut, Diff, Error, Nanos, Report, Results, Run};
use rocinstr_tests::Sandbox;
use std::path::Path;
use std::process::Command;

fn open(sandbox: &Sandbox) -> Report {
    Report::open(sandbox.path().join("rocinstr-out")).unwrap()
}

/// Compiles the code, and keeps its text to be held against the manual's.
macro_rules! as_in_the_manual {
    ($($code:tt)*) => {
        $($code)*
        const EXAMPLES: &str = stringify!($($code)*);
    };
}

as_in_the_manual! {
    fn gemm_is_fast() -> Result<(), rocinstr_analysis::Error> {
        let report = rocinstr_analysis::Report::open("rocinstr-out")?;
        assert!(report.kernel("gemm")?.median()?.as_micros() < 2500);
        Ok(())
    }

    fn nothing_is_slower() -> Result<(), Box<dyn std::error::Error>> {
        use rocinstr_analysis::{Diff, Report, Results};

        let old = Results::from_json(&std::fs::read("baseline.json")?)?;
        let new = Report::open("rocinstr-out")?.results;
        let diff = Diff::new(&[old], &[new]);
        assert!(diff.passes(0.10)?, "{:#?}", diff.changes);
        Ok(())
    }
}

fn with_gemm(ns: u64) -> Sandbox {
    recorded(|it| (0..10).for_each(|_| it.call("step", |it| it.kernel(0, "_Z4gemmIfEvPT_i", ns))))
}

#[test]
fn the_manuals_examples_pass_on_a_fast_run_and_fail_on_a_slow_one() {
    const EXAMPLE: &str = "EXAMPLE_TO_RUN";
    // They read the current folder, so each runs in a child.
    match std::env::var(EXAMPLE).as_deref() {
        Ok("median") => return gemm_is_fast().unwrap(),
        Ok(_) => return nothing_is_slower().unwrap(),
        Err(_) => {}
    }
    let blocks = include_str!("../../../docs/analysis.md").split("```rust\n").skip(1);
    let manual: String = blocks.map(|block| block.split("```").next().unwrap()).collect();
    let squeezed = |code: &str| code.split_whitespace().collect::<String>();
    assert_eq!(squeezed(&manual), squeezed(EXAMPLES));

    let baseline = with_gemm(2 * MS).cli_text(&["report", "--format", "json"]);
    for (ns, passes) in [(2 * MS, true), (3 * MS, false)] {
        let sandbox = with_gemm(ns);
        std::fs::write(sandbox.path().join("baseline.json"), &baseline).unwrap();
        for example in ["median", "diff"] {
            let mut child = sandbox.command(std::env::current_exe().unwrap());
            let output = child.arg("the_manuals_examples").env(EXAMPLE, example).output().unwrap();
            assert_eq!(output.status.success(), passes, "{example}, {ns} ns: {output:?}");
        }
    }
}

#[test]
fn typed_results_are_those_of_the_json() {
    let sandbox = recorded(|it| {
        inference(it);
        (0..9).for_each(|_| it.call("walk", |it| it.leaf("walk", MS)));
    });
    let saved = Results::from_json(sandbox.cli_text(&["report", "--format", "json"]).as_bytes());
    let report = open(&sandbox);
    assert_eq!(saved.unwrap(), report.results);
    assert_eq!(report.function("sample").unwrap().median().unwrap().as_millis(), 9);
    assert_eq!(report.recursion.as_ref().unwrap()[0].name, "walk");
}

#[test]
fn a_question_with_no_answer_is_an_error() {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("rocinstr-out/run"), in_summary_mode(), inference);
    let report = open(&sandbox);
    assert!(matches!(report.kernel("gem"), Err(Error::NotFound { .. })));
    assert!(matches!(report.function("app"), Err(Error::Ambiguous { .. })));
    assert!(report.kernel("gemm").unwrap().median().is_ok());
    let stuck = recorded(|it| {
        let site = it.site(rocinstr_core::SiteKind::Span, "stuck");
        it.lane.enter(site, Default::default());
    });
    assert!(matches!(open(&stuck).function("stuck").unwrap().median(), Err(Error::NoTimes(_))));
    assert!(matches!(Results::from_json(b"{}"), Err(Error::NotAReport(_))));
}

#[test]
fn a_diff_names_what_got_slower() {
    let [old, new] = [2 * MS, 3 * MS].map(|ns| open(&with_gemm(ns)).results);
    let diff = Diff::new(&[old], &[new]);
    let kernel = diff.changes.iter().find(|it| it.subject == Subject::Kernel).unwrap();
    assert_eq!((kernel.verdict, kernel.change), (Verdict::Slower, 0.5));
    assert_eq!([0.4, 0.6].map(|limit| diff.passes(limit).unwrap()), [false, true]);
}

#[test]
fn the_reader_gives_the_totals_of_a_cut() {
    let sandbox = with_gemm(MS);
    let run = Run::open(sandbox.path().join("rocinstr-out")).unwrap();
    let cut = Cut { from: Some(Nanos(MS / 2)), to: Some(Nanos(3 * MS)), ..Cut::default() };
    let process = run.processes().next().unwrap().unwrap().cut(&cut, |_| {}).unwrap();
    assert_eq!(process.work_totals.iter().map(|it| it.total_ns).sum::<u64>(), 5 * MS / 2);
}

#[test]
fn its_build_has_no_database_command_line_or_vendor() {
    let mut tree = Command::new(env!("CARGO"));
    tree.args("tree --offline -p rocinstr-analysis -e normal --prefix none".split(' '));
    let output = tree.current_dir(Path::new(env!("CARGO_MANIFEST_DIR"))).output().unwrap();
    let crates = String::from_utf8_lossy(&output.stdout);
    assert!(crates.contains("rocinstr-core"), "{output:?}");
    for unwanted in ["sqlite", "clap", "console", "anyhow", "rocinstr-backends"] {
        assert!(
            !crates.lines().any(|it| it.split(' ').next().unwrap().contains(unwanted)),
            "{crates}"
        );
    }
}
