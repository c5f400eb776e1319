//! Programs with one planted bottleneck each, which the first finding must name; and some with none.

mod mixed;
mod on_gpu;
mod on_host;
mod switched;
mod unusual;

use crate::script::*;
use rocinstr_analysis::Report;
use rocinstr_tests::{Recorded, Sandbox};

const US: u64 = 1_000;

fn open(sandbox: &Sandbox) -> Report {
    Report::open(sandbox.path().join("rocinstr-out")).unwrap()
}

/// The first finding is of this kind, and has all these words.
#[track_caller]
fn assert_named(report: &Report, kind: &str, words: &[&str]) {
    let findings = &report.document.findings;
    let is_named = findings
        .first()
        .is_some_and(|it| it.kind == kind && words.iter().all(|word| it.text.contains(word)));
    assert!(is_named, "{findings:#?}\n{:#?}", report.steps);
}

#[track_caller]
fn planted(kind: &str, words: &[&str], script: impl FnOnce(&mut Script)) -> Report {
    let report = open(&recorded(script));
    assert_named(&report, kind, words);
    report
}

/// Runs one of the binary `planted`.
#[track_caller]
fn real(program: &str, kind: &str, words: &[&str]) -> Report {
    let run = Recorded::new(env!("CARGO_BIN_EXE_planted"), |it| it.arg(program)).succeeded();
    let report = open(&run);
    assert_named(&report, kind, words);
    report
}

#[track_caller]
fn assert_none(script: impl FnOnce(&mut Script)) {
    let findings = open(&recorded(script)).document.findings;
    assert!(findings.is_empty(), "{findings:#?}");
}

/// About `ns`, as a real time is: within a twentieth, and the same on every run.
fn about(it: &Script, ns: u64) -> u64 {
    ns - ns / 20 + fastrand::Rng::with_seed(it.now ^ ns).u64(..=ns / 10)
}

fn work(it: &mut Script, name: &str, ns: u64) {
    it.leaf(name, about(it, ns));
}
