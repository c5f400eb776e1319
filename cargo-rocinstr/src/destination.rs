//! Where a command's output goes.

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use clap::builder::PossibleValue;
use rocinstr_core::format::EXTENSION;
use rocinstr_formats::FORMATS;
use rocinstr_formats::format::Format;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The formats that `convert` writes.
#[derive(Clone, Copy, Debug)]
pub enum TraceFormat {
    /// One of the table of formats.
    Timeline(&'static Format),
    /// Folded stacks, which are made of the report's totals.
    Folded,
}

impl TraceFormat {
    /// Their extensions, as `.a, .b or .c`.
    pub fn extensions() -> String {
        let timelines: Vec<_> = FORMATS.iter().map(|it| format!(".{}", it.extension)).collect();
        format!("{} or .folded", timelines.join(", "))
    }
}

impl clap::ValueEnum for TraceFormat {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<TraceFormat>> = LazyLock::new(|| {
            FORMATS.iter().map(TraceFormat::Timeline).chain([TraceFormat::Folded]).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Timeline(it) => {
                PossibleValue::new(it.extension).aliases(it.words().skip(1)).help(it.description)
            }
            Self::Folded => {
                PossibleValue::new("folded").help("Folded stacks, for flame graph tools")
            }
        })
    }
}

pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
}

/// The file that `path` is, or links to. A device or a pipe is written to, never replaced.
pub fn file_to_replace(path: &Path) -> Option<PathBuf> {
    let is_stream = is_standard_output(path) || path.metadata().is_ok_and(|it| !it.is_file());
    (!is_stream).then(|| path.canonicalize().unwrap_or_else(|_| path.to_owned()))
}

/// Refuses an output that would take the place of a journal, or of one of the command's inputs.
pub fn check<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Ok(file) = output.canonicalize() else { return Ok(()) };
    let is_journal = file.extension().is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION));
    let is_input =
        inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == file));
    ensure!(
        !is_journal && !is_input,
        "{output:?} is a recording, which would be lost; write to another file"
    );
    Ok(())
}

/// The format whose name, or alias, is the path's extension.
pub fn format_of<F: clap::ValueEnum>(path: &Path) -> Option<F> {
    F::from_str(path.extension()?.to_str()?, true).ok()
}

/// Gives `fill` a buffered writer. A file is replaced in one step, and only if `fill` succeeds.
/// When the reader of a pipe leaves early, that is not an error.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let fill_all = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 16, Watched { out, is_closed: false });
        let filled = fill(&mut out).and_then(|()| Ok(out.flush()?));
        if out.get_ref().is_closed { Ok(()) } else { filled }
    };
    let written = || {
        if is_standard_output(path) {
            return fill_all(&mut io::stdout().lock());
        }
        let Some(file) = file_to_replace(path) else { return fill_all(&mut File::create(path)?) };
        let mut file = AtomicWriteFile::open(file)?;
        fill_all(&mut file)?;
        Ok(file.commit()?)
    };
    written().with_context(|| format!("cannot write {path:?}"))
}

/// Notes a closed pipe here, since each format wraps the error in its own.
struct Watched<'a> {
    out: &'a mut dyn Write,
    is_closed: bool,
}

impl Watched<'_> {
    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.out.write(bytes);
        self.watch(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.out.flush();
        self.watch(result)
    }
}
