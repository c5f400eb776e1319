//! `run`, `test` and `bench`: build with recording on and with line tables, then record cargo.

mod arguments;
mod features;
mod project;

use std::ffi::OsString;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};
use rocinstr_core::settings::{self, Settings};
use rocinstr_sampler::Scope;

use crate::record::Recording;
use arguments::Arguments;
use project::{Project, cargo};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Arguments of the cargo command, then `--` and the program's own
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "CARGO ARGUMENTS")]
    arguments: Vec<OsString>,
}

/// Carries out `cargo VERB`.
pub fn run(verb: &str, args: Args) -> Result<ExitCode> {
    let arguments = Arguments::new(verb, args.arguments);
    let project =
        Project::read(&arguments).with_context(|| format!("`{verb}` needs a cargo project"))?;
    // Cargo starts each package's tests in its own folder, so one folder is chosen for all.
    let is_rooted = verb != "run" && settings::path("ROCINSTR_OUT").is_none();
    let out = Settings::current().0.out;
    let recording = Recording::new(verb, if is_rooted { project.root().join(out) } else { out })?;

    let switches = features::switch_on(&project)?;
    let profile = profile(verb, &arguments);
    let command = |verb: &str| {
        let mut command = cargo();
        command.arg(verb).args(&switches);
        add_line_tables(&mut command, profile, &project);
        command
    };
    let build: Option<(_, Vec<&str>)> = match verb {
        "run" if arguments.has(&["--bin", "--example"]) => Some(("build", Vec::new())),
        "run" => project.default_binary().map(|name| ("build", vec!["--bin", name])),
        _ => (!arguments.has(&["--doc", "--no-run"])).then(|| (verb, vec!["--no-run"])),
    };
    // The build comes first so that it is not sampled. Its diagnostics are left to the second
    // command, which repeats them.
    if let Some((verb, targets)) = build.filter(|_| !arguments.has(&["--message-format"])) {
        let mut build = command(verb);
        build.arg("--message-format=json").args(targets).args(arguments.for_cargo());
        build.stdin(Stdio::null()).stdout(Stdio::null()).status().context("cannot start cargo")?;
    }
    let mut cargo = command(verb);
    cargo.args(arguments.all());
    recording.of(cargo, Scope::UnderCargo)
}

fn profile<'a>(verb: &'a str, arguments: &'a Arguments) -> &'a str {
    match arguments.value(&["--profile"]) {
        Some(name) => name,
        None if arguments.has(&["--release", "-r"]) => "release",
        None if verb == "run" => "dev",
        None => verb,
    }
}

/// Keeps the symbols, and adds debug information to a profile that has too little.
fn add_line_tables(cargo: &mut Command, profile: &str, project: &Project) {
    let mut set = |key: &str, value: &str| {
        let variable = format!("CARGO_PROFILE_{}_{key}", profile.to_uppercase().replace('-', "_"));
        if std::env::var_os(&variable).is_none() {
            cargo.env(variable, value);
        }
    };
    let is_enough = |debug: &str| ["true", "1", "2", "limited", "full"].contains(&debug);
    if !project.profile_setting(profile, "debug").is_some_and(|debug| is_enough(&debug)) {
        // With `line-tables-only`, inlined functions lose their modules and types.
        set("DEBUG", "limited");
    }
    if project.profile_setting(profile, "strip").is_some_and(|it| it != "false" && it != "none") {
        set("STRIP", "none");
    }
}
