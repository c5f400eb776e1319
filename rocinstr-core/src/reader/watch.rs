//! How and when a process ended. One that is killed cannot say, so whoever started it watches it and
//! notes that in its journal's header.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::file::JournalFile;
use super::liveness::Liveness;
use super::time::ticks_now;
use super::{Exit, Process};
use crate::format::{ProcessInfo, header};

/// A death between two looks that are further apart than this has no known time.
const LONGEST_GAP: Duration = Duration::from_secs(1);

impl Process {
    /// Whether [`end`](Self::end) is when it ended, or for a running process now. If not, it lived at
    /// least until then, and whatever was open lasted at least as long as it seems.
    pub fn is_end_known(&self) -> bool {
        self.exit != Exit::Abrupt || self.file.word(header::DIED) != 0
    }

    /// The signal that killed it, if that is known.
    pub fn signal(&self) -> Option<u8> {
        let signal = self.file.word(header::DIED).checked_sub(1)?;
        signal.try_into().ok().filter(|signal| *signal > 0)
    }

    /// The status that it exited with, if that is known.
    pub fn status(&self) -> Option<u8> {
        self.file.word(header::STATUS).checked_sub(1)?.try_into().ok()
    }
}

/// A process that is watched from outside, by its journal.
pub struct Watched {
    journal: PathBuf,
    info: ProcessInfo,
    /// It was alive then, or had not yet started.
    looked_at: Instant,
}

impl Watched {
    /// Of a journal that was not there at `looked_at`. `None` if it cannot be read, or not yet.
    pub fn new(journal: &Path, looked_at: Instant) -> Option<Self> {
        let info = JournalFile::open(journal).ok()?.process_info().ok()?;
        Some(Self { journal: journal.to_owned(), info, looked_at })
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.info.pid
    }

    /// Notes that the process is alive now, or that it died since the last look. False once there is
    /// nothing more to learn by looking.
    pub fn look(&mut self) -> io::Result<bool> {
        let file = JournalFile::open(&self.journal).map_err(io::Error::other)?;
        let (now, liveness) = (self.now(&file), file.liveness());
        let gap = std::mem::replace(&mut self.looked_at, Instant::now()).elapsed();
        match liveness {
            _ if file.word(header::EXITED_AT) | file.word(header::DIED) != 0 => return Ok(false),
            Liveness::Running => self.write(header::SEEN_AT, now)?,
            Liveness::Ended if gap < LONGEST_GAP => self.write(header::DIED, 1)?,
            Liveness::Ended | Liveness::Unknown => {}
        }
        Ok(liveness == Liveness::Running)
    }

    /// Notes that it has just ended, by a signal or with a status, as its parent was told.
    pub fn note_end(&self, signal: Option<u8>, status: Option<u8>) -> io::Result<()> {
        let file = JournalFile::open(&self.journal).map_err(io::Error::other)?;
        status.into_iter().try_for_each(|it| self.write(header::STATUS, 1 + u64::from(it)))?;
        if file.word(header::EXITED_AT) == 0 {
            // It may have let go of the journal earlier, as `exec` does.
            if file.word(header::DIED) == 0 {
                self.write(header::SEEN_AT, self.now(&file))?;
            }
            self.write(header::DIED, 1 + u64::from(signal.unwrap_or(0)))?;
        }
        Ok(())
    }

    fn now(&self, file: &JournalFile) -> u64 {
        ticks_now(&self.info, f64::from_bits(file.word(header::TICK_NS))).0
    }

    fn write(&self, word: usize, value: u64) -> io::Result<()> {
        let mut file = File::options().write(true).open(&self.journal)?;
        file.seek(SeekFrom::Start(8 * word as u64))?;
        file.write_all(&value.to_le_bytes())
    }
}
