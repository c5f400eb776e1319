//! Running the benchmarks in `bench/`.

use anyhow::{Context, Result};

use crate::shell::{self, cargo, list, texts};

/// What runs when no topic is named: all that needs no GPU and no other runtime.
const DEFAULT: &[&str] = &["spans", "reading"];

#[derive(clap::Args)]
pub struct Args {
    /// One of the programs in bench/src/bin
    topic: Option<String>,
    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let bench = shell::package("bench/Cargo.toml", "rocinstr-bench")?;
    let programs = || list(&bench["targets"]).filter(|target| texts(&target["kind"]) == ["bin"]);
    let topics = args.topic.as_deref().map_or(DEFAULT.to_vec(), |topic| vec![topic]);
    for topic in topics {
        let program = programs().find(|target| target["name"] == topic).with_context(|| {
            let names: Vec<_> = programs().filter_map(|target| target["name"].as_str()).collect();
            format!("no benchmark {topic:?}; there are {}", names.join(", "))
        })?;
        let features = texts(&program["required-features"]).join(",");
        let line = format!(
            "run --release --manifest-path bench/Cargo.toml --features={features} --bin {topic} --"
        );
        shell::run(cargo(&line).args(&args.arguments))?;
    }
    Ok(())
}
