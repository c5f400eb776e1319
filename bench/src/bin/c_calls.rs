//! A push and a pop from C, beside a Rust span. Each measurement is a fresh process's CPU time.

use std::path::Path;
use std::process::Command;

use rocinstr_bench::{interleaved, measure, median, rank, recording};

/// As in `push_pop.c`.
const SPANS: u32 = 10_000_000;
const ROUNDS: usize = 5;

#[rocinstr::trace]
#[inline(never)]
fn step() {}

fn main() {
    if std::env::args().len() > 1 {
        return (0..SPANS).for_each(|_| step());
    }
    let folder = tempfile::tempdir().unwrap();
    let (shared, archive) = (folder.path().join("shared"), folder.path().join("static"));
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let run =
        |command: &mut Command| assert!(command.current_dir(root).status().unwrap().success());
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--release", "-p", "rocinstr-capi"]);
    run(cargo.args(
        cfg!(feature = "everything")
            .then_some(["-p", "rocinstr", "--all-features"])
            .into_iter()
            .flatten(),
    ));
    for (program, library) in [(&shared, "librocinstr_capi.so"), (&archive, "librocinstr_capi.a")] {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-Irocinstr-capi/include", "bench/c/push_pop.c", "-o"]).arg(program);
        run(cc
            .arg(root.join("target/release").join(library))
            .args(["-pthread", "-ldl", "-lm", "-lstdc++"]));
    }
    let cases = [
        ("Rust span", &std::env::current_exe().unwrap(), Some("child")),
        ("C, static library", &archive, None),
        ("C, shared library", &shared, None),
        ("C, shared, 256 names in turn", &shared, Some("many")),
        ("C, shared, 256 names in one buffer", &shared, Some("copied")),
    ];
    let results = interleaved(&cases, ROUNDS, |(_, program, argument)| {
        let out = tempfile::tempdir().unwrap();
        let cpu = measure(recording(program, out.path()).args(argument)).cpu;
        cpu.as_nanos() as f64 / f64::from(SPANS)
    });
    let medians: Vec<f64> = results.into_iter().map(median).collect();
    println!("{:36}{:>8}{:>16}", "", "ns", "Rust spans");
    for ((name, ..), ns) in cases.iter().zip(&medians) {
        println!("{name:36}{ns:8.1}{:16.2}", ns / medians[0]);
    }
    for ((name, ..), ns) in cases.iter().zip(&medians).skip(1) {
        rank(name, ns / medians[0], "a Rust span", Some(2.0));
    }
}
