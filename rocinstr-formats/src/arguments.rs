//! The named values that go with an event, the same in every format.

use std::collections::{HashMap, VecDeque};

use rocinstr_core::Value;
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::reader::{
    Counted, Detail, Ending, Nanos, Owner, Process, SiteId, Slice, Task, Work,
};

/// Whether a slice has any, which most do not.
#[inline]
pub fn slice_has_any(slice: &Slice) -> bool {
    slice.has_details() || !matches!(slice.ending, Ending::Finished | Ending::Paused)
}

pub fn of_slice(process: &Process, slice: &Slice, mut visit: impl FnMut(&str, Value)) {
    slice.details(|detail| match detail {
        Detail::Field(index, value) => visit(field_name(process, slice.site, index), value),
        Detail::Measure(site, value) => visit(&process.site(site).name, Value::Float(value)),
    });
    of_ending(slice.ending, visit);
}

pub fn of_mark(
    process: &Process,
    site: SiteId,
    fields: &[Value],
    mut visit: impl FnMut(&str, Value),
) {
    (fields.iter().enumerate())
        .for_each(|(index, value)| visit(field_name(process, site, index), *value));
}

pub fn of_task(task: &Task, mut visit: impl FnMut(&str, Value)) {
    if let Some(busy) = task.busy_ns.filter(|_| task.ending != Ending::Clipped) {
        visit("busy_ns", Value::Uint(busy));
        visit("waiting_ns", Value::Uint(task.end.since(task.start).saturating_sub(busy)));
    }
    of_ending(task.ending, visit);
}

pub fn of_work(process: &Process, work: &Work, visit: impl FnMut(&str, Value)) {
    let caller = match work.launch.map_or(Owner::Unknown, |launch| launch.owner) {
        Owner::Path(path) => Some(Some(&*process.site(process.path(path).site).name)),
        Owner::Outside => Some(None),
        Owner::Unknown => None,
    };
    of_work_by(caller, work, visit);
}

/// `caller` is the innermost span at the launch, if any, where the launch is known.
pub fn of_work_by<Time, Launch>(
    caller: Option<Option<&str>>,
    work: &rocinstr_core::format::Work<Time, Launch>,
    mut visit: impl FnMut(&str, Value),
) {
    let launched_by = caller.map_or("(unknown)", |name| name.unwrap_or("(outside any annotation)"));
    visit("launched_by", Value::Text(launched_by));
    for (name, [x, y, z]) in [("grid", work.grid), ("block", work.block)] {
        if x > 0 {
            visit(name, Value::Text(&format!("{x}, {y}, {z}")));
        }
    }
    let sizes = [
        ("bytes", work.bytes),
        ("shared_bytes", work.shared_bytes.into()),
        ("scratch_bytes", work.scratch_bytes.into()),
        ("correlation", work.correlation),
    ];
    for (name, size) in sizes.into_iter().filter(|(_, size)| *size > 0) {
        visit(name, Value::Uint(size));
    }
    if work.counted {
        visit("counted", Value::Bool(true));
    }
}

/// The counted launches whose device work has not come yet.
pub struct CountedLaunches(HashMap<LaunchKey, VecDeque<Counted>>);

/// What a cut leaves as it is. The kernels of a graph may share all of it.
type LaunchKey = (Id, Id, u64, Option<Nanos>);

impl CountedLaunches {
    pub fn of(process: &Process) -> Self {
        let mut all = HashMap::<_, VecDeque<_>>::new();
        process.counted().for_each(|it| all.entry(Self::key(&it.work)).or_default().push_back(it));
        Self(all)
    }

    pub fn take(&mut self, work: &Work) -> Option<Counted> {
        let same = self.0.get_mut(&Self::key(work))?;
        same.remove(same.iter().position(|counted| counted.work.end >= work.end)?)
    }

    fn key(work: &Work) -> LaunchKey {
        (work.queue, work.operation, work.correlation, work.launch.map(|launch| launch.at))
    }
}

pub fn of_counted(counted: &Counted, mut visit: impl FnMut(&str, Value)) {
    visit("launch", Value::Uint(counted.number));
    visit("pass", Value::Text(&format!("{} of {}", u64::from(counted.pass) + 1, counted.passes)));
    for reading in &counted.readings {
        // Perfetto takes a dot for nesting.
        visit(&reading.counter.name.replace('.', "_"), Value::Float(reading.value()));
    }
}

/// The category of an operation's events.
pub fn category(process: &Process, operation: Id) -> &'static str {
    category_of(process.operation(operation).map(|operation| operation.kind).unwrap_or_default())
}

pub fn category_of(kind: OperationKind) -> &'static str {
    match kind {
        OperationKind::Kernel => "kernel",
        OperationKind::Copy => "copy",
        OperationKind::Fill => "fill",
    }
}

pub fn field_name(process: &Process, site: SiteId, index: usize) -> &str {
    process.site(site).fields.get(index).unwrap_or("field")
}

fn of_ending(ending: Ending, mut visit: impl FnMut(&str, Value)) {
    let flag = match ending {
        Ending::Finished | Ending::Paused => return,
        Ending::Cancelled => "cancelled",
        Ending::Unfinished => "unfinished",
        Ending::Clipped => "clipped",
    };
    visit(flag, Value::Bool(true));
}
