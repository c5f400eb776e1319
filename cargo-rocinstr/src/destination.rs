//! Where a command's output goes.

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-")
}

/// The format whose name, or alias, is the path's extension.
pub fn format_of<Format: clap::ValueEnum>(path: &Path) -> Option<Format> {
    Format::from_str(path.extension()?.to_str()?, true).ok()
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
        // A device or a named pipe is written to, never replaced.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return fill_all(&mut File::create(path)?);
        }
        // Nor is a link: the file that it leads to is.
        let mut file = AtomicWriteFile::open(path.canonicalize().as_deref().unwrap_or(path))?;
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
