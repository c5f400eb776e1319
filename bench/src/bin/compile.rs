//! The time to build a program of 2,000 annotated functions, beside `tracing::instrument`, and a
//! span in a debug build.

use std::fs;
use std::path::Path;
use std::process::Command;

use rocinstr_bench::{interleaved, measure, median, rank, recording};

const FUNCTIONS: usize = 2000;
const ROUNDS: usize = 3;
/// The features whose components are part of every span.
const RECORDING: &str = match cfg!(feature = "everything") {
    true => "rocinstr/markers,rocinstr/perfetto-live,rocinstr/rocprofiler",
    false => "rocinstr/journal",
};

/// A name, the features of the program's package, and the attribute.
const CASES: [(&str, &str, &str); 4] = [
    ("no annotation", "", ""),
    ("`#[trace]`, no feature", "", "#[rocinstr::trace]"),
    ("`#[trace]`, recording", RECORDING, "#[rocinstr::trace]"),
    ("`#[tracing::instrument(skip_all)]`", "", "#[tracing::instrument(skip_all)]"),
];

/// Prints the nanoseconds of a span.
const SPAN_LOOP: &str = r#"
    #[rocinstr::trace]
    #[inline(never)]
    fn traced() {}

    fn main() {
        let (start, mut count) = (std::time::Instant::now(), 0);
        while count < 4_000_000 {
            traced();
            count += 1;
        }
        print!("{}", start.elapsed().as_nanos() as f64 / count as f64);
    }"#;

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

    let build = |profile, features, source: &str| {
        fs::write(package.join("src/main.rs"), source).unwrap();
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--profile", profile, "--features", features]);
        cargo.env("CARGO_INCREMENTAL", "0").current_dir(&package);
        cargo
    };
    let [debug, release] = ["dev", "release"].map(|profile| {
        let results = interleaved(&CASES, ROUNDS, |(_, features, attribute)| {
            // First the dependencies, which are not timed.
            measure(&mut build(profile, features, "fn main() {}"));
            // No cache may answer in the compiler's place.
            let mut cargo = build(profile, features, &program(attribute));
            measure(cargo.env("RUSTC_WRAPPER", "")).cpu.as_secs_f64()
        });
        results.into_iter().map(median).collect::<Vec<_>>()
    });
    println!("| 2,000 functions | debug, CPU s | release, CPU s |\n|---|--:|--:|");
    for (index, (name, ..)) in CASES.iter().enumerate() {
        println!("| {name} | {:.1} | {:.1} |", debug[index], release[index]);
    }
    for (profile, seconds) in [("debug", debug), ("release", release)] {
        let what = format!("building 2,000 functions, {profile}");
        rank(&what, seconds[2] / seconds[3], "`tracing::instrument`", Some(0.5));
    }

    let [debug, release] = [("dev", "debug"), ("release", "release")].map(|(profile, folder)| {
        measure(&mut build(profile, RECORDING, SPAN_LOOP));
        package.join("target").join(folder).join("many")
    });
    let mut results = interleaved(&[debug, release], 7, |program| {
        let out = tempfile::tempdir().unwrap();
        measure(&mut recording(program, out.path())).stdout.parse::<f64>().unwrap()
    });
    let [debug, release] = [0, 1].map(|at| median(results[at].drain(..)));
    println!(
        "\nA span takes {debug:.0} ns in a debug build, and {release:.1} ns in a release build."
    );
    rank("a span in a debug build", debug / release, "a release build", Some(10.0));
}
