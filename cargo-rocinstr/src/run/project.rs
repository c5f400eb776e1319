//! What cargo says of the user's workspace.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::arguments::Arguments;

/// No chain of profiles that inherit from each other is longer.
const MOST_PROFILES: usize = 16;

pub fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// The elements of an array; none if it is anything else.
pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub struct Project<'a> {
    pub arguments: &'a Arguments,
    /// Of the workspace's own packages.
    metadata: Value,
    /// The root's, which alone holds profiles.
    manifest: toml::Table,
}

impl<'a> Project<'a> {
    pub fn read(arguments: &'a Arguments) -> Result<Self> {
        let metadata = metadata(arguments, &["--no-deps".into()])?;
        let mut project = Self { arguments, metadata, manifest: toml::Table::new() };
        let manifest = std::fs::read_to_string(project.root().join("Cargo.toml"));
        project.manifest =
            manifest.ok().and_then(|it| toml::from_str(&it).ok()).unwrap_or_default();
        Ok(project)
    }

    pub fn root(&self) -> &Path {
        Path::new(self.metadata["workspace_root"].as_str().unwrap_or("."))
    }

    pub fn target_directory(&self) -> &Path {
        let given = self.arguments.value(&["--target-dir"]);
        Path::new(given.or(self.metadata["target_directory"].as_str()).unwrap_or("target"))
    }

    pub fn members(&self) -> &[Value] {
        list(&self.metadata["packages"])
    }

    /// The packages that the arguments select.
    pub fn chosen(&self) -> impl Iterator<Item = &Value> {
        let names = |options| {
            Vec::from_iter(self.arguments.values(options).filter_map(|it| it.split('@').next()))
        };
        let (named, excluded) = (names(&["--package", "-p"]), names(&["--exclude"]));
        let is_all = self.arguments.has(&["--workspace", "--all"]);
        self.members().iter().filter(move |package| {
            let name = package["name"].as_str().unwrap_or_default();
            match named[..] {
                _ if is_all => !excluded.contains(&name),
                [] => list(&self.metadata["workspace_default_members"]).contains(&package["id"]),
                _ => named.contains(&name),
            }
        })
    }

    /// The binary that `cargo run` takes when none is named.
    pub fn default_binary(&self) -> Option<&str> {
        let targets = self.chosen().flat_map(|package| list(&package["targets"]));
        let mut binaries = targets.filter(|target| target["kind"][0] == "bin");
        let only = binaries.next().filter(|_| binaries.next().is_none());
        self.chosen()
            .find_map(|package| package["default_run"].as_str())
            .or_else(|| only?["name"].as_str())
    }

    /// A profile's value for `debug` or `strip`, as text, unless the default is none.
    pub fn profile_setting(&self, profile: &str, key: &str) -> Option<String> {
        let own = |profile: &str, key: &str| self.manifest.get("profile")?.get(profile)?.get(key);
        let parent = |profile: &&str| match *profile {
            "test" => Some("dev"),
            "bench" => Some("release"),
            _ => own(profile, "inherits")?.as_str(),
        };
        let mut line = std::iter::successors(Some(profile), parent).take(MOST_PROFILES);
        line.find_map(|profile| match own(profile, key) {
            Some(value) => Some(value.as_str().map_or_else(|| value.to_string(), String::from)),
            None => (profile == "dev" && key == "debug").then(|| "true".into()),
        })
    }
}

/// The output of `cargo metadata`, with those of the user's options that bear on it.
pub fn metadata(arguments: &Arguments, options: &[OsString]) -> Result<Value> {
    let mut metadata = cargo();
    metadata.args(["metadata", "--format-version=1"]).args(options).stderr(Stdio::inherit());
    for option in ["--manifest-path", "--config"] {
        arguments.values(&[option]).for_each(|value| _ = metadata.args([option, value]));
    }
    metadata.args(["--offline", "--locked", "--frozen"].iter().filter(|it| arguments.has(&[it])));
    let output = metadata.output().context("cannot start cargo")?;
    ensure!(output.status.success(), "`cargo metadata` failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}
