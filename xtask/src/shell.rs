//! Running other programs from the repository's root.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// A program with arguments that are separated by spaces.
pub fn command(program: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(root());
    // What `cargo run` sets for xtask would make build scripts that watch it run again.
    let is_ours =
        |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_ours)) {
        command.env_remove(name);
    }
    command
}

pub fn cargo(arguments: &str) -> Command {
    command(env!("CARGO"), arguments)
}

/// The one target folder of all that is outside the workspace, so what they share is built once.
pub fn outside_target() -> PathBuf {
    root().join("target/outside")
}

/// Cargo in `folder`, building in [`outside_target`].
pub fn cargo_outside(arguments: &str, folder: &Path) -> Command {
    let mut cargo = cargo(arguments);
    cargo.env("CARGO_TARGET_DIR", outside_target()).env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo.current_dir(folder);
    cargo
}

/// Shows a command, runs it, says how long it took, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    output(command.stdin(Stdio::inherit()).stdout(Stdio::inherit())).map(drop)
}

/// As [`run`], and gives the command's standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let is_shown = |name: &OsStr| name == "ROCM_PATH" || name == "RIG_CHIP";
    let variables = command.get_envs().filter(|(name, _)| is_shown(name));
    let variables =
        variables.filter_map(|(name, it)| Some(format!("{}={}", name.display(), it?.display())));
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line =
        variables.chain(words.map(|word| word.display().to_string())).collect::<Vec<_>>().join(" ");
    eprintln!("$ {line}");
    let began = Instant::now();
    let output = command.stderr(Stdio::inherit()).output();
    eprintln!("[{:.1} s] {line}", began.elapsed().as_secs_f64());
    let Output { status, stdout, .. } = output.with_context(|| format!("cannot start `{line}`"))?;
    ensure!(status.success(), "`{line}` ended with {status}");
    Ok(String::from_utf8(stdout)?)
}

/// What cargo knows of the workspace that `manifest` belongs to.
pub fn metadata(manifest: &str) -> Result<Value> {
    let arguments = format!("metadata --no-deps --format-version=1 --manifest-path={manifest}");
    Ok(serde_json::from_slice(&cargo(&arguments).output()?.stdout)?)
}

/// The package called `name` in that workspace.
pub fn package(manifest: &str, name: &str) -> Result<Value> {
    let metadata = metadata(manifest)?;
    let found = list(&metadata["packages"]).find(|package| package["name"] == name);
    found.cloned().with_context(|| format!("no package {name}"))
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn texts(value: &Value) -> Vec<&str> {
    list(value).filter_map(Value::as_str).collect()
}
