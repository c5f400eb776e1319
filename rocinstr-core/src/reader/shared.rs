//! What the lanes of one replay share: the cut, the futures in flight, and the counts.

use rustc_hash::FxHashMap;

use super::memory::Blocks;
use super::output::Output;
use super::time::Clock;
use super::{Cut, Ending, KeptWork, Launch, Nanos, Owner, PathId, Process, SiteId, Task};
use crate::format::unpacking::Era;
use crate::format::{Id, LaunchRecord, Ticks, Work};

/// How many nodes are remembered, each in the slot of its id's low bits.
const RECENT_NODES: usize = 256;

/// What a node means in a record that names it.
#[derive(Clone, Copy)]
struct Node {
    id: Id,
    owner: Owner,
    stack: Option<Id>,
    /// Its path and site, unless it has none or the cut drops them.
    kept: Option<(PathId, SiteId)>,
}

pub struct Shared<'p> {
    pub process: &'p Process,
    clock: Clock,
    pub era: Era,
    /// Spares most futures and kernels several searches.
    recent_nodes: Box<[Node; RECENT_NODES]>,
    pub from: Nanos,
    pub to: Nanos,
    kept_sites: Vec<bool>,
    kept_work: KeptWork<'p>,
    /// The sink has had all the work already.
    pub is_work_done: bool,
    /// Starts less ends, by first poll. Either may be read first, on another lane.
    open_tasks: FxHashMap<(Id, Ticks), i32>,
    /// A start that is not among those yet, since most futures end before the next one starts.
    newest_task: Option<((Id, Ticks), Nanos)>,
    pub blocks: Blocks,
    /// The start of the chunk being read. None still to come starts earlier.
    pub reached: Nanos,
    pub gaps: bool,
    pub spans: u64,
    pub work: u64,
    pub values: u64,
    pub unknown: u64,
}

impl<'p> Shared<'p> {
    pub fn new(process: &'p Process, cut: &'p Cut) -> Self {
        let keeps = process.sites.iter().map(|site| cut.filter.keeps(&site.name, &site.category));
        let from = cut.from.max(process.saved_since()).unwrap_or(Nanos(0));
        let outside = Node { id: Id(0), owner: Owner::Outside, stack: None, kept: None };
        Self {
            process,
            clock: process.clock,
            era: Era::NONE,
            recent_nodes: Box::new([outside; _]),
            from,
            to: cut.to.unwrap_or(Nanos(u64::MAX)),
            kept_sites: keeps.collect(),
            kept_work: KeptWork::new(cut, process),
            is_work_done: false,
            open_tasks: FxHashMap::default(),
            newest_task: None,
            blocks: Blocks::new(from),
            reached: Nanos(0),
            gaps: false,
            spans: 0,
            work: 0,
            values: 0,
            unknown: 0,
        }
    }

    #[inline]
    pub fn keeps(&self, site: SiteId) -> bool {
        self.kept_sites.get(site.0 as usize) == Some(&true)
    }

    /// Whether all of an interval is inside the cut.
    #[inline]
    pub fn holds(&self, start: Nanos, end: Nanos) -> bool {
        self.from <= start && end <= self.to
    }

    /// Whether the cut keeps the spans of a path.
    #[inline]
    pub fn keeps_path(&self, path: PathId) -> bool {
        self.keeps(self.process.path(path).site) && self.kept_work.is_within(Owner::Path(path))
    }

    /// Whether something that happens inside these spans is in the calls that the cut asks for.
    pub fn is_within(&self, mut open: impl Iterator<Item = PathId>) -> bool {
        self.kept_work.is_within(Owner::Outside) || open.next().is_some()
    }

    /// The part of an interval inside the cut.
    #[inline]
    pub fn clip(&self, start: Nanos, end: Nanos) -> Option<(Nanos, Nanos)> {
        if self.holds(start, end) && start <= end {
            return Some((start, end));
        }
        std::hint::cold_path();
        Some((start.max(self.from), end.max(start).min(self.to)))
            .filter(|(start, end)| start <= end)
    }

    #[inline(always)]
    fn node(&mut self, id: Id) -> &Node {
        let slot = id.0 as usize % RECENT_NODES;
        if self.recent_nodes[slot].id != id {
            self.look_up(id, slot);
        }
        &self.recent_nodes[slot]
    }

    #[cold]
    fn look_up(&mut self, id: Id, slot: usize) {
        let owner = self.process.owner(id);
        let kept = match owner {
            Owner::Path(path) if self.keeps_path(path) => {
                Some((path, self.process.path(path).site))
            }
            _ => None,
        };
        self.recent_nodes[slot] = Node { id, owner, stack: self.process.ids.stack(id), kept };
    }

    #[inline(always)]
    pub fn launch(&mut self, launch: Option<LaunchRecord>) -> Option<Launch> {
        let LaunchRecord { node, tid, at } = launch?;
        let Node { owner, stack, .. } = *self.node(node);
        Some(Launch { owner, stack, tid, at: self.clock.moment(at) })
    }

    /// Gives the sink the part of some work that is inside the cut.
    #[inline(always)]
    pub fn give_work(&mut self, work: &Work<Ticks, LaunchRecord>, sink: &mut impl Output) {
        self.work += 1;
        let launch = self.launch(work.launch);
        let owner = launch.map_or(Owner::Unknown, |launch| launch.owner);
        let inside = self.clip(self.clock.moment(work.start), self.clock.moment(work.end));
        if let Some((start, end)) = inside.filter(|_| self.kept_work.keeps(work.operation, owner)) {
            sink.work(&work.with(start, end, launch));
        }
    }

    #[inline]
    pub fn start_task(&mut self, key: (Id, Ticks), now: Nanos) {
        if let Some((earlier, _)) = self.newest_task {
            self.count_task(earlier, 1);
        }
        self.newest_task = Some((key, now));
    }

    /// Gives its start.
    #[inline]
    pub fn end_task(&mut self, key: (Id, Ticks)) -> Nanos {
        match self.newest_task {
            Some((newest, start)) if newest == key => {
                self.newest_task = None;
                start
            }
            _ => {
                self.count_task(key, -1);
                self.clock.moment(key.1)
            }
        }
    }

    #[inline(never)]
    fn count_task(&mut self, key: (Id, Ticks), change: i32) {
        let open = self.open_tasks.entry(key).or_default();
        *open = open.saturating_add(change);
        if *open == 0 {
            self.open_tasks.remove(&key);
        }
    }

    #[inline(always)]
    pub fn task(
        &mut self,
        (node, start): (Id, Nanos),
        end: Nanos,
        busy_ns: Option<u64>,
        ending: Ending,
    ) -> Option<Task> {
        let (path, site) = self.node(node).kept?;
        let (start, clipped_end) = self.clip(start, end)?;
        let ending = if clipped_end < end { Ending::Clipped } else { ending };
        Some(Task { path, site, start, end: clipped_end, busy_ns, ending })
    }

    /// Reports what is held back, and the futures that never ended. One whose end fell in a gap
    /// is left out.
    pub fn finish(&mut self, sink: &mut impl Output) {
        self.blocks.finish(self.to.min(self.process.end), sink);
        if let Some((newest, _)) = self.newest_task.take() {
            self.count_task(newest, 1);
        }
        let mut open: Vec<_> = self.open_tasks.drain().filter(|(_, open)| *open > 0).collect();
        open.sort_unstable();
        let process = self.process;
        open.into_iter()
            .filter_map(|((node, start), _)| {
                self.task((node, process.moment(start)), process.end, None, Ending::Unfinished)
            })
            .filter(|task| process.path(task.path).unfinished > 0)
            .for_each(|task| sink.task(&task));
    }
}
