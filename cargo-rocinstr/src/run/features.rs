//! Switching rocinstr's features on, wherever it is among a package's dependencies.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rocinstr_backends::vendors;
use rocinstr_core::settings;
use serde_json::{Map, Value, json};

use super::project::{self, Project, list};

/// The arguments for cargo that do it; none if nothing depends on rocinstr.
pub fn switch_on(project: &Project) -> Result<Vec<OsString>> {
    let vendors = vendors::present().map(|it| (it.feature, it.counters_feature));
    let is_set = |variable: &str| settings::text(variable).is_some();
    let features = features(vendors, is_set);

    let mut dependencies = project.chosen().flat_map(|package| list(&package["dependencies"]));
    if let Some(direct) = dependencies.find(|dependency| dependency["name"] == "rocinstr") {
        let name = direct["rename"].as_str().unwrap_or("rocinstr");
        let features: Vec<_> = features.iter().map(|feature| format!("{name}/{feature}")).collect();
        return Ok(vec!["--features".into(), features.join(",").into()]);
    }
    // Asking for every package may download some, which a lock file can show to be needless.
    let lock = std::fs::read_to_string(project.root().join("Cargo.lock"));
    let is_member_of =
        |package: &Value| list(&package["dependencies"]).iter().any(|it| it["name"] == "rocinstr");
    if lock.is_ok_and(|lock| !lock.contains("\"rocinstr\""))
        && !project.members().iter().any(is_member_of)
    {
        return Ok(Vec::new());
    }
    let all = project::metadata(
        project.arguments,
        &["--filter-platform=host-tuple".into(), "--all-features".into()],
    )?;
    let Some(package) = list(&all["packages"]).iter().find(|it| it["name"] == "rocinstr") else {
        return Ok(Vec::new());
    };
    let folder = write_override(package, &features, project.target_directory())
        .context("cannot switch on rocinstr's features")?;
    Ok(vec!["--config".into(), format!("paths={}", json!([folder])).into()])
}

/// The vendors' back ends, and those without which a setting would do nothing. Never `cubecl`:
/// it hangs a program that forks before it uses CubeCL, so the project has to ask for it.
fn features(
    vendors: impl IntoIterator<Item = (&'static str, &'static str)>,
    is_set: impl Fn(&str) -> bool,
) -> Vec<&'static str> {
    let mut chosen = Vec::new();
    for (tracing, counters) in vendors {
        chosen.push(tracing);
        if counters != tracing && is_set("ROCINSTR_COUNTERS") {
            chosen.push(counters);
        }
    }
    if is_set("ROCINSTR_RECORD") {
        chosen.push("replay");
    }
    chosen.push("perfetto");
    chosen
}

/// Cargo takes features only for a direct dependency. But it lets a folder stand in for any package
/// without a change to the lock file, so this writes one with the same source and other defaults.
fn write_override(package: &Value, defaults: &[&str], target: &Path) -> Result<PathBuf> {
    let is_library = |target: &&Value| target["kind"][0] == "lib";
    let library = list(&package["targets"]).iter().find(is_library).context("it has no library")?;
    let mut manifest = json!({
        "workspace": {},
        "package": { "name": "rocinstr", "version": package["version"], "edition": package["edition"] },
        "lib": { "path": library["src_path"] },
        "features": package["features"],
    });
    manifest["features"]["default"] = json!(defaults);
    for dependency in list(&package["dependencies"]).iter().filter(|it| it["kind"].is_null()) {
        let keys = [
            ("version", "req"),
            ("path", "path"),
            ("optional", "optional"),
            ("features", "features"),
            ("default-features", "uses_default_features"),
        ];
        let entries = keys.iter().map(|(key, from)| (key.to_string(), dependency[from].clone()));
        let table = match dependency["target"].as_str() {
            Some(platform) => &mut manifest["target"][platform],
            None => &mut manifest,
        };
        table["dependencies"][dependency["name"].as_str().unwrap_or_default()] =
            Map::from_iter(entries.filter(|(_, value)| !value.is_null())).into();
    }
    let folder = std::path::absolute(target.join("rocinstr-features"))?;
    let (file, text) = (folder.join("Cargo.toml"), toml::to_string(&manifest)?);
    if !std::fs::read_to_string(&file).is_ok_and(|old| old == text) {
        std::fs::create_dir_all(&folder)?;
        std::fs::write(file, text)?;
    }
    Ok(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_brings_the_feature_that_reads_it() {
        assert_eq!(features([("hsa", "rocprofiler")], |_| false), ["hsa", "perfetto"]);
        assert_eq!(
            features([("hsa", "rocprofiler")], |_| true),
            ["hsa", "rocprofiler", "replay", "perfetto"]
        );
        assert_eq!(
            features([("cuda", "cuda")], |name| name.ends_with("COUNTERS")),
            ["cuda", "perfetto"]
        );
    }
}
