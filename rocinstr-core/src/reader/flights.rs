//! Device work that had been launched, and had not been timed or dropped when the recording ended.

use super::process::Loss;
use super::time::Clock;
use super::tree::Ids;
use super::{Exit, Nanos, Owner, Process};
use crate::format::cell::{Tag, flights, load_acquire, unpair};
use crate::format::{Definition, Id, Lost, Ticks};
use crate::sync::own::AtomicU64;

/// A program may exit without waiting for its last kernels. One that had run for this long is
/// more likely the reason for the exit.
const SUSPECT_NS: u64 = 1_000_000_000;

/// The launches in flight of one operation, on one queue, for one owner. These three may have
/// several, to be added up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InFlight {
    /// Who launched them.
    pub owner: Owner,
    /// As [`Launch::stack`](super::Launch::stack).
    pub stack: Option<Id>,
    /// What they run.
    pub operation: Id,
    /// Where; the default if that was not known yet.
    pub queue: Id,
    /// How many.
    pub count: u64,
    /// When the last was launched.
    pub latest: Nanos,
    /// If the device said that the first of them had not ended, with nothing ahead of it on its
    /// queue: from when that was so, and when it last said it.
    pub running: Option<(Nanos, Nanos)>,
    /// The device's error, if the first of them was at the head of its queue when that came.
    pub fault: Option<Id>,
}

impl InFlight {
    pub(super) fn read(tag: Tag, words: &[AtomicU64], ids: &Ids, clock: &Clock) -> Option<Self> {
        let count = Some(flights::count(words)).filter(|count| *count > 0)?;
        let word = |index: usize| load_acquire(&words[index]);
        let moment = |ticks| clock.moment(Ticks(ticks));
        let ((owner, queue), seen) = (unpair(word(flights::OWNER)), word(flights::SEEN));
        Some(Self {
            owner: ids.owner(Id(owner)),
            stack: ids.stack(Id(owner)),
            operation: Id(tag.subject),
            queue: Id(queue),
            count,
            latest: moment(word(flights::LATEST)),
            running: (seen != 0).then(|| (moment(word(flights::SINCE)), moment(seen))),
            fault: Some(Id(word(flights::FAULT) as u32)).filter(|id| *id != Id::default()),
        })
    }

    /// For how long the first of them is known to have been at the head of its queue.
    pub fn running_ns(&self) -> Option<u64> {
        self.running.map(|(since, seen)| seen.since(since))
    }
}

impl Process {
    /// Each failure of a device, with its words.
    pub fn faults(&self) -> impl Iterator<Item = (Id, &str)> {
        self.definitions.iter().filter_map(|(id, definition)| match definition {
            Definition::Fault { error, .. } => Some((*id, &**error)),
            _ => None,
        })
    }

    /// Counts as dropped the work that a program which ended well did not wait for.
    pub(super) fn drop_work_left_behind(&mut self) {
        let ended_well = self.exit == Exit::Normal && self.status().unwrap_or(0) == 0;
        let is_suspect = |it: &InFlight| it.running_ns() >= Some(SUSPECT_NS);
        if ended_well && self.faults().next().is_none() && !self.in_flight.iter().any(is_suspect) {
            let count = self.in_flight.drain(..).map(|it| it.count).fold(0, u64::saturating_add);
            Loss::add(&mut self.losses, Lost::WorkUnfinished, count);
        }
    }
}
