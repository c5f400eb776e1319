//! The commands of `cargo rocinstr`. To have them in your own `xtask`, flatten [`Command`] into
//! its subcommands and call [`Command::execute`]. That, and [`main`], is all that you may rely on.

mod convert;
#[cfg(target_os = "linux")]
mod counters;
mod databases;
mod destination;
mod diff;
#[cfg(target_os = "linux")]
mod doctor;
mod input;
#[cfg(target_os = "linux")]
mod interruption;
mod metrics;
#[cfg(target_os = "linux")]
mod mode;
mod output;
#[cfg(target_os = "linux")]
mod preload;
mod progress;
#[cfg(target_os = "linux")]
mod record;
#[cfg(target_os = "linux")]
mod replay;
mod report;
#[cfg(target_os = "linux")]
mod run;
mod top;
mod typed;
mod view;
#[cfg(target_os = "linux")]
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A rocinstr command.
#[derive(Debug, Subcommand)]
#[non_exhaustive]
pub enum Command {
    /// Build any package, run it, and print where the time went
    #[cfg(target_os = "linux")]
    Run(run::Args),
    /// Run any command, and print where the time went
    #[cfg(target_os = "linux")]
    Record(record::Args),
    /// Say where the time went
    Report(report::Args),
    /// Say what got slower between two runs, beyond noise
    Diff(diff::Args),
    /// Write a run in another format, chosen by the extension
    Convert(convert::Args),
    /// Open a run in Perfetto's UI
    View(view::Args),
    /// Show what running processes are doing
    Top(top::Args),
    /// Print or serve the figures of running processes, for Prometheus
    Metrics(metrics::Args),
    /// Change what running processes record
    #[cfg(target_os = "linux")]
    Mode(mode::Args),
    /// List or search the hardware counters of a GPU
    #[cfg(target_os = "linux")]
    Counters(counters::Args),
    /// Say what is installed, what is missing and how to fix it
    #[cfg(target_os = "linux")]
    Doctor(doctor::Args),
    /// Run a captured kernel alone, time it and check its output
    #[cfg(target_os = "linux")]
    Replay(Box<replay::Args>),
}

impl Command {
    /// Carries the command out. The status is 0 if all is well, 1 if a check failed and 2 for
    /// bad input, which is explained on standard error.
    pub fn execute(self) -> ExitCode {
        let outcome = match self {
            #[cfg(target_os = "linux")]
            Self::Run(args) => run::run("run", args),
            #[cfg(target_os = "linux")]
            Self::Record(args) => record::run(args),
            Self::Report(args) => report::run(args),
            Self::Diff(args) => diff::run(args),
            Self::Convert(args) => convert::run(args),
            Self::View(args) => view::run(args),
            Self::Top(args) => top::run(args),
            Self::Metrics(args) => metrics::run(args),
            #[cfg(target_os = "linux")]
            Self::Mode(args) => mode::run(args),
            #[cfg(target_os = "linux")]
            Self::Counters(args) => counters::run(args),
            #[cfg(target_os = "linux")]
            Self::Doctor(args) => doctor::run(&args),
            #[cfg(target_os = "linux")]
            Self::Replay(args) => replay::run(*args),
        };
        conclude(outcome)
    }
}

fn conclude(outcome: anyhow::Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        let io = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
        if io.is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

/// Every command. An `xtask` does not get `test` and `bench`, since it likely has its own.
#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "a process has one")]
enum Verb {
    #[command(flatten)]
    Shared(Command),
    /// As `run`, for `cargo test`
    #[cfg(target_os = "linux")]
    Test(run::Args),
    /// As `run`, for `cargo bench`
    #[cfg(target_os = "linux")]
    Bench(run::Args),
}

/// Profile Rust programs that drive GPUs
#[derive(Parser)]
#[command(name = "cargo-rocinstr", bin_name = "cargo rocinstr", version)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    // Cargo passes the subcommand's name first; a direct call does not.
    let words = std::env::args_os().enumerate().filter(|(at, word)| *at != 1 || word != "rocinstr");
    match Arguments::parse_from(words.map(|(_, word)| word)).verb {
        Verb::Shared(command) => command.execute(),
        #[cfg(target_os = "linux")]
        Verb::Test(args) => conclude(run::run("test", args)),
        #[cfg(target_os = "linux")]
        Verb::Bench(args) => conclude(run::run("bench", args)),
    }
}
