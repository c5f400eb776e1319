//! A run: the journals of one or more processes, on one clock.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::file::JournalFile;
use super::{Error, Nanos, Process};
use crate::format::{EXTENSION, ProcessInfo};

/// The journals of a run. None is kept open.
#[derive(Debug)]
pub struct Run {
    /// The run's folder, or the one journal that was asked for.
    pub path: PathBuf,
    /// By rank, then by start.
    pub journals: Vec<JournalEntry>,
    /// Why each of the other journals in the folder could not be read.
    pub unreadable: Vec<Error>,
    /// Time 0, in nanoseconds since 1970.
    pub start_unix_ns: u64,
}

/// What is known of a journal before it is opened whole.
#[derive(Clone, Debug)]
pub struct JournalEntry {
    /// Its file.
    pub path: PathBuf,
    /// Its process.
    pub info: ProcessInfo,
    /// When that began recording.
    pub start: Nanos,
    /// The file's size.
    pub bytes: u64,
}

impl Run {
    /// Opens a journal, a run's folder, or the latest run in a folder of runs.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, files) = locate(path.as_ref())?;
        let (mut journals, mut unreadable) = (Vec::new(), Vec::new());
        for path in files {
            match JournalFile::open(&path).and_then(|f| Ok((f.process_info()?, f.length()))) {
                Ok((info, bytes)) => {
                    journals.push(JournalEntry { path, info, start: Nanos(0), bytes });
                }
                Err(error) => unreadable.push(error),
            }
        }
        if journals.is_empty() {
            return Err(unreadable.into_iter().next().unwrap_or(Error::NoRun(path)));
        }
        let start_unix_ns = align(&mut journals);
        journals.sort_by_key(|journal| (journal.info.rank, journal.start));
        Ok(Self { path, journals, unreadable, start_unix_ns })
    }

    /// Opens each process in turn.
    pub fn processes(&self) -> impl Iterator<Item = Result<Process, Error>> {
        self.journals.iter().enumerate().map(|(index, journal)| Process::open(index, journal))
    }
}

/// Puts the starts on one clock and returns the earliest. Processes under one kernel share its
/// raw clock exactly; different hosts are matched by their wall clocks.
fn align(journals: &mut [JournalEntry]) -> u64 {
    journals.sort_by_key(|journal| journal.info.start_unix_ns);
    let mut offsets = HashMap::new();
    let mut unix_start = |info: &ProcessInfo| {
        let own = info.start_unix_ns.wrapping_sub(info.start_raw_ns);
        let shared = *offsets.entry((info.host.clone(), info.boot_id.clone())).or_insert(own);
        info.start_raw_ns.wrapping_add(if info.boot_id.is_empty() { own } else { shared })
    };
    let starts: Vec<u64> = journals.iter().map(|journal| unix_start(&journal.info)).collect();
    let earliest = starts.iter().copied().min().unwrap_or(0);
    for (journal, start) in journals.iter_mut().zip(starts) {
        journal.start = Nanos(start - earliest);
    }
    earliest
}

fn locate(path: &Path) -> Result<(PathBuf, Vec<PathBuf>), Error> {
    if !fs::metadata(path).map_err(Error::io(path))?.is_dir() {
        return Ok((path.to_owned(), vec![path.to_owned()]));
    }
    let children = list(path)?;
    let own = journals_among(&children);
    if !own.is_empty() {
        return Ok((path.to_owned(), own));
    }
    let runs =
        children.into_iter().filter_map(|run| Some((journals_among(&list(&run).ok()?), run)));
    // A file's own times change when it is copied, and not when it is written through a mapping.
    let started = |journal: &PathBuf| {
        let info = JournalFile::open(journal).and_then(|file| file.process_info());
        let modified = || fs::metadata(journal).and_then(|file| file.modified()).ok();
        let since_1970 = || modified()?.duration_since(std::time::UNIX_EPOCH).ok();
        info.map(|info| info.start_unix_ns.into()).ok().or_else(|| Some(since_1970()?.as_nanos()))
    };
    let latest = runs
        .filter(|(journals, _)| !journals.is_empty())
        .max_by_key(|(journals, _)| journals.iter().filter_map(started).max());
    latest.map(|(journals, run)| (run, journals)).ok_or_else(|| Error::NoRun(path.to_owned()))
}

fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).map_err(Error::io(folder))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

fn journals_among(paths: &[PathBuf]) -> Vec<PathBuf> {
    let is_journal = |path: &&PathBuf| {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION)) && path.is_file()
    };
    paths.iter().filter(is_journal).cloned().collect()
}
