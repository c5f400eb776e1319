//! Formatting, lints, documentation, and a check of each feature alone.

use anyhow::Result;

use crate::shell::{self, cargo, command, root};

pub fn run() -> Result<()> {
    shell::run(&mut cargo("fmt --all --check"))?;
    shell::run(&mut cargo("clippy --workspace --all-targets --all-features -- -D warnings"))?;
    let facade = shell::package("Cargo.toml", "rocinstr")?;
    let features = facade["features"].as_object().into_iter().flat_map(|features| features.keys());
    for feature in features.map(String::as_str).chain([""]) {
        shell::run(&mut cargo(&format!("clippy -p rocinstr --features={feature} -- -D warnings")))?;
    }
    let c = "--quiet --error-exitcode=1 --enable=warning,style,portability --suppress=unusedStructMember";
    shell::run(&mut command(
        "cppcheck",
        &format!("{c} -Irocinstr-capi/include bench/c examples tests/c"),
    ))?;
    let page = "cargo-rocinstr/src/document/html";
    let biome = format!("--yes @biomejs/biome@2.6.12 lint --error-on-warnings {page}");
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
