//! `mode`: changing what running processes record.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rocinstr_analysis::document::{Unit, printable};
use rocinstr_core::format::Mode;
use rocinstr_core::reader::{Live, request_mode};
use rocinstr_core::settings;

use crate::input;

#[derive(Debug, clap::Args)]
#[command(allow_missing_positional = true)]
pub struct Args {
    /// A journal, a run, or a folder of runs (all of them)
    path: Option<PathBuf>,
    /// timeline, ring, summary, light or off
    #[arg(value_parser = parse_mode)]
    mode: Mode,
    /// Go back after this time, as 10s
    #[arg(long = "for", value_name = "TIME", value_parser = input::parse_length)]
    length: Option<Duration>,
}

fn parse_mode(text: &str) -> Result<Mode> {
    settings::parse_mode(text.trim()).with_context(|| format!("give {}", settings::MODES))
}

pub fn run(Args { path, mode, length }: Args) -> Result<ExitCode> {
    let path = path.unwrap_or_else(input::default_folder);
    let journals = Live::new(&path).journals();
    ensure!(
        !journals.is_empty(),
        "no process in {path:?} is running on this host; one that started in mode `off` has no \
         journal, and cannot be switched"
    );
    let mut status = ExitCode::SUCCESS;
    for journal in journals {
        match journal.and_then(|it| Ok((request_mode(&it, mode, length)?, it))) {
            Ok((lasting, journal)) => {
                let time = length.map(|it| Unit::Nanoseconds.of(it.as_nanos() as f64));
                let rest = time.map(|time| format!(" for {time}, then {}", lasting.name()));
                let journal = journal.to_string_lossy();
                println!("{}: {}{}", printable(&journal), mode.name(), rest.unwrap_or_default());
            }
            Err(error) => {
                eprintln!("error: {error}");
                status = ExitCode::from(2);
            }
        }
    }
    Ok(status)
}
