//! GB/s and FLOP/s, from the bytes and FLOPs that `#[profile_kernel]` states.

use crate::document::{Cell, Column, Document, Picture, Point, Roofline, Table, Unit};
use crate::report::calls::add;
use crate::report::section::Reading;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{Definition, Id, OperationKind, metric};
use rocinstr_core::reader::{Owner, PathId, WorkTotal};
use std::collections::BTreeMap;
use std::ops::AddAssign;

/// An amount of work, and the time of just the launches that it was stated for.
#[derive(Clone, Copy, Default)]
struct Rate {
    amount: f64,
    ns: f64,
}

impl Rate {
    fn per_second(self) -> Option<f64> {
        Some(self.amount / self.ns * 1e9).filter(|rate| rate.is_finite() && *rate > 0.0)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Load {
    bytes: Rate,
    flops: Rate,
}

impl AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        for (sum, rate) in [(&mut self.bytes, other.bytes), (&mut self.flops, other.flops)] {
            sum.amount += rate.amount;
            sum.ns += rate.ns;
        }
    }
}

impl Load {
    pub fn columns() -> [Column; 2] {
        [
            Column::new("gb_per_s", "bandwidth", Unit::GigabytesPerSecond),
            Column::new("flop_per_s", "compute", Unit::FlopsPerSecond),
        ]
    }

    pub fn cells(self) -> [Cell; 2] {
        [self.bytes.per_second().map(|rate| rate / 1e9).into(), self.flops.per_second().into()]
    }
}

/// One call path of a kernel annotation, with all that runs inside it.
#[derive(Default)]
struct Annotated {
    bytes: f64,
    flops: f64,
    kernels: Launches,
    copies: Launches,
}

#[derive(Clone, Copy, Default)]
struct Launches {
    count: u64,
    /// Those that counters did not slow, and their time.
    timed: u64,
    ns: f64,
    /// Their operation, if they all have the same.
    only: Option<Id>,
}

impl Launches {
    fn of(total: &WorkTotal) -> Self {
        let (timed, ns) = if total.counted { (0, 0) } else { (total.count, total.total_ns) };
        Self { count: total.count, timed, ns: ns as f64, only: Some(total.operation) }
    }
}

impl AddAssign for Launches {
    fn add_assign(&mut self, other: Self) {
        if other.count > 0 {
            self.only = other.only.filter(|_| self.count == 0 || self.only == other.only);
        }
        add(&mut self.count, other.count);
        add(&mut self.timed, other.timed);
        self.ns += other.ns;
    }
}

#[derive(Default)]
struct Row {
    calls: u64,
    launches: u64,
    ns: f64,
    bytes: f64,
    flops: f64,
    load: Load,
}

/// By the annotation's name, and whether its time is the host's.
#[derive(Default)]
pub struct Throughput(BTreeMap<(String, bool), Row>);

impl Throughput {
    /// Returns the loads that belong to one kernel: those of annotations that launch no other.
    pub fn add_process(&mut self, reading: &Reading) -> Vec<(Id, Load)> {
        let process = reading.process;
        let mut annotation_of = Vec::<Option<PathId>>::new();
        for (index, path) in (0..).zip(&process.paths) {
            let inherited = path.parent.and_then(|parent| annotation_of[parent.0 as usize]);
            let is_annotation = process.site(path.site).kind == SiteKind::Kernel;
            annotation_of.push(is_annotation.then_some(PathId(index)).or(inherited));
        }
        let annotation = |owner| match owner {
            Owner::Path(path) => annotation_of[path.0 as usize],
            _ => None,
        };
        let mut paths: BTreeMap<PathId, Annotated> = BTreeMap::new();
        for total in &process.value_totals {
            match (annotation(total.owner), &*process.site(total.site).name) {
                (Some(path), metric::BYTES) => paths.entry(path).or_default().bytes += total.sum,
                (Some(path), metric::FLOPS) => paths.entry(path).or_default().flops += total.sum,
                _ => {}
            }
        }
        for total in &process.work_totals {
            let Some(path) = annotation(total.owner) else { continue };
            let (it, operation) =
                (paths.entry(path).or_default(), process.operation(total.operation));
            let is_kernel = operation.is_some_and(|it| it.kind == OperationKind::Kernel);
            *(if is_kernel { &mut it.kernels } else { &mut it.copies }) += Launches::of(total);
        }

        let on_host = !process.definitions.values().any(|it| matches!(it, Definition::Device(_)));
        let mut loads = Vec::new();
        // Callees first, since an outer annotation's bytes and FLOPs are for all that runs inside it.
        while let Some((path, annotated)) = paths.pop_last() {
            let (call_path, Annotated { kernels, copies, .. }) = (process.path(path), &annotated);
            if let Some(outer) = call_path.parent.and_then(|parent| annotation(Owner::Path(parent)))
                && (kernels.count > 0 || copies.count > 0)
            {
                let outer = paths.entry(outer).or_default();
                outer.kernels += *kernels;
                outer.copies += *copies;
            }
            let Launches { count: launches, timed, ns: device_ns, only } =
                *if kernels.count > 0 { kernels } else { copies };
            // Work that was counted, or still queued at exit, has no time, so its bytes are left out too.
            let (ns, timed) = match on_host {
                true => (call_path.busy_ns as f64, 1.0),
                false => (device_ns, timed as f64 / launches.max(call_path.calls).max(1) as f64),
            };
            let rate = |amount: f64| {
                if amount > 0.0 { Rate { amount: amount * timed, ns } } else { Rate::default() }
            };
            let load = Load { bytes: rate(annotated.bytes), flops: rate(annotated.flops) };
            loads.extend(only.map(|operation| (operation, load)));
            let row =
                self.0.entry((process.site(call_path.site).name.to_string(), on_host)).or_default();
            add(&mut row.calls, call_path.calls);
            add(&mut row.launches, launches);
            (row.ns, row.bytes, row.flops) =
                (row.ns + ns, row.bytes + annotated.bytes, row.flops + annotated.flops);
            row.load += load;
        }
        loads
    }

    pub fn write(&self, report: &mut Document) {
        let first = [
            Column::name("name", "annotation"),
            Column::count("calls", "calls"),
            Column::count("launches", "launches").if_room(),
            Column::time("time_ns", "time"),
            Column::text("clock", "clock").data_only(),
            Column::new("bytes", "bytes", Unit::Bytes).data_only(),
            Column::new("flops", "FLOPs", Unit::Number).data_only(),
        ];
        let intensity = Column::new("flops_per_byte", "FLOPs/byte", Unit::Number).if_room();
        let columns = first.into_iter().chain(Load::columns()).chain([intensity]);
        let mut table = Table::new("annotated_kernels", "Annotated kernels", columns);
        let mut points = Vec::new();
        for ((name, on_host), row) in &self.0 {
            let stated = |amount: f64| Cell::from(Some(amount).filter(|&amount| amount > 0.0));
            let first = [
                name.as_str().into(),
                row.calls.into(),
                row.launches.into(),
                (row.ns.round() as u64).into(),
                if *on_host { "host" } else { "device" }.into(),
                stated(row.bytes),
                stated(row.flops),
            ];
            table.push(
                first.into_iter().chain(row.load.cells()).chain([stated(row.flops / row.bytes)]),
            );
            if *on_host {
                table.note = Some(
                    "No GPU was recorded, so these rates are over the time on the host.".into(),
                );
            }
            if let Some((bytes_per_second, flops_per_second)) =
                row.load.bytes.per_second().zip(row.load.flops.per_second())
            {
                let name = if *on_host { format!("{name} (host)") } else { name.clone() };
                points.push(Point {
                    name,
                    bytes_per_second,
                    flops_per_second,
                    nanoseconds: row.ns as u64,
                });
            }
        }
        points.sort_by_key(|point| std::cmp::Reverse(point.nanoseconds));
        report.tables.push(table.sorted_by("time_ns"));
        report.pictures.push(Picture::Roofline(Roofline { points, peaks: None }));
    }
}
