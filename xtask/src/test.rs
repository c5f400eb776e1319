//! Running every test.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use rocinstr_skip::Need;

use crate::setup::ROCM_6;
use crate::shell::{self, cargo, list, root, texts};
use crate::skips::Skips;

/// The tests that run on each installation of ROCm.
const ON_EACH_ROCM: &str = "hip hip_graphs hip_memory hsa hsa_newer hsa_sdk amd_counters amd_sensors doctor markers replay";
/// Those that also run on each chip that the installation knows.
const ON_EACH_CHIP: &str = "hip hip_memory hsa";

/// The end-to-end tests of `--quick`: those that need no back end's feature and compile nothing.
const QUICK: &str = "annotations commands components flight_recorder killed layers outputs \
                     processes shapes tracing_layer";

#[derive(clap::Args)]
pub struct Args {
    /// Only the unit tests, and the end-to-end ones that are quick
    #[arg(long)]
    quick: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let skips = Skips::new()?;
    let steps = if args.quick { vec![quick()] } else { all(&skips)? };
    let run = |mut step| shell::run(skips.follow(&mut step)).err();
    let failures: Vec<_> = steps.into_iter().filter_map(run).map(|it| format!("{it:#}")).collect();
    skips.print()?;
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

fn quick() -> Command {
    let tests: String = QUICK.split_whitespace().map(|name| format!(" --test {name}")).collect();
    cargo(&format!("test --no-fail-fast --workspace --lib --test journal{tests}"))
}

fn all(skips: &Skips) -> Result<Vec<Command>> {
    // These run on the ROCm that `ROCM_PATH` names, or else on the system's, as gfx906.
    let mut steps = vec![cargo("test --no-fail-fast --workspace")];
    steps.extend(builds(|_, features| !features.is_empty())?);
    steps.extend(other_rigs(skips)?);
    let features = "rocinstr-tests/cuda,rocinstr-tests/hsa,rocinstr-tests/replay";
    steps.push(cargo(&format!("test --workspace --features {features} --doc manual")));
    steps.push(models());
    Ok(steps)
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
fn other_rigs(skips: &Skips) -> Result<Vec<Command>> {
    let named = env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    let rocm = named.clone().unwrap_or_else(|| root().join(ROCM_6));
    // Debian's ROCm 5.2 knows one more chip.
    let mut rigs = vec![(named.as_ref(), "gfx90a", ON_EACH_CHIP)];
    if rocm.join("lib/libamdhip64.so").exists() && !rocm.join("lib/libamdhip64.so.5").exists() {
        let chips =
            [("gfx942", ON_EACH_ROCM), ("gfx1100", ON_EACH_CHIP), ("gfx1201", ON_EACH_CHIP)];
        rigs.extend(chips.map(|(chip, tests)| (Some(&rocm), chip, tests)));
    } else {
        ensure!(!skips.requires(Need::Rocm6), "the newer chips need ROCm 6.3");
    }
    let mut steps = Vec::new();
    for (rocm, chip, tests) in rigs {
        for mut step in builds(|name, _| tests.split(' ').any(|test| test == name))? {
            step.envs(rocm.map(|path| ("ROCM_PATH", path))).env("RIG_CHIP", chip);
            steps.push(step);
        }
    }
    Ok(steps)
}

/// The loom models, in a folder of their own since the flag rebuilds everything.
fn models() -> Command {
    let packages = "-p rocinstr-core -p rocinstr-backends";
    let features = "rocinstr-core/record,rocinstr-core/read,\
                    rocinstr-backends/rocprofiler,rocinstr-backends/cuda";
    let arguments = format!(
        "test --release --lib --target-dir target/loom {packages} --features {features} loom"
    );
    let mut models = cargo(&arguments);
    models.env("RUSTFLAGS", "--cfg loom");
    models
}
