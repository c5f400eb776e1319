//! The rocinstr commands, and this repository's chores.

mod bench;
mod lint;
mod package;
mod setup;
mod shell;
mod skips;
mod test;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    #[command(flatten)]
    Rocinstr(cargo_rocinstr::Command),
    /// Install what the tests need
    Setup,
    /// Install what the tests need, and run them all
    Test(test::Args),
    /// Check formatting, lints, documentation and each feature
    Lint,
    /// Package the published crates, and try them in new projects
    Package,
    /// Run the benchmarks, and rank the gaps that they find
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let chore = match Task::parse() {
        Task::Rocinstr(command) => return command.execute(),
        Task::Setup => setup::run(),
        Task::Test(args) => setup::run().and_then(|()| test::run(&args)),
        Task::Lint => setup::run().and_then(|()| lint::run()),
        Task::Package => package::run(),
        Task::Bench(args) => setup::run().and_then(|()| bench::run(&args)),
    };
    chore
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
