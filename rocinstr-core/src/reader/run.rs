//! A run: the journals of one or more processes, on one clock.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::align::{Alignment, Offspring, align, link_forks};
use super::file::JournalFile;
use super::samples::{self, make_room};
use super::{Cut, Error, Nanos, Process};
use crate::format::{ClockMatch, EXTENSION, Job, ProcessInfo};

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
#[non_exhaustive]
pub struct JournalEntry {
    /// Its file.
    pub path: PathBuf,
    /// Its process.
    pub info: ProcessInfo,
    /// When that began recording.
    pub start: Nanos,
    /// The file's size.
    pub bytes: u64,
    /// How its clock was matched with the run's.
    pub alignment: Alignment,
    /// The children that it forked, of those that recorded.
    pub offspring: Vec<Offspring>,
    /// When it was forked, if its parent recorded.
    pub forked_at: Option<Nanos>,
    /// As [`Process::is_further_copy`].
    pub is_further_copy: bool,
    pub(super) clock_matches: Vec<ClockMatch>,
    /// For how long the process had been sampled when it began recording, if it was sampled.
    pub(super) sampled_earlier_ns: Option<u64>,
}

impl Run {
    /// Opens a journal, a run's folder, or the latest run in a folder of runs.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, files) = locate(path.as_ref())?;
        Self::of_journals(path, &files)
    }

    /// Opens these journals as one run, which goes by the name `path`.
    pub fn of_journals(path: PathBuf, files: &[PathBuf]) -> Result<Self, Error> {
        let (mut journals, mut unreadable) = (Vec::new(), Vec::new());
        for file in files {
            match JournalEntry::read(file, files.len() == 1) {
                Ok(journal) => journals.push(journal),
                Err(error) => unreadable.push(error),
            }
        }
        if journals.is_empty() {
            return Err(unreadable.into_iter().next().unwrap_or(Error::NoRun(path)));
        }
        let start_unix_ns = align(&mut journals).saturating_sub(make_room(&mut journals));
        journals.sort_by_key(|journal| (journal.info.rank, journal.start));
        link_forks(&mut journals);
        Ok(Self { path, journals, unreadable, start_unix_ns })
    }

    /// How many processes wrote its journals. A plug-in may add a journal to its process's.
    pub fn process_count(&self) -> usize {
        self.journals.iter().filter(|journal| !journal.is_further_copy).count().max(1)
    }

    /// Opens each process in turn.
    pub fn processes(&self) -> impl Iterator<Item = Result<Process, Error>> {
        self.journals.iter().enumerate().map(|(index, journal)| Process::open(index, journal))
    }

    /// As [`processes`](Self::processes), for a reader of totals and samples alone. It does not
    /// look for a process's events unless it takes them to apply `cut`, or to place its samples.
    pub fn totals(&self, cut: &Cut) -> impl Iterator<Item = Result<Process, Error>> {
        self.journals.iter().enumerate().map(|(index, journal)| {
            let is_sampled = journal.sampled_earlier_ns.is_some();
            Process::open_part(index, journal, is_sampled || !cut.is_whole())
        })
    }
}

impl JournalEntry {
    fn read(path: &Path, is_alone: bool) -> Result<Self, Error> {
        let file = JournalFile::open(path)?;
        let info = file.process_info()?;
        let sampled_from = samples::start_raw_ns(path);
        Ok(Self {
            path: path.to_owned(),
            sampled_earlier_ns: sampled_from.map(|from| info.start_raw_ns.saturating_sub(from)),
            info,
            start: Nanos(0),
            bytes: file.length(),
            alignment: Alignment::default(),
            offspring: Vec::new(),
            forked_at: None,
            is_further_copy: file.is_further_copy(),
            clock_matches: if is_alone { Vec::new() } else { file.clock_matches() },
        })
    }
}

/// A folder of journals, as far as choosing among several needs to know it.
struct Candidate {
    folder: PathBuf,
    journals: Vec<PathBuf>,
    /// The latest start, in nanoseconds since 1970.
    started: u128,
    job: Option<Job>,
    ranks: BTreeSet<u32>,
}

impl Candidate {
    fn read(folder: PathBuf) -> Option<Self> {
        let journals = Some(journals_among(&list(&folder).ok()?)).filter(|all| !all.is_empty())?;
        let (mut started, mut job, mut ranks) = (0, None, BTreeSet::new());
        for journal in &journals {
            // A file's own times change when it is copied, and not when written through a mapping.
            let modified = || fs::metadata(journal).ok()?.modified().ok();
            let since_1970 = || Some(modified()?.duration_since(UNIX_EPOCH).ok()?.as_nanos());
            let Ok(info) = JournalFile::open(journal).and_then(|file| file.process_info()) else {
                started = started.max(since_1970().unwrap_or(0));
                continue;
            };
            started = started.max(info.start_unix_ns.into());
            job = job.or(info.job);
            ranks.extend(info.rank);
        }
        Some(Self { folder, journals, started, job, ranks })
    }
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
    let mut runs: Vec<_> = children.into_iter().filter_map(Candidate::read).collect();
    runs.sort_by_key(|run| run.started);
    let mut latest = runs.pop().ok_or_else(|| Error::NoRun(path.to_owned()))?;
    // The hosts of one job may have been copied to a folder each.
    for mut other in runs.into_iter().rev() {
        if latest.job.is_some() && other.job == latest.job && other.ranks.is_disjoint(&latest.ranks)
        {
            latest.folder = path.to_owned();
            latest.journals.append(&mut other.journals);
            latest.ranks.append(&mut other.ranks);
        }
    }
    Ok((latest.folder, latest.journals))
}

pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).map_err(Error::io(folder))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

pub(super) fn journals_among(paths: &[PathBuf]) -> Vec<PathBuf> {
    let is_journal = |path: &&PathBuf| {
        path.extension().is_some_and(|end| end.eq_ignore_ascii_case(EXTENSION)) && path.is_file()
    };
    paths.iter().filter(is_journal).cloned().collect()
}
