//! What is written and said as a recorded process exits.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocinstr_core::reader::{Cut, Run};
use rocinstr_core::recorder::{self, Finished};
use rocinstr_core::settings::Settings;

use crate::FORMATS;
pub use crate::format::Format;
use crate::timeline::{self, Source};

/// Past this size of journal (about five million spans) exit would be slow, and Perfetto's UI
/// would struggle with the result.
const LARGEST_JOURNAL: u64 = 32 << 20;

/// The most memory that an export takes: a fixed part, and a part for each byte of the journal.
const EXPORT_MEMORY: (usize, usize) = (8 << 20, 48);

/// Why a journal was not exported.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("out of memory, export it with `cargo rocinstr convert`")]
    Memory,
    #[error("the disk is short, export it with `cargo rocinstr convert`")]
    Disk,
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Format(#[from] timeline::Error),
}

/// Writes the formats that `ROCINSTR_EXPORT` names, or else `defaults`, and says where the run is.
pub fn conclude(finished: Finished, defaults: &[Format]) {
    export_all("run in", finished.journal, finished.settings, defaults, |extension| {
        let command = format!("cargo rocinstr convert -o cut.{extension} --from 0s --to 1s");
        format!("too large to export at exit, cut it with `{command}`")
    });
}

/// Saves the events of the `last` stretch of time with their exports, and returns the folder.
pub fn save_recent(last: Duration, defaults: &[Format]) -> io::Result<PathBuf> {
    let off = || io::Error::new(io::ErrorKind::Unsupported, "nothing is being recorded");
    let settings = recorder::settings().ok_or_else(off)?;
    recorder::unobserved(|| {
        // Saving holds the tables and each thread's latest chunk, but streams the rest.
        let length = recorder::journal_path().and_then(|path| path.metadata().ok());
        let length = length.map_or(0, |file| file.len().min(LARGEST_JOURNAL)) as usize;
        if !recorder::has_memory(EXPORT_MEMORY.0 + 2 * length) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let copy = recorder::without_write_signals(|| recorder::save_recent(last))?;
        export_all("saved in", &copy, settings, defaults, |extension| {
            format!(
                "too large for a .{extension} now, give that folder to `cargo rocinstr convert`"
            )
        });
        Ok(copy.parent().unwrap_or(&copy).to_owned())
    })
}

fn export_all(
    opening: &str,
    journal: &Path,
    settings: &Settings,
    defaults: &[Format],
    if_too_large: fn(&str) -> String,
) {
    let folder = journal.parent().unwrap_or(journal).display();
    let mut line = format!("{opening} {folder}");
    let too_large = journal.metadata().is_ok_and(|file| file.len() > LARGEST_JOURNAL);
    for format in chosen(settings.export.as_deref(), defaults) {
        let extension = format.extension;
        let _ = if too_large {
            write!(line, "; {}", if_too_large(extension))
        } else {
            match export(journal, format) {
                Ok(file) => {
                    write!(line, "; wrote {}", file.file_name().unwrap_or_default().display())
                }
                Err(error) => write!(line, "; no .{extension} written: {error}"),
            }
        };
    }
    recorder::say(format_args!("{line}"));
}

/// The file gets its own name only once it is whole.
fn export(journal: &Path, format: &Format) -> Result<PathBuf, Failure> {
    let length = journal.metadata()?.len() as usize;
    if !recorder::has_memory(EXPORT_MEMORY.0 + EXPORT_MEMORY.1 * length) {
        return Err(Failure::Memory);
    }
    if !recorder::has_disk_for(format.growth * length as u64) {
        return Err(Failure::Disk);
    }
    let file = journal.with_extension(format.extension);
    let partial = file.with_added_extension("partial");
    let exported = recorder::without_write_signals(|| {
        let source =
            Source { run: &Run::open(journal)?, cut: &Cut::default(), progress: &mut drop };
        format.write_file(source, &partial)?;
        Ok::<_, timeline::Error>(std::fs::rename(&partial, &file)?)
    });
    if exported.is_err() {
        _ = std::fs::remove_file(&partial);
    }
    Ok(exported.map(|()| file)?)
}

/// The formats that a value of `ROCINSTR_EXPORT` names.
fn chosen<'a>(setting: Option<&str>, defaults: &'a [Format]) -> Vec<&'a Format> {
    let Some(setting) = setting.map(str::to_lowercase) else { return defaults.iter().collect() };
    let words = setting.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<&str> = words.collect();
    let names = |format: &Format, word: &&str| format.words().any(|own| own == *word);
    let is_known = |word: &&str| {
        rocinstr_core::settings::parse_switch(word) == Some(false)
            || FORMATS.iter().any(|format| names(format, word))
    };
    if let Some(unknown) = words.iter().find(|word| !is_known(word)) {
        let built: String = FORMATS.iter().map(|format| format!("{}, ", format.name)).collect();
        recorder::say(format_args!(
            "ROCINSTR_EXPORT has {unknown:?}, but this build takes {built}none; using the default"
        ));
        return defaults.iter().collect();
    }
    FORMATS.iter().filter(|format| words.iter().any(|word| names(format, word))).collect()
}
