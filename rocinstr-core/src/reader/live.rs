//! Finding the processes that are running now.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::file::JournalFile;
use super::liveness::{Liveness, is_on_this_kernel};
use super::run::{journals_among, list};
use super::{Error, Process, Run};
use crate::format::header;

/// The running processes of a journal, of a run, or of all the runs in a folder.
#[derive(Debug)]
pub struct Live {
    path: PathBuf,
    /// These need never be opened again.
    ended: BTreeSet<PathBuf>,
}

impl Live {
    /// The path need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ended: BTreeSet::new() }
    }

    /// As given to [`Live::new`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The journals that are being written on this host, and an error for each that cannot be read.
    pub fn journals(&mut self) -> Vec<Result<PathBuf, Error>> {
        let all = match self.all() {
            Ok(all) => all,
            Err(error) => return vec![Err(error)],
        };
        let (earlier, mut running) = (std::mem::take(&mut self.ended), Vec::new());
        for journal in all {
            match if earlier.contains(&journal) { Ok(Liveness::Ended) } else { liveness(&journal) }
            {
                Ok(Liveness::Running) => running.push(Ok(journal)),
                Ok(Liveness::Ended) => _ = self.ended.insert(journal),
                // A process that is just starting has not written its header yet.
                Ok(Liveness::Unknown) | Err(Error::Damaged(_)) => {}
                Err(error) => running.push(Err(error)),
            }
        }
        running
    }

    fn all(&self) -> Result<Vec<PathBuf>, Error> {
        if self.path.is_file() {
            return Ok(vec![self.path.clone()]);
        }
        let children = list(&self.path)?;
        let runs = children.iter().filter_map(|run| list(run).ok());
        let in_runs = runs.flat_map(|files| journals_among(&files));
        Ok(journals_among(&children).into_iter().chain(in_runs).collect())
    }
}

fn liveness(journal: &Path) -> Result<Liveness, Error> {
    let file = JournalFile::open(journal)?;
    if file.word(header::MAGIC) == 0 {
        return Err(Error::Damaged(journal.to_owned()));
    }
    let has_ended = file.word(header::EXITED_AT) | file.word(header::SAVED_AT) != 0;
    // A network file system may show another host's lock, but not what that host has mapped.
    let is_elsewhere = is_on_this_kernel(&file.process_info()?) == Some(false);
    Ok(if has_ended || is_elsewhere { Liveness::Ended } else { file.liveness() })
}

impl Process {
    /// A journal's totals and none of its events, so the cost does not grow with the timeline.
    /// [`Process::replay`] then gives nothing.
    pub fn open_totals(journal: &Path) -> Result<Self, Error> {
        let run = Run::of_journals(journal.to_owned(), &[journal.to_owned()])?;
        Self::open_part(0, &run.journals[0], false)
    }
}
