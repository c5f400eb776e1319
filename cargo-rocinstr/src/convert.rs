//! `convert`: a run in another format.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rocinstr_core::format::Mode;
use rocinstr_formats::{chrome, perfetto, rocpd};

use crate::destination::{self, TraceFormat};
use crate::input::{self, CutArgs};
use crate::progress::Progress;
use rocinstr_analysis::folded;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, a folder of runs (its latest), or a rocpd database
    path: Option<PathBuf>,
    /// The file to write: .pftrace, .db, .json or .folded; or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format [default: by the output's extension]
    #[arg(long, ignore_case = true)]
    format: Option<TraceFormat>,
    #[command(flatten)]
    cut: CutArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (output, cut) = (&args.output, args.cut.cut()?);
    let format = args.format.or_else(|| destination::format_of(output)).with_context(|| {
        format!("cannot tell the format of {output:?}: end it in .pftrace, .db, .json or .folded, or give --format")
    })?;
    let is_on_screen = destination::is_standard_output(output) && std::io::stdout().is_terminal();
    ensure!(
        !(is_on_screen && matches!(format, TraceFormat::Pftrace | TraceFormat::Db)),
        "this format is not text; give -o a file, or redirect the output"
    );
    destination::check(output, &args.path)?;
    let run = input::open_to_cut(args.path.as_deref(), &cut)?;
    let has_timeline = run.journals.iter().any(|journal| journal.info.mode != Mode::Summary);
    if !has_timeline && format != TraceFormat::Folded {
        eprintln!(
            "warning: summary mode keeps no timeline; `report` and .folded give this run's totals"
        );
    }
    let progress = Progress::of_reading(&run);
    let advance = &mut |bytes| _ = progress.advance(bytes);
    if format == TraceFormat::Db
        && let Some(file) = destination::file_to_replace(output)
    {
        rocpd::export(&run, &cut, &file, advance)?;
        return Ok(ExitCode::SUCCESS);
    }
    destination::write(output, |out: &mut dyn Write| match format {
        TraceFormat::Pftrace => Ok(perfetto::write(&run, &cut, out, advance)?),
        TraceFormat::Json => Ok(chrome::write(&run, &cut, out, advance)?),
        TraceFormat::Db => {
            // SQLite needs a file, so a pipe is given a copy of one.
            let mut database = rocpd::export_unnamed(&run, &cut, advance)?;
            Ok(std::io::copy(&mut database, out).map(drop)?)
        }
        TraceFormat::Folded => Ok(folded::write(&run, &cut, out, &progress)?),
    })?;
    Ok(ExitCode::SUCCESS)
}
