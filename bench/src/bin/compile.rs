//! The time to build a program of 2,000 annotated functions, beside `tracing::instrument`.

use std::fs;
use std::path::Path;
use std::process::Command;

use rocinstr_bench::{interleaved, measure, median};

const FUNCTIONS: usize = 2000;
const ROUNDS: usize = 3;

/// A name, the features of the program's package, and the attribute.
const CASES: [(&str, &str, &str); 4] = [
    ("no annotation", "", ""),
    ("`#[trace]`, no feature", "", "#[rocinstr::trace]"),
    ("`#[trace]`, recording", "rocinstr/journal", "#[rocinstr::trace]"),
    ("`#[tracing::instrument(skip_all)]`", "", "#[tracing::instrument(skip_all)]"),
];

fn program(attribute: &str) -> String {
    let function =
        |n| format!("{attribute} #[inline(never)] fn f{n}(x: u64) -> u64 {{ x ^ {n} }}\n");
    let functions: String = (0..FUNCTIONS).map(function).collect();
    let calls: String = (0..FUNCTIONS).map(|n| format!("x = f{n}(x);\n")).collect();
    format!("{functions}fn main() {{ let mut x = std::hint::black_box(1);\n{calls}dbg!(x); }}")
}

fn main() {
    let bench = Path::new(env!("CARGO_MANIFEST_DIR"));
    let package = bench.join("target/compile");
    fs::create_dir_all(package.join("src")).unwrap();
    let manifest = format!(
        "[workspace]\n[package]\nname = 'many'\nedition = '2024'\n\
         [dependencies]\nrocinstr.path = {:?}\ntracing = '0.1'\n",
        bench.join("../rocinstr")
    );
    fs::write(package.join("Cargo.toml"), manifest).unwrap();

    let cpu_seconds = |profile, features, source: &str| {
        fs::write(package.join("src/main.rs"), source).unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--profile", profile, "--features", features]);
        // No cache may answer in the compiler's place.
        cargo.env("CARGO_INCREMENTAL", "0").env("RUSTC_WRAPPER", "");
        measure(cargo.current_dir(&package)).cpu.as_secs_f64()
    };
    let [debug, release] = ["dev", "release"].map(|profile| {
        let results = interleaved(&CASES, ROUNDS, |(_, features, attribute)| {
            // First the dependencies, which are not timed.
            cpu_seconds(profile, features, "fn main() {}");
            cpu_seconds(profile, features, &program(attribute))
        });
        results.into_iter().map(median).collect::<Vec<_>>()
    });
    println!("| 2,000 functions | debug, CPU s | release, CPU s |\n|---|--:|--:|");
    for (index, (name, ..)) in CASES.iter().enumerate() {
        println!("| {name} | {:.1} | {:.1} |", debug[index], release[index]);
    }
}
