//! Running every test.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::shell::{self, cargo, list, texts};

pub fn run() -> Result<()> {
    shell::run(&mut cargo("test --no-fail-fast --workspace"))?;
    // A back end changes what every program in the build does, so each gets a build of its own.
    let mut by_features = BTreeMap::<String, String>::new();
    let tests = shell::package("Cargo.toml", "rocinstr-tests")?;
    for target in list(&tests["targets"]).filter(|target| texts(&target["kind"]) == ["test"]) {
        let required = texts(&target["required-features"]).into_iter();
        let features: Vec<_> =
            required.map(|feature| format!("rocinstr-tests/{feature}")).collect();
        if let (false, Some(name)) = (features.is_empty(), target["name"].as_str()) {
            *by_features.entry(features.join(",")).or_default() += &format!(" --test {name}");
        }
    }
    for (features, tests) in by_features {
        shell::run(&mut cargo(&format!(
            "test --no-fail-fast --workspace --features {features} {tests}"
        )))?;
    }
    let features = "rocinstr-tests/cuda,rocinstr-tests/hsa,rocinstr-tests/replay";
    shell::run(&mut cargo(&format!("test --workspace --features {features} --doc manual")))?;
    models()
}

/// The loom models, in a folder of their own since the flag rebuilds everything.
fn models() -> Result<()> {
    let packages = "-p rocinstr-core -p rocinstr-backends";
    let features = "rocinstr-core/record,rocinstr-core/read,rocinstr-backends/rocprofiler";
    let arguments = format!(
        "test --release --lib --target-dir target/loom {packages} --features {features} loom"
    );
    shell::run(cargo(&arguments).env("RUSTFLAGS", "--cfg loom"))
}
