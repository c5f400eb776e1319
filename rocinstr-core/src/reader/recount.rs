//! Totals for a part of a run. The journal's own cover all of it, so these come from the timeline.

use super::output::Output;
use super::tree::add;
use super::*;
use crate::format::{Id, Mode};
use crate::{SiteKind, Value};
use std::collections::BTreeMap;
use std::ops::ControlFlow;

impl Process {
    /// The journal's totals are by call path, so those of some calls are exact in every mode.
    fn within(mut self, cut: &Cut) -> Self {
        let kept = cut.paths_within(&self);
        let keeps = |owner| matches!(owner, Owner::Path(path) if kept[path.0 as usize]);
        self.work_totals.retain(|total| keeps(total.owner));
        self.value_totals.retain(|total| keeps(total.owner));
        self.in_flight.retain(|it| keeps(it.owner));
        self.folded.retain(|it| it.inside.is_some_and(|path| keeps(Owner::Path(path))));
        for (path, _) in self.paths.iter_mut().zip(&kept).filter(|(_, is_kept)| !**is_kept) {
            *path = empty(path);
        }
        self
    }

    /// The same process with the totals, start and end of a cut. A cut by time or by filter takes
    /// a pass over the journal, of which `progress` is told in bytes.
    pub fn cut(mut self, cut: &Cut, mut progress: impl FnMut(u64)) -> Result<Self, Error> {
        if cut.is_whole() {
            return Ok(self);
        }
        if cut.from.or(cut.to).is_none() && cut.filter.is_empty() {
            return Ok(self.within(cut));
        }
        if !self.was_ever(Mode::keeps_events) {
            return Err(Error::NoTimeline);
        }
        let mut recount = Recount {
            from: cut.from,
            progress: &mut progress,
            paths: self.paths.iter().map(empty).collect(),
            is_future: self.sites.iter().map(|site| site.kind == SiteKind::Async).collect(),
            folded: BTreeMap::new(),
            open: Vec::new(),
            work: BTreeMap::new(),
            values: BTreeMap::new(),
        };
        let coverage = self.replay(cut, &mut recount)?;
        self.losses = coverage.losses;
        self.paths = recount.paths;
        self.folded = recount.folded.into_values().collect();
        self.work_totals = recount.work.into_values().collect();
        self.value_totals = recount.values.into_values().collect();
        self.end = self.end.min(cut.to.unwrap_or(self.end));
        for start in [&mut self.start, &mut self.first_seen] {
            *start = (*start).max(cut.from.unwrap_or_default()).min(self.end);
        }
        Ok(self)
    }
}

/// The path with no calls.
fn empty(path: &CallPath) -> CallPath {
    CallPath {
        parent: path.parent,
        site: path.site,
        recursive: path.recursive,
        folded: path.folded,
        in_graph: path.in_graph,
        finished_ns: path.finished_ns.map(|_| 0),
        ..Default::default()
    }
}

struct Recount<'a> {
    from: Option<Nanos>,
    progress: &'a mut dyn FnMut(u64),
    paths: Vec<CallPath>,
    /// By site.
    is_future: Vec<bool>,
    folded: BTreeMap<Option<PathId>, Folded>,
    /// For each lane, its open slices.
    open: Vec<Vec<Open>>,
    work: BTreeMap<(Owner, Option<Id>, Id, Id, bool), WorkTotal>,
    values: BTreeMap<(Owner, SiteId), ValueTotal>,
}

#[derive(Clone, Copy)]
struct Open {
    path: PathId,
    /// The innermost path that is not folded, among this and those below it.
    unfolded: Option<PathId>,
    /// The time in its callees so far.
    callees_ns: u64,
}

impl Recount<'_> {
    fn value(&mut self, owner: Owner, site: SiteId, value: f64) {
        let empty = ValueTotal {
            owner,
            site,
            count: 0,
            sum: 0.0,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
        };
        let total = self.values.entry((owner, site)).or_insert(empty);
        total.count += 1;
        if value.is_finite() {
            (total.sum, total.min, total.max) =
                (total.sum + value, total.min.min(value), total.max.max(value));
        }
    }
}

impl Output for Recount<'_> {
    fn thread(&mut self, thread: &Thread) {
        self.open.resize(self.open.len().max(thread.lane + 1), Vec::new());
    }

    #[inline]
    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        if let Some(open) = self.open.get_mut(thread.lane) {
            let unfolded = match self.paths[begin.path.0 as usize].folded {
                true => open.last().and_then(|below| below.unfolded),
                false => Some(begin.path),
            };
            open.push(Open { path: begin.path, unfolded, callees_ns: 0 });
        }
    }

    #[inline]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let Some(open) = self.open.get_mut(thread.lane) else { return };
        let length = slice.end.since(slice.start);
        let Some(Open { unfolded: inside, callees_ns, .. }) = open.pop() else { return };
        let own = length.saturating_sub(callees_ns);
        let below = open.last_mut().map(|below| {
            add(&mut below.callees_ns, length);
            let CallPath { parent, site, folded, .. } = self.paths[below.path.0 as usize];
            (parent, site, folded)
        });
        let path = &mut self.paths[slice.path.0 as usize];
        // A call that began before the cut counts too, or its time would be nobody's.
        let calls = u64::from(!slice.resumed || Some(slice.start) == self.from || path.calls == 0);
        path.calls += calls;
        path.unfinished += u64::from(slice.ending == Ending::Unfinished);
        add(&mut path.self_ns, own);
        let busy = match path.recursive {
            true if path.folded || path.finished_ns.is_none() => own,
            true if below == Some((path.parent, path.site, false)) => 0,
            _ => length,
        };
        add(&mut path.busy_ns, busy);
        if let Some(finished_ns) = &mut path.finished_ns
            && slice.ending != Ending::Unfinished
            && !self.is_future[slice.site.0 as usize]
        {
            add(finished_ns, length);
        }
        if path.folded {
            let empty = Folded { inside, calls: 0, busy_ns: 0, device_ns: 0 };
            let folded = self.folded.entry(inside).or_insert(empty);
            folded.calls += calls;
            add(&mut folded.busy_ns, own);
        }
        if slice.has_details() {
            slice.details(|detail| {
                if let Detail::Measure(site, value) = detail {
                    self.value(Owner::Path(slice.path), site, value);
                }
            });
        }
    }

    fn task(&mut self, task: &Task) {
        let waiting =
            task.busy_ns.map_or(0, |busy| task.end.since(task.start).saturating_sub(busy));
        let path = &mut self.paths[task.path.0 as usize];
        add(&mut path.waiting_ns, waiting);
        if let Some(finished_ns) = &mut path.finished_ns {
            // The polls of a site that need not be a future's have been added as slices.
            let is_future = self.is_future[task.site.0 as usize];
            add(finished_ns, if is_future { task.end.since(task.start) } else { waiting });
        }
    }

    fn lengthened(&mut self, call: &Lengthened) {
        add(&mut self.paths[call.path.0 as usize].waiting_ns, call.waited_ns);
    }

    /// Totals are in wall time.
    fn pause(&mut self, _: &Thread, _: &super::Pause) {}

    fn stated(&mut self, path: PathId, metric: SiteId, value: f64) {
        self.value(Owner::Path(path), metric, value);
    }

    fn counter(&mut self, _: &Thread, _: Nanos, site: SiteId, value: f64) {
        self.value(Owner::Outside, site, value);
    }

    fn mark(&mut self, thread: &Thread, _: Nanos, site: SiteId, _: &[Value]) {
        let innermost = self.open.get(thread.lane).and_then(|open| open.last());
        self.value(innermost.map_or(Owner::Outside, |open| Owner::Path(open.path)), site, 1.0);
    }

    fn work(&mut self, work: &Work) {
        let Work { operation, queue, counted, .. } = *work;
        let (owner, length) =
            (work.launch.map_or(Owner::Unknown, |it| it.owner), work.end.since(work.start));
        let stack = work.launch.and_then(|it| it.stack);
        let empty = WorkTotal {
            stack,
            owner,
            operation,
            queue,
            counted,
            count: 0,
            total_ns: 0,
            min_ns: length,
            max_ns: 0,
            bytes: 0,
            estimated_launches: 0,
            error_ns: 0,
            chance_ns: 0,
        };
        let total = self.work.entry((owner, stack, operation, queue, counted)).or_insert(empty);
        (total.count, total.min_ns, total.max_ns) =
            (total.count + 1, total.min_ns.min(length), total.max_ns.max(length));
        add(&mut total.total_ns, length);
        add(&mut total.bytes, work.bytes);
    }

    fn wants_work_first(&self) -> bool {
        false
    }

    fn work_ended(&mut self) {}

    // No total comes from these.
    fn memory(&mut self, _: &Memory) {}
    fn held(&mut self, _: &Held) {}
    fn gap(&mut self, _: &Thread, _: Nanos) {}

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        (self.progress)(bytes);
        ControlFlow::Continue(())
    }
}
