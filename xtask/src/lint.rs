//! Formatting, lints, documentation, and a check of each feature alone.

use anyhow::Result;

use crate::shell::{self, cargo, command, root};

pub fn run() -> Result<()> {
    shell::run(&mut cargo("fmt --all --check"))?;
    // rustfmt does not follow the modules that `cfg_select!` declares.
    let selected = "rocinstr/src/off.rs rocinstr/src/on/mod.rs";
    shell::run(&mut command("rustfmt", &format!("--edition 2024 --check {selected}")))?;
    shell::run(&mut cargo("clippy --workspace --all-targets --all-features -- -D warnings"))?;
    let facade = shell::package("Cargo.toml", "rocinstr")?;
    let features = facade["features"].as_object().into_iter().flat_map(|features| features.keys());
    for feature in features.map(String::as_str).chain([""]) {
        shell::run(&mut cargo(&format!("clippy -p rocinstr --features={feature} -- -D warnings")))?;
    }
    outside_packages()?;
    let documented = "doc --workspace --lib --no-deps --all-features";
    shell::run(cargo(documented).env("RUSTDOCFLAGS", "-D warnings"))?;
    other_languages()
}

/// The benchmarks, and the examples with heavy dependencies.
fn outside_packages() -> Result<()> {
    let examples = root().join("examples").read_dir()?.flatten().map(|entry| entry.path());
    let folders = examples.chain([root().join("bench")]);
    for folder in folders.filter(|folder| folder.join("Cargo.lock").exists()) {
        shell::run(cargo("fmt --check").current_dir(&folder))?;
        let features = if folder.ends_with("bench") { "--all-features" } else { "" };
        let clippy = format!("clippy --all-targets {features} -- -D warnings");
        shell::run(&mut shell::cargo_outside(&clippy, &folder))?;
    }
    Ok(())
}

fn other_languages() -> Result<()> {
    let c = "--quiet --error-exitcode=1 --enable=warning,style,portability --suppress=unusedStructMember";
    shell::run(&mut command(
        "cppcheck",
        &format!("{c} -Irocinstr-capi/include bench/c examples tests/c"),
    ))?;
    let page = "rocinstr-analysis/src/document/html";
    let biome =
        format!("--yes @biomejs/biome@2.6.12 lint --error-on-warnings {page} tests/perfetto");
    shell::run(&mut command("npx", &biome))?;
    let checks = "--noEmit --strict --allowJs --checkJs --target es2022";
    shell::run(&mut command(
        "npx",
        &format!("--yes -p typescript@5.9.3 tsc {checks} {page}/page.js"),
    ))?;
    let python =
        |tool: &str, arguments| command(root().join("target/python/bin").join(tool), arguments);
    shell::run(&mut python("ruff", "check --no-cache tests/perfetto"))?;
    shell::run(&mut python("mypy", "--config-file tests/perfetto/mypy.ini tests/perfetto"))
}
