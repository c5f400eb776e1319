//! What had begun and not ended when a recording did.

use std::collections::BTreeMap;

use super::file::JournalFile;
use super::{Nanos, PathId};
use crate::format::cell::{self, Slot, lane, load_acquire, stack};
use crate::format::{Id, Ticks, header};
use crate::sync::own::AtomicU64;

/// The spans that were open on a thread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenStack {
    /// The kernel's id of the thread; 0 in a journal of version 1.
    pub tid: u32,
    /// Its name.
    pub name: String,
    /// Outermost first, and never empty. Past 16,384, the inner ones are missing.
    pub spans: Vec<OpenSpan>,
    /// The thread's last event.
    pub quiet_since: Nanos,
}

/// One of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenSpan {
    /// Its call path.
    pub path: PathId,
    /// When it began, or was last resumed. Version 1 does not say.
    pub since: Option<Nanos>,
}

/// The futures of one call path that had been polled and had not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pending {
    /// The path of their first polls.
    pub path: PathId,
    /// How many.
    pub count: u64,
    /// The mean time of their first polls. Version 1 does not say.
    pub since: Option<Nanos>,
}

/// A lane's stack, as its file has it.
#[derive(Default)]
pub(super) struct LaneStack {
    pub tid: u32,
    pub name: String,
    pub last: Ticks,
    /// Each open node and its start. Version 1 has only the innermost node.
    pub slots: Vec<(Id, Ticks)>,
    /// How many slots have been looked at.
    seen: usize,
}

impl LaneStack {
    fn extend(&mut self, words: Option<&[AtomicU64]>) {
        let slots: &[Slot] = words.unwrap_or_default().as_chunks().0;
        let read = |slot: &Slot| {
            (Id(load_acquire(&slot[stack::NODE]) as u32), Ticks(load_acquire(&slot[stack::START])))
        };
        self.slots.extend(slots.iter().map(read).take_while(|(node, _)| *node != Id(0)));
        self.seen += slots.len();
    }
}

/// Read these after the nodes: a span that is still open then has not been added to its node.
pub(super) fn stacks(file: &JournalFile) -> impl Iterator<Item = LaneStack> + use<> {
    let mut lanes = BTreeMap::<Id, LaneStack>::new();
    for table in file.tables() {
        for (id, tag, words) in cell::entries(table.words.as_ref(), table.first) {
            let word = |index: usize| words.get(index).map_or(0, load_acquire);
            if tag.kind == cell::LANE {
                let lane = lanes.entry(id).or_default();
                let name = cell::load_bytes(words.get(lane::NAME).unwrap_or_default());
                lane.name = String::from_utf8_lossy(&name).trim_end_matches('\0').to_owned();
                lane.tid = word(lane::TID) as u32;
                lane.extend(words.get(lane::FIRST_SLOTS * cell::WORDS..));
                lane.last = Ticks(word(lane::LAST));
                if file.word(header::VERSION) == 1 {
                    lane.slots.push((Id(word(lane::TOP) as u32), lane.last));
                }
            } else if tag.kind == cell::STACK
                && let Some(lane) = lanes.get_mut(&Id(tag.subject))
                && [lane.slots.len(), lane.seen] == [word(stack::BELOW) as usize; 2]
            {
                lane.extend(words.get(cell::WORDS..));
            }
        }
    }
    lanes.into_values()
}
