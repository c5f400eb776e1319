//! What is not a span: values, marks and device work. Each is an event and a running total.

use std::ptr;

use super::lane::{Frame, Lane, add};
use super::node::{Key, Node, address};
use super::origin::Launch;
use super::path::Path;
use crate::format::cell::{self, total};
use crate::format::{Id, Memory, Record, Ticks, Work, metric};
use crate::sync::own::Ordering::Relaxed;
use crate::{Site, SiteInfo, SiteKind, Value};

const fn metric(name: &'static str, unit: &'static str) -> Site {
    Site::new(SiteInfo { unit, ..SiteInfo::new(SiteKind::Metric, name) })
}

/// The bytes that a span's kernels move.
pub static BYTES: Site = metric(metric::BYTES, "B");
/// The floating-point operations that a span's kernels do.
pub static FLOPS: Site = metric(metric::FLOPS, "FLOP");
static ALLOCATED: Site = metric(metric::ALLOCATED, "B");
static FREED: Site = metric(metric::FREED, "B");

/// What one launch adds to a total that comes from a sample. The times are in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    /// How long it took, or else how long the latest sample did.
    pub length: u64,
    /// What it adds to the sum: its length, and what earlier launches got too little or too much.
    pub share: u64,
    /// Whether it is a sample itself.
    pub is_timed: bool,
    /// What it adds to the sum's variance.
    pub variance: f64,
    /// How far the way of timing may have put its length off.
    pub doubt: u64,
}

/// What a total hangs from: the address of a node or a path, and its id.
#[derive(Clone, Copy)]
pub(super) struct Owner(pub usize, pub Id);

impl From<&Node> for Owner {
    #[inline(always)]
    fn from(node: &Node) -> Self {
        Self(address(node), node.id)
    }
}

impl From<&Path> for Owner {
    #[inline(always)]
    fn from(path: &Path) -> Self {
        Self(address(path), path.id)
    }
}

impl Lane {
    /// Gives an open span, by default the innermost, a value of a metric.
    pub fn measure(&mut self, frame: Option<Frame>, metric: &'static Site, value: f64) {
        if frame.is_none() && self.is_off() {
            return;
        }
        let Some(at) = frame.map_or(Some(self.depth), |frame| self.position(frame)) else { return };
        self.keep_stated(at, metric, value);
        if let Some(site) = self.add_value(self.stack[at].node.into(), metric, value) {
            self.write(&Record::Measure { above: (self.depth - at) as u32, site, value });
        }
    }

    /// Sets a counter.
    pub fn counter(&mut self, counter: &'static Site, value: f64, now: Ticks) {
        if !self.stays_off(now)
            && let Some(site) = self.add_value(self.stack[0].node.into(), counter, value)
        {
            self.record(now, &Record::Counter { site, value });
        }
    }

    /// Marks a moment.
    pub fn mark(&mut self, mark: &'static Site, values: &[Value], now: Ticks) {
        if !self.stays_off(now)
            && let Some(site) = self.add_value(self.top.into(), mark, 1.0)
        {
            self.record(now, &Record::Mark { site, values: values.into() });
        }
    }

    /// Records an allocation or a free.
    pub fn memory(&mut self, memory: &Memory<Ticks, Launch>, now: Ticks) {
        let launch = self.count_memory(memory.freed, memory.bytes, memory.launch);
        self.record(now, &Record::Memory(memory.with(memory.at, launch.map(|l| l.record()))));
    }

    /// Adds one to the totals alone. Gives the launch if it is this journal's.
    #[inline]
    pub(crate) fn count_memory(
        &mut self,
        freed: bool,
        bytes: u64,
        launch: Option<Launch>,
    ) -> Option<Launch> {
        let (launch, owner) = self.owner(launch);
        self.add_memory(owner, freed, bytes);
        launch
    }

    /// The same for the open spans. False, with nothing done, where there is no [`Lane::light_place`].
    #[inline(always)]
    #[cfg(not(all(loom, test)))]
    pub(crate) fn count_memory_here(&mut self, freed: bool, bytes: u64) -> bool {
        let owner = self.top.path.map_or_else(|| self.stack[0].node.into(), Owner::from);
        self.light_place().map(|_| self.add_memory(owner, freed, bytes)).is_some()
    }

    #[inline(always)]
    fn add_memory(&mut self, owner: Owner, freed: bool, bytes: u64) {
        self.add_value(owner, if freed { &FREED } else { &ALLOCATED }, bytes as f64);
    }

    /// Records finished device work. Where the device's clock has it start before its launch,
    /// it is moved to the launch and keeps its length.
    pub fn device_work(&mut self, work: &Work<Ticks, Launch>, now: Ticks) {
        if !self.prepare_for_work(work.launch.map_or(work.start, |it| it.at), now) {
            return;
        }
        let ticks = work.end.0.saturating_sub(work.start.0);
        let flags = if work.counted { total::COUNTED } else { 0 };
        let Some((launch, _)) = self.add_work(work, flags, ticks, ticks) else { return };
        let start = launch.map_or(work.start, |launch| launch.at.max(work.start));
        let end = Ticks(start.0.saturating_add(ticks));
        self.record(now, &Record::Work(work.with(start, end, launch.map(|l| l.record()))));
    }

    /// Counts finished device work whose time is known from a sample. It gets no event, so the
    /// work's own times are not read.
    pub fn estimated_work(&mut self, work: &Work<Ticks, Launch>, estimate: &Estimate) {
        let Estimate { length, share, is_timed, variance, doubt } = *estimate;
        let added = self.add_work(work, total::ESTIMATED, length, share);
        let Some(cell) = added.and_then(|(_, node)| node.second_cell) else { return };
        let variance = f64::from_bits(cell[total::VARIANCE].load(Relaxed)) + variance;
        cell[total::VARIANCE].store(variance.to_bits(), Relaxed);
        add(&cell[total::DOUBT], doubt);
        add(&cell[total::UNTIMED], (!is_timed).into());
    }

    /// Adds one run of `length` to the work's total, and `share` to its sum. Gives the launch if
    /// it is this journal's.
    #[inline(always)]
    fn add_work(
        &mut self,
        work: &Work<Ticks, Launch>,
        flags: u64,
        length: u64,
        share: u64,
    ) -> Option<(Option<Launch>, &'static Node)> {
        let (launch, owner) = self.owner(work.launch);
        let flags = flags | if launch.is_none() { total::UNATTRIBUTED } else { 0 };
        // Odd, unlike the addresses that other keys hold.
        let subject = cell::pair(work.queue.0 << 4 | (flags as u32) << 1 | 1, work.operation.0);
        let key = (owner.0, subject as usize);
        let node @ Node { cell, .. } = self.index.get(key).or_else(|| {
            let owner = cell::pair(owner.1.0, work.queue.0);
            let fields = [(total::OWNER, owner), (total::FLAGS, flags), (total::MIN, u64::MAX)];
            let cells = 1 + usize::from(flags & total::ESTIMATED != 0);
            self.insert_cells(key, (cell::WORK_TOTAL, work.operation.0), cells, &fields, |it| it)
        })?;
        if !work.counted {
            self.count_launch(node, length);
        }
        cell[total::MIN].store(cell[total::MIN].load(Relaxed).min(length), Relaxed);
        cell[total::MAX].store(cell[total::MAX].load(Relaxed).max(length), Relaxed);
        add(&cell[total::SUM], share);
        add(&cell[total::BYTES], work.bytes);
        add(&cell[total::COUNT], 1);
        if let Some(launch) = launch.filter(|it| it.origin.tail.is_some() && !work.counted) {
            self.credit_folded_callers(&launch.origin, share);
        }
        Some((launch, node))
    }

    /// A launch if it is this journal's, and what its totals hang from.
    #[inline]
    pub(super) fn owner(&self, launch: Option<Launch>) -> (Option<Launch>, Owner) {
        let launch = launch.filter(|it| it.origin.owner().is_none_or(|path| self.owns(path)));
        let launch =
            launch.filter(|it| it.stack.is_none_or(|it| ptr::eq(it.journal, self.journal)));
        if let Some(stack) = launch.and_then(|launch| launch.stack) {
            return (launch, Owner(address(stack), stack.id));
        }
        let path = launch.and_then(|launch| launch.origin.owner());
        (launch, path.map_or(self.stack[0].node.into(), Owner::from))
    }

    /// Adds to the site's total under `owner`, and returns the site's id.
    #[inline(always)]
    pub(super) fn add_value(
        &mut self,
        owner: Owner,
        site: &'static Site,
        value: f64,
    ) -> Option<Id> {
        // Not a span's key, even if the site is also entered.
        let key = (owner.0, address(site) | 2);
        let node = self.index.get(key).or_else(|| self.new_value_total(key, owner, site))?;
        let get = |index: usize| f64::from_bits(node.cell[index].load(Relaxed));
        let set = |index: usize, value: f64| node.cell[index].store(value.to_bits(), Relaxed);
        if value.is_finite() {
            if value < get(total::MIN) {
                set(total::MIN, value);
            }
            if value > get(total::MAX) {
                set(total::MAX, value);
            }
            set(total::SUM, get(total::SUM) + value);
        }
        add(&node.cell[total::COUNT], 1);
        Some(Id(node.number))
    }

    #[cold]
    #[inline(never)]
    fn new_value_total(
        &mut self,
        key: Key,
        owner: Owner,
        site: &'static Site,
    ) -> Option<&'static Node> {
        let number = self.journal.site(site)?.0;
        let fields = [
            (total::OWNER, owner.1.0.into()),
            (total::MIN, f64::INFINITY.to_bits()),
            (total::MAX, f64::NEG_INFINITY.to_bits()),
        ];
        self.insert(key, (cell::VALUE_TOTAL, number), &fields, |node| Node { number, ..node })
    }
}
