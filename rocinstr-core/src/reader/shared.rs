//! What the lanes of one replay share: the cut, the futures in flight, and the counts.

use rustc_hash::FxHashMap;

use super::memory::Blocks;
use super::output::Output;
use super::{Cut, Ending, KeptWork, Launch, Nanos, Owner, PathId, Process, SiteId, Task};
use crate::format::{Id, LaunchRecord, Ticks, Work};

pub struct Shared<'p> {
    pub process: &'p Process,
    pub from: Nanos,
    pub to: Nanos,
    kept_sites: Vec<bool>,
    kept_work: KeptWork<'p>,
    /// The sink has had all the work already.
    pub is_work_done: bool,
    /// Starts less ends, by first poll. Either may be read first, on another lane.
    open_tasks: FxHashMap<(Id, Ticks), i32>,
    /// A start that is not among those yet, since most futures end before the next one starts.
    newest_task: Option<(Id, Ticks)>,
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
        Self {
            process,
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
        Some((start.max(self.from), end.max(start).min(self.to)))
            .filter(|(start, end)| start <= end)
    }

    #[inline]
    pub fn launch(&self, launch: Option<LaunchRecord>) -> Option<Launch> {
        let LaunchRecord { node, tid, at } = launch?;
        Some(Launch {
            owner: self.process.owner(node),
            stack: self.process.ids.stack(node),
            tid,
            at: self.process.moment(at),
        })
    }

    /// Gives the sink the part of some work that is inside the cut.
    #[inline(always)]
    pub fn give_work(&mut self, work: &Work<Ticks, LaunchRecord>, sink: &mut impl Output) {
        self.work += 1;
        let launch = self.launch(work.launch);
        let owner = launch.map_or(Owner::Unknown, |launch| launch.owner);
        let inside = self.clip(self.process.moment(work.start), self.process.moment(work.end));
        if let Some((start, end)) = inside.filter(|_| self.kept_work.keeps(work.operation, owner)) {
            sink.work(&work.with(start, end, launch));
        }
    }

    #[inline]
    pub fn start_task(&mut self, key: (Id, Ticks)) {
        if let Some(earlier) = self.newest_task.replace(key) {
            self.count_task(earlier, 1);
        }
    }

    #[inline]
    pub fn end_task(&mut self, key: (Id, Ticks)) {
        if self.newest_task.take_if(|newest| *newest == key).is_none() {
            self.count_task(key, -1);
        }
    }

    fn count_task(&mut self, key: (Id, Ticks), change: i32) {
        let open = self.open_tasks.entry(key).or_default();
        *open = open.saturating_add(change);
        if *open == 0 {
            self.open_tasks.remove(&key);
        }
    }

    #[inline]
    pub fn task(
        &self,
        (node, start): (Id, Ticks),
        end: Nanos,
        busy_ns: Option<u64>,
        ending: Ending,
    ) -> Option<Task> {
        let Owner::Path(path) = self.process.owner(node) else { return None };
        let site = Some(self.process.path(path).site).filter(|_| self.keeps_path(path))?;
        let (start, clipped_end) = self.clip(self.process.moment(start), end)?;
        let ending = if clipped_end < end { Ending::Clipped } else { ending };
        Some(Task { path, site, start, end: clipped_end, busy_ns, ending })
    }

    /// Reports what is held back, and the futures that never ended. One whose end fell in a gap
    /// is left out.
    pub fn finish(&mut self, sink: &mut impl Output) {
        self.blocks.finish(self.to.min(self.process.end), sink);
        if let Some(newest) = self.newest_task.take() {
            self.count_task(newest, 1);
        }
        let mut open: Vec<_> = self.open_tasks.drain().filter(|(_, open)| *open > 0).collect();
        open.sort_unstable();
        let tasks = open
            .into_iter()
            .filter_map(|(key, _)| self.task(key, self.process.end, None, Ending::Unfinished));
        tasks
            .filter(|task| self.process.path(task.path).unfinished > 0)
            .for_each(|task| sink.task(&task));
    }
}
