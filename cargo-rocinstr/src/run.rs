//! `run`: build with recording on, run, report.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use rocinstr_core::format::run_stamp;
use rocinstr_core::settings::{self, Settings};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use signal_hook::consts::SIGTERM;

use crate::interruption::Interruption;
use crate::report;
use crate::watch::Watch;

/// The back end for each kind of GPU, and the device file that shows its driver is here.
const VENDORS: [(&str, &str); 2] = [("hsa", "/dev/kfd"), ("cuda", "/dev/nvidiactl")];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Arguments of `cargo run`, then `--` and the program's own
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "CARGO ARGUMENTS")]
    arguments: Vec<OsString>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let arguments = with_leading_separator(args.arguments);
    let own = arguments.split(|word| word == "--").next().unwrap_or_default();
    let dependency = dependency_name(own)?;
    let vendors = VENDORS.iter().filter(|(_, device)| Path::new(device).exists());
    let is_set = |variable: &str| settings::text(variable).is_some();
    let features = features(vendors.map(|(feature, _)| *feature).collect(), is_set);
    let features: Vec<_> =
        features.into_iter().map(|feature| format!("{dependency}/{feature}")).collect();

    let (Settings { out, run: name, .. }, _) = Settings::current();
    let (out, name) =
        (std::path::absolute(out)?, name.unwrap_or_else(|| format!("run-{}", run_stamp())));
    let run = out.join(&name);
    // A run with a name of the user's may hold earlier processes, which are no news if the build fails.
    let files = || run.read_dir().map_or(0, Iterator::count);
    let earlier = files();
    let mut cargo = cargo();
    cargo.args(["run", "--features", &features.join(",")]).args(&arguments);
    cargo.env("ROCINSTR_OUT", &out).env("ROCINSTR_RUN", &name);
    let mut watch = Watch::new(&run);
    // These signals are for the program; its recording is still worth a report. A terminal sends
    // Ctrl-C to both, but a request to end may come to this process alone.
    let (interruption, termination) = (Interruption::watch()?, Interruption::by(SIGTERM)?);
    let wait = || {
        let child = cargo.spawn().context("cannot start cargo")?;
        let pid = Pid::from_child(&child);
        let pass_on = || {
            if termination.take() {
                _ = kill_process(pid, Signal::TERM);
            }
        };
        watch.wait(child, pass_on).context("cannot wait for cargo")
    };
    let status = interruption.outlast(|| termination.outlast(wait))?;

    if files() > earlier {
        let reported = report::run(report::Args { path: Some(run), ..Default::default() });
        // The status stays the program's.
        reported.err().into_iter().for_each(|error| eprintln!("warning: no report: {error:#}"));
    } else if status.success() {
        eprintln!("warning: nothing was recorded: the program ran no annotation and no kernel");
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}

/// The vendors' back ends, and those without which a setting would do nothing.
fn features(mut chosen: Vec<&'static str>, is_set: impl Fn(&str) -> bool) -> Vec<&'static str> {
    if chosen.contains(&"hsa") && is_set("ROCINSTR_COUNTERS") {
        chosen.push("rocprofiler");
    }
    if is_set("ROCINSTR_RECORD") {
        chosen.push("replay");
    }
    chosen.push("perfetto");
    chosen
}

/// Clap swallows a `--` that comes first, which here means that all the rest is the program's.
fn with_leading_separator(mut arguments: Vec<OsString>) -> Vec<OsString> {
    if std::env::args_os().rev().nth(arguments.len()).is_some_and(|before| before == "--") {
        arguments.insert(0, "--".into());
    }
    arguments
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
}

/// What the package calls its dependency on rocinstr, which it may have renamed.
fn dependency_name(arguments: &[OsString]) -> Result<String> {
    let mut metadata = cargo();
    metadata.args(["metadata", "--no-deps", "--format-version=1"]).stderr(Stdio::inherit());
    if let Some(manifest) = option(arguments, &["--manifest-path"]) {
        metadata.args(["--manifest-path", manifest]);
    }
    let metadata = metadata.output().context("cannot start cargo")?;
    ensure!(metadata.status.success(), "`run` needs a cargo project");
    let metadata: Value = serde_json::from_slice(&metadata.stdout)?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let is_chosen = |package: &Value| match option(arguments, &["--package", "-p"]) {
        Some(name) => package["name"].as_str() == name.split('@').next(),
        None => list(&metadata["workspace_default_members"]).contains(&package["id"]),
    };
    let packages = list(&metadata["packages"]).into_iter().filter(is_chosen);
    let mut dependencies = packages.flat_map(|package| list(&package["dependencies"]));
    let dependency = dependencies
        .find(|dependency| dependency["name"] == "rocinstr")
        .context("no chosen package depends on rocinstr; add it to the dependencies")?;
    Ok(dependency["rename"].as_str().unwrap_or("rocinstr").to_owned())
}

/// The value of one of cargo's options, given as `--name value` or `--name=value`.
fn option<'a>(arguments: &'a [OsString], names: &[&str]) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(at, word)| {
        let rest = names.iter().find_map(|name| word.to_str()?.strip_prefix(name))?;
        if rest.is_empty() {
            arguments.get(at + 1)?.to_str()
        } else {
            Some(rest.trim_start_matches('='))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::features;

    #[test]
    fn a_setting_brings_the_feature_that_reads_it() {
        assert_eq!(features(vec!["hsa"], |_| false), ["hsa", "perfetto"]);
        assert_eq!(features(vec!["hsa"], |_| true), ["hsa", "rocprofiler", "replay", "perfetto"]);
        assert_eq!(features(vec!["cuda"], |name| name.ends_with("COUNTERS")), ["cuda", "perfetto"]);
    }
}
