//! Packaging the published crates, and using them as a stranger would: outside the checkout,
//! following the README and the manual.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{self, command, list, root, texts};

/// What a registry's page shows, as `cargo metadata` names it.
const METADATA: [&str; 6] =
    ["description", "license", "readme", "rust_version", "keywords", "categories"];

pub fn run() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let outside = outside.path();
    let workspace = shell::metadata("Cargo.toml")?;
    let published: Vec<_> =
        list(&workspace["packages"]).filter(|package| package["publish"].is_null()).collect();

    let packages = outside.join("packages");
    pack(&published, &packages)?;
    for package in &published {
        inspect(package, &packages.join(stem(package)))?;
    }
    let commands = published.iter().find(|package| package["name"] == "cargo-rocinstr");
    let commands = packages.join(stem(commands.context("the commands are not published")?));
    let mut install = cargo("install --quiet --debug --path . --root", &commands);
    shell::run(install.arg(outside))?;

    let version = env!("CARGO_PKG_VERSION");
    let (from_packages, from_git) = (packages.join("first"), outside.join("first"));
    first_example(&from_packages, &format!("rocinstr = '{version}'"), outside)?;
    let url = snapshot(&outside.join("rocinstr.git"))?;
    first_example(&from_git, &format!("rocinstr = {{ git = '{url}' }}"), outside)?;
    own_xtask(&packages.join("xtask"), &from_packages)?;
    eprintln!("the packages are in {}", shell::outside_target().join("package").display());
    Ok(())
}

fn cargo(arguments: &str, folder: &Path) -> Command {
    let mut cargo = shell::cargo_outside(arguments, folder);
    // No build of these crates is used twice.
    cargo.env("CARGO_INCREMENTAL", "0");
    cargo
}

fn text<'a>(package: &'a Value, key: &str) -> &'a str {
    package[key].as_str().unwrap_or_default()
}

fn stem(package: &Value) -> String {
    format!("{}-{}", text(package, "name"), text(package, "version"))
}

/// Packages and verifies the crates, and unpacks them in `folder`. For projects below it, they
/// stand in for the registry's.
fn pack(published: &[&Value], folder: &Path) -> Result<()> {
    let names = published.iter().flat_map(|it| ["-p", text(it, "name")]);
    // Earlier runs' builds would pile up.
    shell::run(cargo("clean --quiet", root()).args(names.clone()))?;
    // Cargo verifies a crate against the others as it first unpacked them from a target folder of
    // that name, however they have changed since. So the folder gets a new name each time.
    let target = folder.with_file_name("target");
    fs::create_dir_all(shell::outside_target())?;
    shell::run(command("ln", "-s").arg(shell::outside_target()).arg(&target))?;
    shell::run(cargo("package --allow-dirty", root()).args(names).env("CARGO_TARGET_DIR", target))?;
    fs::create_dir_all(folder.join(".cargo"))?;
    let mut patches = String::from("[patch.crates-io]\n");
    for package in published {
        let archive = shell::outside_target().join(format!("package/{}.crate", stem(package)));
        shell::run(command("tar", "--extract --file").arg(archive).current_dir(folder))?;
        patches += &format!("{}.path = '{}'\n", text(package, "name"), stem(package));
    }
    Ok(fs::write(folder.join(".cargo/config.toml"), patches)?)
}

/// Checks what a package says of itself, and builds its documentation as docs.rs would.
fn inspect(package: &Value, unpacked: &Path) -> Result<()> {
    let name = text(package, "name");
    for key in METADATA {
        let is_given = !text(package, key).is_empty() || !texts(&package[key]).is_empty();
        ensure!(is_given, "{name} has no {key}");
    }
    for file in ["LICENSE", "README.md"] {
        let packed = fs::read(unpacked.join(file)).with_context(|| format!("{name}'s {file}"))?;
        ensure!(packed == fs::read(root().join(file))?, "{name}'s {file} is not the project's");
    }
    let features = texts(&package["metadata"]["docs"]["rs"]["features"]).join(",");
    let mut doc = cargo(&format!("doc --quiet --lib --no-deps --features={features}"), unpacked);
    shell::run(doc.env("RUSTDOCFLAGS", "-D warnings"))
}

/// Commits the working tree to a new repository, and gives its URL.
fn snapshot(repository: &Path) -> Result<String> {
    shell::run(command("git", "init --quiet --bare").arg(repository))?;
    let commit = "-c user.name=xtask -c user.email= commit --quiet --no-gpg-sign -n -m snapshot";
    for step in ["add --all", commit] {
        shell::run(command("git", step).env("GIT_DIR", repository).env("GIT_WORK_TREE", root()))?;
    }
    Ok(format!("file://{}", repository.display()))
}

/// Runs the README's first example with the command that is installed in `tools`.
fn first_example(project: &Path, dependency: &str, tools: &Path) -> Result<()> {
    let source = code_block("README.md", "rust")?;
    new_project(project, &format!("[dependencies]\n{dependency}"), &source)?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    // Cargo looks in its own folder first, unless the path puts that folder later.
    let folders = [tools.join("bin")].into_iter().chain(std::env::split_paths(&path));
    let path = std::env::join_paths(folders.chain(cargo_bin()))?;
    let printed = shell::output(cargo("rocinstr run --quiet", project).env("PATH", &path))?;
    ensure!(printed.contains("first::add"), "the report lacks the example's kernel:\n{printed}");
    let run = project.join("rocinstr-out").read_dir()?.next().context("the example left no run")?;
    let files = run?.path().read_dir()?.flatten();
    let mut traces = files.filter(|file| file.path().extension() == Some("pftrace".as_ref()));
    ensure!(traces.next().is_some(), "the example left no timeline");
    check_report(cargo("rocinstr report --format json", project).env("PATH", &path))
}

fn cargo_bin() -> Option<PathBuf> {
    let chosen = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    Some(chosen.or_else(|| Some(std::env::home_dir()?.join(".cargo")))?.join("bin"))
}

/// Builds the manual's `xtask`, and has it report on what `recorded` ran.
fn own_xtask(project: &Path, recorded: &Path) -> Result<()> {
    let [manifest, source] = ["toml", "rust"].map(|it| code_block("docs/commands.md", it));
    new_project(project, &manifest?, &source?)?;
    let mut report = cargo("run --quiet -- report --format json", project);
    check_report(report.arg(recorded.join("rocinstr-out")))
}

fn check_report(report: &mut Command) -> Result<()> {
    let report: Value = serde_json::from_str(&shell::output(report)?)?;
    let calls = list(&report["call_tree"]).map(|row| (text(row, "name"), row["calls"].as_u64()));
    let expected = [("first::main", Some(1)), ("first::add", Some(1))];
    ensure!(calls.eq(expected), "the example's call tree is wrong: {}", report["call_tree"]);
    Ok(())
}

fn new_project(folder: &Path, dependencies: &str, source: &str) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().display();
    let manifest = format!("[package]\nname = '{name}'\nedition = '2024'\n\n{dependencies}");
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    Ok(fs::write(folder.join("src/main.rs"), source)?)
}

/// The first block of a page that is in this language.
fn code_block(page: &str, language: &str) -> Result<String> {
    let (text, fence) = (fs::read_to_string(root().join(page))?, format!("```{language}"));
    let lines = text.lines().skip_while(|line| !line.starts_with(&fence)).skip(1);
    let lines: Vec<_> = lines.take_while(|line| *line != "```").collect();
    ensure!(!lines.is_empty(), "{page} has no {language} block");
    Ok(lines.join("\n"))
}
