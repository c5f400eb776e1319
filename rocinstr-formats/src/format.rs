//! What the commands and the export at exit need to know of a format.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::timeline::{Error, Source};

/// Writes a run to a stream.
pub type ToStream = fn(Source, &mut dyn Write) -> Result<(), Error>;
/// Writes a run to a file, whole or not at all.
pub type ToFile = fn(Source, &Path) -> Result<(), Error>;

/// A format that a run can be written in.
#[derive(Debug)]
pub struct Format {
    /// What `ROCINSTR_EXPORT` calls it, and the feature of `rocinstr` that writes it by default.
    pub name: &'static str,
    /// Its file name's extension.
    pub extension: &'static str,
    /// Other names and extensions that stand for it.
    pub aliases: &'static [&'static str],
    /// A few words for `--help`.
    pub description: &'static str,
    /// Whether it may be shown on a terminal.
    pub is_text: bool,
    /// About how many bytes it takes for each of the journal's.
    pub growth: u64,
    /// Writes it.
    pub write: ToStream,
    /// For a format that cannot stream, and would otherwise make a file and then copy it.
    pub write_in_place: Option<ToFile>,
}

impl Format {
    /// Its extension, and then every other word for it.
    pub fn words(&self) -> impl Iterator<Item = &'static str> {
        [self.extension, self.name].into_iter().chain(self.aliases.iter().copied())
    }

    /// Writes a new file, which may be left unfinished after an error.
    pub fn write_file(&self, source: Source, path: &Path) -> Result<(), Error> {
        match self.write_in_place {
            Some(write) => write(source, path),
            None => (self.write)(source, &mut File::create(path)?),
        }
    }
}
