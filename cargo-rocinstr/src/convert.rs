//! `convert`: a run in another format.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use rocinstr_backends::perfetto;

use crate::input::{self, CutArgs};
use crate::progress::Progress;
use crate::{destination, folded};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, a folder of runs (its latest), or a rocpd database
    path: Option<PathBuf>,
    /// The file to write: .pftrace, .db, .json or .folded; or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format [default: by the output's extension]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    cut: CutArgs,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// Perfetto's trace format
    #[value(aliases = ["perfetto", "perfetto-trace"])]
    Pftrace,
    /// Folded stacks, for flame graph tools
    Folded,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (output, cut) = (&args.output, args.cut.cut()?);
    let format = args.format.or_else(|| destination::format_of(output)).with_context(|| {
        format!("cannot tell the format of {output:?}: end it in .pftrace, .db, .json or .folded, or give --format")
    })?;
    let run = input::open(args.path.as_deref())?;
    let progress = Progress::of_reading(&run);
    let advance = &mut |bytes| _ = progress.advance(bytes);
    destination::write(output, |out: &mut dyn Write| match format {
        Format::Pftrace => Ok(perfetto::write(&run, &cut, out, advance)?),
        Format::Folded => folded::write(&run, &cut, out, &progress),
    })?;
    Ok(ExitCode::SUCCESS)
}
