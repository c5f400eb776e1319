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

/// One call path of a kernel annotation.
#[derive(Default)]
struct Annotated<'a> {
    bytes: f64,
    flops: f64,
    work: Vec<&'a WorkTotal>,
}

impl Annotated<'_> {
    /// Its launches; the part of them that counters did not slow; and that part's time.
    fn launches_and_time(&self) -> (u64, u64, f64) {
        let (mut launches, mut timed, mut ns) = (0, 0, 0.0);
        for total in &self.work {
            add(&mut launches, total.count);
            if !total.counted {
                add(&mut timed, total.count);
                ns += total.total_ns as f64;
            }
        }
        (launches, timed, ns)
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
            // An outer annotation's bytes and FLOPs are for all that runs inside it.
            let outwards = std::iter::successors(annotation(total.owner), |&inner| {
                annotation(Owner::Path(process.path(inner).parent?))
            });
            outwards.for_each(|path| paths.entry(path).or_default().work.push(total));
        }

        let on_host = !process.definitions.values().any(|it| matches!(it, Definition::Device(_)));
        let mut loads = Vec::new();
        for (path, mut annotated) in paths {
            let is_kernel = |total: &&WorkTotal| {
                process
                    .operation(total.operation)
                    .is_some_and(|it| it.kind == OperationKind::Kernel)
            };
            if annotated.work.iter().any(is_kernel) {
                annotated.work.retain(is_kernel);
            }
            let call_path = process.path(path);
            let (launches, timed, device_ns) = annotated.launches_and_time();
            // Work that was counted, or still queued at exit, has no time, so its bytes are left out too.
            let (ns, timed) = match on_host {
                true => (call_path.busy_ns as f64, 1.0),
                false => (device_ns, timed as f64 / launches.max(call_path.calls).max(1) as f64),
            };
            let rate = |amount: f64| {
                if amount > 0.0 { Rate { amount: amount * timed, ns } } else { Rate::default() }
            };
            let load = Load { bytes: rate(annotated.bytes), flops: rate(annotated.flops) };
            if let Some((first, rest)) = annotated.work.split_first()
                && rest.iter().all(|other| other.operation == first.operation)
            {
                loads.push((first.operation, load));
            }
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
