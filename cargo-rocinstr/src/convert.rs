//! `convert`: a run in another format.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rocinstr_core::format::Mode;
use rocinstr_core::reader::Process;
use rocinstr_formats::timeline::Source;

use crate::destination::{self, TraceFormat};
use crate::input::{self, CutArgs};
use crate::progress::Progress;
use rocinstr_analysis::folded;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, a folder of runs (its latest), or a rocpd database
    path: Option<PathBuf>,
    #[arg(short, long, value_name = "FILE")]
    #[arg(help = format!("The file to write: {}; or - for standard output", TraceFormat::extensions()))]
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
        let extensions = TraceFormat::extensions();
        format!("cannot tell the format of {output:?}: end it in {extensions}, or give --format")
    })?;
    let is_on_screen = destination::is_standard_output(output) && std::io::stdout().is_terminal();
    ensure!(
        !(is_on_screen && matches!(format, TraceFormat::Timeline(it) if !it.is_text)),
        "this format is not text; give -o a file, or redirect the output"
    );
    destination::check(output, &args.path)?;
    let run = input::open_to_cut(args.path.as_deref(), &cut)?;
    let progress = Progress::of_reading(&run);
    let TraceFormat::Timeline(format) = format else {
        destination::write(output, |out| Ok(folded::write(&run, &cut, out, &progress)?))?;
        return Ok(ExitCode::SUCCESS);
    };
    let totals = run.journals.iter().map(|journal| Process::open_totals(&journal.path));
    // The mode at the start is known without reading a journal's tables, and mostly settles it.
    if !run.journals.iter().any(|journal| journal.info.mode.keeps_events())
        && totals.flatten().all(|process| !process.was_ever(Mode::keeps_events))
    {
        eprintln!(
            "warning: this run's mode kept no timeline; `report` and .folded give its totals"
        );
    }
    let source =
        Source { run: &run, cut: &cut, progress: &mut |bytes| _ = progress.advance(bytes) };
    match format.write_in_place.zip(destination::file_to_replace(output)) {
        Some((write, file)) => write(source, &file)?,
        None => destination::write(output, |out| Ok((format.write)(source, out)?))?,
    }
    Ok(ExitCode::SUCCESS)
}
