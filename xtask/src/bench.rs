//! Running the benchmarks in `bench/`, and ranking what they find.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo, list, root, texts};

#[derive(clap::Args)]
pub struct Args {
    /// Build rocinstr with every feature on
    #[arg(long)]
    all_features: bool,
    /// One of the programs in bench/src/bin; by default, all
    topic: Option<String>,
    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let bench = shell::package("bench/Cargo.toml", "rocinstr-bench")?;
    let programs = list(&bench["targets"]).filter(|target| texts(&target["kind"]) == ["bin"]);
    let mut topics: Vec<_> = programs
        .filter_map(|target| Some((target["name"].as_str()?, texts(&target["required-features"]))))
        .collect();
    if let Some(chosen) = &args.topic {
        let names = topics.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        topics.retain(|(name, _)| name == chosen);
        ensure!(!topics.is_empty(), "no benchmark {chosen:?}; there are {names}");
    }
    let ranking = root().join("target/bench-ranking.tsv");
    fs::create_dir_all(root().join("target")).and_then(|()| fs::write(&ranking, ""))?;
    let mut failed = Vec::new();
    for (name, mut features) in topics {
        features.extend(args.all_features.then_some("everything"));
        let features = features.join(",");
        let mut program = cargo(&format!(
            "run --quiet --release --manifest-path bench/Cargo.toml --features={features} --bin {name} --"
        ));
        println!("\n## {name}\n");
        let outcome = shell::run(program.args(&args.arguments).env("BENCH_RANKING", &ranking));
        failed.extend(outcome.is_err().then_some(name));
    }
    print_ranking(&fs::read_to_string(ranking)?)?;
    ensure!(failed.is_empty(), "these benchmarks failed: {}", failed.join(", "));
    Ok(())
}

/// One comparison, as `rocinstr_bench::rank` writes it.
struct Gap<'a> {
    what: &'a str,
    ratio: f64,
    against: &'a str,
    target: Option<f64>,
}

impl<'a> Gap<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let [what, ratio, against, target] = Vec::from_iter(line.split('\t')).try_into().ok()?;
        Some(Self { what, ratio: ratio.parse().ok()?, against, target: target.parse().ok() })
    }

    fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| self.ratio > target)
    }
}

/// Missed targets first, then the widest gaps.
fn print_ranking(lines: &str) -> Result<()> {
    let gaps = lines.lines().map(Gap::parse).collect::<Option<Vec<_>>>();
    let mut gaps = gaps.context("a benchmark wrote a row that is not understood")?;
    gaps.sort_by(|a, b| b.is_missed().cmp(&a.is_missed()).then(b.ratio.total_cmp(&a.ratio)));
    println!(
        "\n## Gaps\n\n| what | costs this many times | as much as | target |\n|---|--:|---|---|"
    );
    for gap @ Gap { what, ratio, against, target } in &gaps {
        let verdict = if gap.is_missed() { "**missed**" } else { "met" };
        let target = target.map(|target| format!("{target}: {verdict}")).unwrap_or_default();
        println!("| {what} | {ratio:.3} | {against} | {target} |");
    }
    Ok(())
}
