//! The named values that go with an event, the same in every format.

use std::io::Write;

use rocinstr_core::SiteKind;
use rocinstr_core::Value;
use rocinstr_core::reader::{Counted, Detail, Ending, Owner, Process, SiteId, Slice, Task, Work};

/// Where an event's arguments are written.
pub trait Arguments {
    /// Adds one.
    fn add(&mut self, name: &str, value: Value);

    /// Adds one whose name so many events repeat that a format may have a shorter way to write it.
    #[inline(always)]
    fn add_common(&mut self, name: Common, value: Value) {
        self.add(Common::NAMES[name.0], value);
    }
}

/// An argument that most futures or kernels have, as an index into [`Common::NAMES`].
#[derive(Clone, Copy)]
pub struct Common(pub usize);

impl Common {
    /// Their names.
    pub const NAMES: [&str; 9] = [
        "busy_ns",
        "waiting_ns",
        "launched_by",
        "grid",
        "block",
        "bytes",
        "shared_bytes",
        "scratch_bytes",
        "correlation",
    ];
    const BUSY_NS: Self = Self(0);
    const WAITING_NS: Self = Self(1);
    const LAUNCHED_BY: Self = Self(2);
    const GRID: Self = Self(3);
    const BLOCK: Self = Self(4);
    const BYTES: Self = Self(5);
    const SHARED_BYTES: Self = Self(6);
    const SCRATCH_BYTES: Self = Self(7);
    const CORRELATION: Self = Self(8);
}

/// Whether a slice has any, which most do not.
#[inline]
pub fn slice_has_any(slice: &Slice) -> bool {
    slice.has_details() || !matches!(slice.ending, Ending::Finished | Ending::Paused)
}

/// A span's fields and metrics, and how it ended.
pub fn of_slice(process: &Process, slice: &Slice, out: &mut impl Arguments) {
    slice.details(|detail| match detail {
        Detail::Field(index, value) => out.add(field_name(process, slice.site, index), value),
        Detail::Measure(site, value) => out.add(&process.site(site).name, Value::Float(value)),
    });
    of_ending(slice.ending, out);
}

/// A mark's fields.
pub fn of_mark(process: &Process, site: SiteId, fields: &[Value], out: &mut impl Arguments) {
    for (index, value) in fields.iter().enumerate() {
        out.add(field_name(process, site, index), *value);
    }
}

/// How a future's time divides, and how it ended.
#[inline(always)]
pub fn of_task(task: &Task, out: &mut impl Arguments) {
    if let Some(busy) = task.busy_ns.filter(|_| task.ending != Ending::Clipped) {
        let waiting = task.end.since(task.start).saturating_sub(busy);
        out.add_common(Common::BUSY_NS, Value::Uint(busy));
        out.add_common(Common::WAITING_NS, Value::Uint(waiting));
    }
    of_ending(task.ending, out);
}

/// The span that some device work belongs to.
#[derive(Clone, Copy, Default)]
pub struct Caller<'a> {
    /// `None` outside any span.
    name: Option<&'a str>,
    is_inferred: bool,
}

impl<'a> Caller<'a> {
    /// From the kinds and names of a launch's sites, innermost first.
    #[inline]
    pub fn of(mut stack: impl Iterator<Item = (SiteKind, &'a str)>) -> Self {
        match stack.next() {
            Some((SiteKind::Inferred, _)) => {
                Self { name: stack.next().map(|it| it.1), is_inferred: true }
            }
            None | Some((SiteKind::Thread, _)) => Self::default(),
            Some((_, name)) => Self { name: Some(name), is_inferred: false },
        }
    }
}

/// Who launched some device work, and its sizes.
#[inline]
pub fn of_work(process: &Process, work: &Work, out: &mut impl Arguments) {
    let caller = match work.launch.map_or(Owner::Unknown, |launch| launch.owner) {
        Owner::Path(path) => {
            let sites = process.callers(path).map(|path| process.site(path.site));
            Some(Caller::of(sites.map(|site| (site.kind, &*site.name))))
        }
        Owner::Outside => Some(Caller::default()),
        Owner::Unknown => None,
    };
    of_work_by(caller, work, out);
}

/// As [`of_work`]. `caller` is `None` if the launch is not known.
#[inline]
pub fn of_work_by<Time, Launch>(
    caller: Option<Caller>,
    work: &rocinstr_core::format::Work<Time, Launch>,
    out: &mut impl Arguments,
) {
    let launched_by =
        caller.map_or("(unknown)", |it| it.name.unwrap_or("(outside any annotation)"));
    out.add_common(Common::LAUNCHED_BY, Value::Text(launched_by));
    for (name, sizes) in [(Common::GRID, work.grid), (Common::BLOCK, work.block)] {
        if sizes[0] > 0 {
            out.add_common(name, Value::Text(dimensions(sizes, &mut [0; _])));
        }
    }
    let mut add_size = |name, size| {
        if size > 0 {
            out.add_common(name, Value::Uint(size));
        }
    };
    add_size(Common::BYTES, work.bytes);
    add_size(Common::SHARED_BYTES, work.shared_bytes.into());
    add_size(Common::SCRATCH_BYTES, work.scratch_bytes.into());
    add_size(Common::CORRELATION, work.correlation);
    if caller.is_some_and(|it| it.is_inferred) {
        out.add("inferred", Value::Bool(true));
    }
    if work.counted {
        out.add("counted", Value::Bool(true));
    }
}

/// `x, y, z`, written into room for three numbers of ten digits.
fn dimensions([x, y, z]: [u32; 3], room: &mut [u8; 34]) -> &str {
    let mut rest = &mut room[..];
    _ = write!(rest, "{x}, {y}, {z}");
    let unused = rest.len();
    str::from_utf8(&room[..room.len() - unused]).unwrap_or_default()
}

/// A launch's hardware counters.
pub fn of_counted(counted: &Counted, out: &mut impl Arguments) {
    let pass = format!("{} of {}", u64::from(counted.pass) + 1, counted.passes);
    out.add("launch", Value::Uint(counted.number));
    out.add("pass", Value::Text(&pass));
    for reading in &counted.readings {
        // Perfetto takes a dot for nesting.
        out.add(&reading.counter.name.replace('.', "_"), Value::Float(reading.value()));
    }
}

/// The name of one of a site's fields.
pub fn field_name(process: &Process, site: SiteId, index: usize) -> &str {
    process.site(site).fields.get(index).unwrap_or("field")
}

#[inline]
fn of_ending(ending: Ending, out: &mut impl Arguments) {
    let flag = match ending {
        Ending::Cancelled => "cancelled",
        Ending::Unfinished => "unfinished",
        Ending::Clipped => "clipped",
        _ => return,
    };
    out.add(flag, Value::Bool(true));
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_largest_dimensions_fit() {
        let text = super::dimensions([u32::MAX; 3], &mut [0; _]).to_owned();
        assert_eq!(text, "4294967295, 4294967295, 4294967295");
    }
}
