//! The modes that a process has been in, and asking it for another.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::file::JournalFile;
use super::{Error, Nanos, Process};
use crate::format::switch::Request;
use crate::format::{Definition, Mode, ModeSwitch, header};
use crate::sync::own::AtomicU64;

/// A time that a process spent in one mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stretch {
    /// The mode.
    pub mode: Mode,
    /// When it began.
    pub from: Nanos,
    /// When it ended.
    pub to: Nanos,
}

impl Process {
    fn switches(&self) -> impl Iterator<Item = &ModeSwitch> {
        self.definitions.values().filter_map(|definition| match definition {
            Definition::ModeSwitch(switch) => Some(switch),
            _ => None,
        })
    }

    /// Whether it was ever in such a mode, inside the cut or not.
    pub fn was_ever(&self, is_such: impl Fn(Mode) -> bool) -> bool {
        let ever = self.stretches_between(Nanos(0), self.uncut_end);
        ever.iter().any(|stretch| is_such(stretch.mode))
    }

    /// Its modes from its start to its end, in order. There is at least one.
    pub fn stretches(&self) -> Vec<Stretch> {
        self.stretches_between(self.start, self.end)
    }

    /// The mode at its end, or now.
    pub fn mode(&self) -> Mode {
        self.stretches().last().map_or(self.info.mode, |last| last.mode)
    }

    fn stretches_between(&self, from: Nanos, to: Nanos) -> Vec<Stretch> {
        let mut changes = vec![(from, self.info.mode)];
        let mut switches = self.switches().peekable();
        while let Some(ModeSwitch { at, mode, until }) = switches.next() {
            let until = until.filter(|(end, _)| switches.peek().is_none_or(|next| *end <= next.at));
            changes.extend(
                [(*at, *mode)].into_iter().chain(until).map(|it| (self.moment(it.0), it.1)),
            );
        }
        let mut stretches: Vec<Stretch> = Vec::new();
        for (at, mode) in changes.into_iter().filter(|(at, _)| *at <= to.max(from)) {
            let at = at.max(stretches.last().map_or(from, |last| last.from));
            stretches.pop_if(|last| last.from == at);
            match stretches.last_mut() {
                Some(last) if last.mode == mode => last.to = to,
                Some(_) if at == to => {}
                last => {
                    last.into_iter().for_each(|last| last.to = at);
                    stretches.push(Stretch { mode, from: at, to });
                }
            }
        }
        stretches
    }
}

/// Asks the process that is writing a journal on this host for a mode, for good or for a time. It
/// obeys at its next event, from which that time counts. Gives the mode that it will be left in.
pub fn request_mode(journal: &Path, mode: Mode, length: Option<Duration>) -> Result<Mode, Error> {
    let refuse = |error| Error::Switch(journal.to_owned(), error);
    // Its header is whole, then.
    JournalFile::open(journal)?;
    let file = File::options().read(true).write(true).open(journal).map_err(refuse)?;
    let mapping =
        memmap2::MmapOptions::new().len(8 * header::WORDS).map_raw(&file).map_err(refuse)?;
    // SAFETY: the word is aligned and within the mapping, and every process uses it as an atomic.
    let word = unsafe { &*mapping.as_ptr().cast::<AtomicU64>().add(header::MODE) };
    let request = Request::make(word, mode, length);
    let unable = || io::Error::other("another release of rocinstr is writing it");
    request.map(|it| it.lasting).ok_or_else(|| refuse(unable()))
}
