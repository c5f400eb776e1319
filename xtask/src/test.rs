//! Running every test.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::setup::ROCM_6;
use crate::shell::{self, cargo, list, root, texts};

/// The tests that run on each installation of ROCm.
const ON_EACH_ROCM: &str =
    "hip hip_memory hsa hsa_newer hsa_sdk amd_counters doctor markers replay";
/// Those that also run on each chip that the installation knows.
const ON_EACH_CHIP: &str = "hip hip_memory hsa";

pub fn run() -> Result<()> {
    // These run on the ROCm that `ROCM_PATH` names, or else on the system's, as gfx906.
    shell::run(&mut cargo("test --no-fail-fast --workspace"))?;
    builds(|_, features| !features.is_empty())?.iter_mut().try_for_each(shell::run)?;
    other_rigs()?;
    let features = "rocinstr-tests/cuda,rocinstr-tests/hsa,rocinstr-tests/replay";
    shell::run(&mut cargo(&format!("test --workspace --features {features} --doc manual")))?;
    models()
}

/// A command for each set of features that the chosen tests need. A back end changes what every
/// program in the build does, so each gets a build of its own.
fn builds(is_chosen: impl Fn(&str, &[&str]) -> bool) -> Result<Vec<Command>> {
    let mut by_features = BTreeMap::<String, String>::new();
    let tests = shell::package("Cargo.toml", "rocinstr-tests")?;
    for target in list(&tests["targets"]).filter(|target| texts(&target["kind"]) == ["test"]) {
        let required = texts(&target["required-features"]);
        if let Some(name) = target["name"].as_str().filter(|name| is_chosen(name, &required)) {
            let features: Vec<_> =
                required.iter().map(|it| format!("rocinstr-tests/{it}")).collect();
            *by_features.entry(features.join(",")).or_default() += &format!(" --test {name}");
        }
    }
    let command = |(features, tests)| {
        cargo(&format!("test --no-fail-fast --workspace --features={features} {tests}"))
    };
    Ok(by_features.into_iter().map(command).collect())
}

/// AMD's tests again: on the other chips, and on ROCm 6.3 unless `ROCM_PATH` names another.
fn other_rigs() -> Result<()> {
    let named = env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    let rocm = named.clone().unwrap_or_else(|| root().join(ROCM_6));
    // Debian's ROCm 5.2 knows one more chip.
    let mut rigs = vec![(named.as_ref(), "gfx90a", ON_EACH_CHIP)];
    if rocm.join("lib/libamdhip64.so").exists() && !rocm.join("lib/libamdhip64.so.5").exists() {
        let chips =
            [("gfx942", ON_EACH_ROCM), ("gfx1100", ON_EACH_CHIP), ("gfx1201", ON_EACH_CHIP)];
        rigs.extend(chips.map(|(chip, tests)| (Some(&rocm), chip, tests)));
    } else {
        eprintln!("skipped: newer chips need ROCm 6.3, from micromamba or in ROCM_PATH");
    }
    for (rocm, chip, tests) in rigs {
        let place = rocm.map_or("the system's ROCm".into(), |path| path.display().to_string());
        eprintln!("as {chip}, on {place}:");
        for mut command in builds(|name, _| tests.split(' ').any(|test| test == name))? {
            shell::run(command.envs(rocm.map(|path| ("ROCM_PATH", path))).env("RIG_CHIP", chip))?;
        }
    }
    Ok(())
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
