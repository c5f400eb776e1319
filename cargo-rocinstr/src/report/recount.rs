//! Totals for a part of a run. The journal's own cover all of it, so these come from the timeline.

use super::calls::add;
use crate::progress::Progress;
use rocinstr_core::Value;
use rocinstr_core::format::{Id, Mode};
use rocinstr_core::reader::*;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// Replaces a process's totals, start and end by those of the cut.
pub fn apply(cut: &Cut, process: &mut Process, progress: &Progress) -> anyhow::Result<()> {
    if cut.is_whole() {
        return Ok(());
    }
    anyhow::ensure!(
        process.info.mode != Mode::Summary,
        "this run was recorded in summary mode, so it has no timeline to cut"
    );
    let empty = |path: &CallPath| CallPath {
        parent: path.parent,
        site: path.site,
        recursive: path.recursive,
        ..Default::default()
    };
    let mut recount = Recount {
        from: cut.from,
        progress,
        paths: process.paths.iter().map(empty).collect(),
        open: Vec::new(),
        work: BTreeMap::new(),
        values: BTreeMap::new(),
    };
    progress.expect_pass(process);
    let coverage = process.replay(cut, &mut recount)?;
    process.losses = coverage.losses;
    process.paths = recount.paths;
    process.work_totals = recount.work.into_values().collect();
    process.value_totals = recount.values.into_values().collect();
    process.end = process.end.min(cut.to.unwrap_or(process.end));
    process.start = process.start.max(cut.from.unwrap_or_default()).min(process.end);
    Ok(())
}

struct Recount<'a> {
    from: Option<Nanos>,
    progress: &'a Progress,
    paths: Vec<CallPath>,
    /// For each lane: its open slices, with the time in their callees so far.
    open: Vec<Vec<(PathId, u64)>>,
    work: BTreeMap<(Owner, Id, Id, bool), WorkTotal>,
    values: BTreeMap<(Owner, SiteId), ValueTotal>,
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

impl Sink for Recount<'_> {
    fn thread(&mut self, thread: &Thread) {
        self.open.resize(self.open.len().max(thread.lane + 1), Vec::new());
    }

    #[inline]
    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        if let Some(open) = self.open.get_mut(thread.lane) {
            open.push((begin.path, 0));
        }
    }

    #[inline]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let Some(open) = self.open.get_mut(thread.lane) else { return };
        let length = slice.end.since(slice.start);
        let own = length.saturating_sub(open.pop().map_or(0, |(_, callees)| callees));
        if let Some((_, callees)) = open.last_mut() {
            add(callees, length);
        }
        let path = &mut self.paths[slice.path.0 as usize];
        // A call that began before the cut counts too, or its time would be nobody's.
        path.calls +=
            u64::from(!slice.resumed || Some(slice.start) == self.from || path.calls == 0);
        path.unfinished += u64::from(slice.ending == Ending::Unfinished);
        add(&mut path.self_ns, own);
        add(&mut path.busy_ns, if path.recursive { own } else { length });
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
        add(&mut self.paths[task.path.0 as usize].waiting_ns, waiting);
    }

    fn counter(&mut self, _: &Thread, _: Nanos, site: SiteId, value: f64) {
        self.value(Owner::Outside, site, value);
    }

    fn mark(&mut self, thread: &Thread, _: Nanos, site: SiteId, _: &[Value]) {
        let innermost = self.open.get(thread.lane).and_then(|open| open.last());
        self.value(innermost.map_or(Owner::Outside, |&(path, _)| Owner::Path(path)), site, 1.0);
    }

    fn work(&mut self, work: &Work) {
        let Work { operation, queue, counted, .. } = *work;
        let (owner, length) =
            (work.launch.map_or(Owner::Unknown, |it| it.owner), work.end.since(work.start));
        let empty = WorkTotal {
            owner,
            operation,
            queue,
            counted,
            count: 0,
            total_ns: 0,
            min_ns: length,
            max_ns: 0,
            bytes: 0,
        };
        let total = self.work.entry((owner, operation, queue, counted)).or_insert(empty);
        (total.count, total.min_ns, total.max_ns) =
            (total.count + 1, total.min_ns.min(length), total.max_ns.max(length));
        add(&mut total.total_ns, length);
        add(&mut total.bytes, work.bytes);
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.progress.advance(bytes)
    }
}
