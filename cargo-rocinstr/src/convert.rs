//! `convert`: a run in another format.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use atomic_write_file::AtomicWriteFile;
use rocinstr_backends::perfetto;

use crate::input::{self, CutArgs};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, or a folder of runs (its latest)
    path: Option<PathBuf>,
    /// The file to write: .pftrace
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    cut: CutArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (output, cut) = (&args.output, args.cut.cut()?);
    if !output.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pftrace")) {
        bail!("cannot tell the format of {output:?}: its extension must be .pftrace");
    }
    let run = input::open(args.path.as_deref())?;
    let mut file =
        AtomicWriteFile::open(output).with_context(|| format!("cannot write {output:?}"))?;
    perfetto::write(&run, &cut, &mut file, &mut |_| {})?;
    file.commit().with_context(|| format!("cannot write {output:?}"))?;
    Ok(ExitCode::SUCCESS)
}
