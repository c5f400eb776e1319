//! One process's journal: its definitions and its totals.

use std::collections::BTreeMap;
use std::path::Path;

use super::file::JournalFile;
use super::time::{Clock, ticks_now};
use super::tree::{Ids, Tree};
use super::{CallPath, Error, JournalEntry, Nanos, PathId, SiteId, ValueTotal, WorkTotal};
use super::{Folded, InFlight, Interleaved, OpenStack, Pending, open};
use crate::format::Lost;
use crate::format::block::Head;
use crate::format::cell::{self, lane};
use crate::format::chunk::{self, Snapshot};
use crate::format::{Definition, Device, Id, Operation, ProcessInfo, Queue, SiteDefinition};
use crate::format::{Ticks, header};

/// How a recording ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The process returned from `main` or called `exit`.
    Normal,
    /// It crashed, was killed, or left by `_exit` or `exec`.
    Abrupt,
    /// It is still running.
    Running,
}

/// Things that are missing from a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// What it is, for programs.
    pub kind: Lost,
    /// What and why, in the plural.
    pub reason: String,
    /// How many.
    pub count: u64,
}

/// One process of a run, as its journal stood when it was opened. The totals are exact in every
/// mode; [`Process::replay`] gives the events.
#[non_exhaustive]
pub struct Process {
    /// Its place in [`Run::journals`](super::Run::journals).
    pub index: usize,
    /// Who it was.
    pub info: ProcessInfo,
    /// How it ended.
    pub exit: Exit,
    /// When it began recording.
    pub start: Nanos,
    /// When the sampler first saw it, if that was earlier; else the same.
    pub first_seen: Nanos,
    /// Its exit or death, or else its last sign of life; while it runs, the time it was read.
    pub end: Nanos,
    /// Its annotations, hit or not.
    pub sites: Vec<SiteDefinition<'static>>,
    /// Its call tree.
    pub paths: Vec<CallPath>,
    /// The calls that its tree had no room for.
    pub folded: Vec<Folded>,
    /// Where spans held work that they did not call.
    pub interleaved: Vec<Interleaved>,
    /// Each thread that had a span open at its end.
    pub open_stacks: Vec<OpenStack>,
    /// The futures that had not ended by then.
    pub pending: Vec<Pending>,
    /// Its kernels, copies and fills.
    pub work_totals: Vec<WorkTotal>,
    /// Those that were launched, and neither timed nor counted as dropped.
    pub in_flight: Vec<InFlight>,
    /// Its counters, marks and metrics.
    pub value_totals: Vec<ValueTotal>,
    /// Everything else that it described, in order.
    pub definitions: BTreeMap<Id, Definition<'static>>,
    /// What is missing from the totals too.
    pub losses: Vec<Loss>,
    pub(super) uncut_end: Nanos,
    pub(super) file: JournalFile,
    pub(super) clock: Clock,
    pub(super) ids: Ids,
    pub(super) lanes: BTreeMap<Id, Snapshot>,
    pub(super) blocks: Vec<(Head, u64)>,
}

impl Process {
    pub(super) fn open(index: usize, journal: &JournalEntry) -> Result<Self, Error> {
        Self::open_part(index, journal, true)
    }

    pub(super) fn open_part(
        index: usize,
        journal: &JournalEntry,
        with_events: bool,
    ) -> Result<Self, Error> {
        let file = JournalFile::open(&journal.path)?;
        let exited_at = file.word(header::EXITED_AT);
        let saved_at = file.word(header::SAVED_AT);
        let exit = match exited_at {
            0 if saved_at != 0 || file.is_being_written() => Exit::Running,
            0 => Exit::Abrupt,
            _ => Exit::Normal,
        };
        // Lanes first: whatever their events refer to is then in the file when it is looked for.
        let ((lanes, last), mut blocks) = if with_events {
            (snapshot_lanes(&file), file.blocks().map_err(Error::io(&journal.path))?)
        } else {
            let last = open::stacks(&file).map(|lane| lane.last).max();
            ((BTreeMap::new(), last.unwrap_or_default()), Vec::new())
        };
        blocks
            .retain(|(head, _)| lanes.get(&head.lane).is_some_and(|l| head.sequence < l.sequence));
        let tick_ns = f64::from_bits(file.word(header::TICK_NS));
        let run_tick_ns = tick_ns / (1.0 + journal.alignment.drift.unwrap_or(0.0));
        let clock = Clock::new(journal.info.start, journal.start, run_tick_ns);
        let until = match exit {
            // A thread that is stuck in a span has written nothing since it began.
            Exit::Running if saved_at == 0 => ticks_now(&journal.info, tick_ns).0,
            Exit::Abrupt => file.word(header::SEEN_AT),
            _ => exited_at.max(saved_at),
        };
        let end = until.max(last.0);
        let mut process = Self {
            index,
            info: journal.info.clone(),
            exit,
            start: journal.start,
            first_seen: Nanos(
                journal.start.0.saturating_sub(journal.sampled_earlier_ns.unwrap_or(0)),
            ),
            end: clock.moment(Ticks(end)),
            uncut_end: clock.moment(Ticks(end)),
            sites: Vec::new(),
            paths: Vec::new(),
            folded: Vec::new(),
            interleaved: Vec::new(),
            open_stacks: Vec::new(),
            pending: Vec::new(),
            work_totals: Vec::new(),
            in_flight: Vec::new(),
            value_totals: Vec::new(),
            definitions: BTreeMap::new(),
            losses: counted_losses(&file),
            file,
            clock,
            ids: Ids::default(),
            lanes,
            blocks,
        };
        let mut tree = process.read_tables();
        let extend = |lane| tree.extend(lane, Ticks(end), &clock);
        process.open_stacks = open::stacks(&process.file).filter_map(extend).collect();
        tree.sum_times(&clock);
        process.pending = tree.sum_futures(journal.info.start, Ticks(end), &clock);
        (process.folded, process.interleaved) = (tree.folded, tree.interleaved);
        (process.sites, process.paths, process.ids) = (tree.sites, tree.paths, tree.ids);
        process.drop_work_left_behind();
        Ok(process)
    }

    fn read_tables(&mut self) -> Tree {
        let (mut tree, mut damaged) = (Tree::default(), 0);
        tree.is_version_1 = self.file.word(header::VERSION) == 1;
        let mut unread = self.file.word(header::CELLS);
        for table in self.file.tables() {
            for (id, tag, words) in cell::entries(table.words.as_ref(), table.first) {
                let read = match tag.kind {
                    cell::PENDING | cell::LANE | cell::STACK | cell::HISTOGRAM => Some(()),
                    cell::FOLDED => tree.add_folded(words, &self.clock),
                    cell::INTERLEAVING => tree.add_interleaved(tag, words, &self.clock),
                    cell::ESTIMATE => tree.add_estimate(tag, words, &self.clock),
                    cell::NODE => tree.add_node(id, tag, words, &self.clock),
                    cell::WORK_TOTAL => {
                        self.work_totals.push(tree.work_total(tag, words, &self.clock));
                        Some(())
                    }
                    cell::FLIGHTS => {
                        self.in_flight.extend(InFlight::read(tag, words, &tree.ids, &self.clock));
                        Some(())
                    }
                    cell::VALUE_TOTAL => {
                        tree.value_total(tag, words).map(|t| self.value_totals.push(t))
                    }
                    _ => cell::definition(tag, words).map(|definition| match definition {
                        Definition::Site(site) => tree.add_site(id, site),
                        stack @ Definition::LaunchStack { node, .. } => {
                            tree.ids.launch_stacks.insert(id, node);
                            self.definitions.insert(id, stack);
                        }
                        Definition::MoreProperties { of, properties } => {
                            if let Some(Definition::Operation(it)) = self.definitions.get_mut(&of) {
                                it.properties.extend(properties);
                            }
                        }
                        other => drop(self.definitions.insert(id, other)),
                    }),
                };
                damaged += u64::from(read.is_none());
                unread = unread.saturating_sub(tag.cells as u64);
            }
        }
        self.work_totals.retain(|total| total.count > 0);
        self.value_totals.retain(|total| total.count > 0);
        let cut = self.file.word(header::WRITTEN).saturating_sub(self.file.length());
        Loss::add(&mut self.losses, Lost::JournalCut, cut);
        Loss::add(&mut self.losses, Lost::DamagedDefinitions, damaged.saturating_add(unread));
        tree
    }

    /// If the journal is a saved copy of the latest events, the time from which it has them.
    pub fn saved_since(&self) -> Option<Nanos> {
        let is_copy = self.file.word(header::SAVED_AT) != 0;
        is_copy.then(|| self.moment(Ticks(self.file.word(header::SAVED_SINCE))))
    }

    /// The journal's file.
    pub fn file(&self) -> &Path {
        &self.file.path
    }

    /// What the whole process used; empty unless it exited normally.
    pub fn usage(&self) -> impl Iterator<Item = &crate::format::Usage> {
        self.definitions.values().filter_map(|definition| match definition {
            Definition::Usage(usage) => Some(usage),
            _ => None,
        })
    }

    /// A site.
    #[inline]
    pub fn site(&self, site: SiteId) -> &SiteDefinition<'static> {
        &self.sites[site.0 as usize]
    }

    /// A call path.
    #[inline]
    pub fn path(&self, path: PathId) -> &CallPath {
        &self.paths[path.0 as usize]
    }

    /// A call path and its callers, innermost first.
    pub fn callers(&self, path: PathId) -> impl Iterator<Item = &CallPath> {
        std::iter::successors(Some(self.path(path)), |path| Some(self.path(path.parent?)))
    }

    /// Whether an owner's work was launched by another thread, and given to its caller by inference.
    pub fn is_inferred(&self, owner: super::Owner) -> bool {
        let super::Owner::Path(path) = owner else { return false };
        self.site(self.path(path).site).kind == crate::SiteKind::Inferred
    }

    /// Whom a node in a record or a definition stands for.
    #[inline]
    pub(super) fn owner(&self, node: Id) -> super::Owner {
        self.ids.owner(node)
    }

    /// A time in a record or a definition, on the run's clock.
    #[inline]
    pub(super) fn moment(&self, at: Ticks) -> Nanos {
        self.clock.moment(at)
    }

    /// A device, unless its definition was lost.
    pub fn device(&self, id: Id) -> Option<&Device> {
        let Definition::Device(device) = self.definitions.get(&id)? else { return None };
        Some(device)
    }

    /// A device's name for people, as `GPU 0`.
    pub fn device_name(&self, id: Id) -> String {
        self.device(id).map_or("GPU ?".into(), Device::label)
    }

    /// A queue, unless its definition was lost.
    pub fn queue(&self, id: Id) -> Option<&Queue> {
        let Definition::Queue(queue) = self.definitions.get(&id)? else { return None };
        Some(queue)
    }

    /// An operation, unless its definition was lost.
    pub fn operation(&self, id: Id) -> Option<&Operation> {
        let Definition::Operation(operation) = self.definitions.get(&id)? else { return None };
        Some(operation)
    }

    /// An operation's name for people: a kernel's is demangled.
    pub fn operation_name(&self, id: Id) -> String {
        self.operation(id).map_or("(unknown)".into(), |known| crate::symbol::demangle(&known.name))
    }
}

impl Loss {
    /// As [`Self::reason`], for a format that has no totals apart from its events.
    pub fn without_totals(&self) -> &str {
        self.reason.strip_suffix(IN_TOTALS).unwrap_or(&self.reason)
    }

    /// `name` is a kind, or what a journal has in its place.
    pub(super) fn add(losses: &mut Vec<Self>, name: impl AsRef<str>, count: u64) {
        let kind = Lost::named(name.as_ref());
        let reason = kind.map_or(name.as_ref(), |kind| kind.text()).to_owned();
        losses.extend((count > 0).then_some(Self {
            kind: kind.unwrap_or(Lost::Other),
            reason,
            count,
        }));
    }

    /// For events that the totals have and the timeline lacks.
    pub(super) fn add_to_timeline(losses: &mut Vec<Self>, what: &str, count: u64) {
        let reason = format!("{what}{IN_TOTALS}");
        losses.extend((count > 0).then_some(Self { kind: Lost::Timeline, reason, count }));
    }
}

const IN_TOTALS: &str = " (the totals include them)";

/// Each lane's chunk; and the time of the last event of any.
pub(super) fn snapshot_lanes(file: &JournalFile) -> (BTreeMap<Id, Snapshot>, Ticks) {
    let (mut lanes, mut last) = (BTreeMap::new(), Ticks(0));
    // Chunks do not overlap, so lanes that ask for more than the file holds are damaged.
    let mut copied = 0;
    let mut words_at = |offset, count: usize| {
        let words =
            file.chunk(offset, count).filter(|_| copied + 2 * count as u64 <= file.length());
        words.inspect(|_| copied += 2 * count as u64)
    };
    for table in file.tables() {
        for (id, tag, words) in cell::entries(table.words.as_ref(), table.first) {
            let Some(cell) = words.first_chunk().filter(|_| tag.kind == cell::LANE) else {
                continue;
            };
            lanes.insert(id, chunk::snapshot(cell, &mut words_at));
            last = last.max(Ticks(cell::load_acquire(&cell[lane::LAST])));
        }
    }
    (lanes, last)
}

fn counted_losses(file: &JournalFile) -> Vec<Loss> {
    let mut losses = Vec::new();
    for slot in file.header()[header::LOSSES].chunks(header::LOSS_WORDS) {
        let count = cell::load_acquire(&slot[0]);
        let reason = cell::load_bytes(&slot[1..]);
        Loss::add(&mut losses, String::from_utf8_lossy(&reason).trim_end_matches('\0'), count);
    }
    losses
}
