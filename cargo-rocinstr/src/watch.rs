//! Watching the processes of a run, so that the journal of one that is killed has its time of death.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rocinstr_core::format::EXTENSION;
use rocinstr_core::reader::Watched;

/// The time between looks, unless a look takes more than a hundredth of it.
const INTERVAL: Duration = Duration::from_millis(100);

pub struct Watch {
    run: PathBuf,
    known: BTreeSet<PathBuf>,
    /// Those that were running at the last look, and the child's own.
    processes: Vec<Watched>,
    looked_at: Instant,
}

impl Watch {
    /// Of the journals that appear in the folder from now on.
    pub fn new(run: &Path) -> Self {
        let (run, known) = (run.to_owned(), journals(run).collect());
        Self { run, known, processes: Vec::new(), looked_at: Instant::now() }
    }

    /// The journals that are in the folder now.
    pub fn journals(&self) -> BTreeSet<PathBuf> {
        journals(&self.run).collect()
    }

    /// Watches until the child ends, and calls `meanwhile` between looks.
    pub fn wait(
        &mut self,
        mut child: Child,
        mut meanwhile: impl FnMut(),
    ) -> io::Result<ExitStatus> {
        let (pid, (tell, told)) = (child.id(), mpsc::channel());
        std::thread::Builder::new().spawn(move || tell.send(child.wait()))?;
        let mut pause = INTERVAL;
        let status = loop {
            match told.recv_timeout(pause) {
                Ok(status) => break status?,
                Err(RecvTimeoutError::Disconnected) => return Err(io::ErrorKind::Other.into()),
                Err(RecvTimeoutError::Timeout) => meanwhile(),
            }
            self.look(pid);
            pause = (100 * self.looked_at.elapsed()).clamp(INTERVAL, 5 * INTERVAL);
        };
        self.find_new();
        let [signal, code] = [status.signal(), status.code()].map(|it| it?.try_into().ok());
        // Cargo becomes the program, so they have one id. If a note fails, the report says "at least".
        for process in self.processes.extract_if(.., |process| process.pid() == pid) {
            _ = process.note_end(signal, code);
        }
        self.look(pid);
        Ok(status)
    }

    fn look(&mut self, child: u32) {
        self.find_new();
        // A large process lets go of its journal well before its parent is told how it ended.
        self.processes
            .retain_mut(|process| process.look().unwrap_or(false) || process.pid() == child);
    }

    fn find_new(&mut self) {
        let earlier = std::mem::replace(&mut self.looked_at, Instant::now());
        for journal in journals(&self.run) {
            if !self.known.contains(&journal)
                && let Some(process) = Watched::new(&journal, earlier)
            {
                self.processes.push(process);
                self.known.insert(journal);
            }
        }
    }
}

fn journals(run: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = run.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|end| end == EXTENSION))
}
