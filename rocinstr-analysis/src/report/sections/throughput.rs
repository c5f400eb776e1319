//! GB/s and FLOP/s, from the bytes and FLOPs that `#[profile_kernel]` states, against the device's
//! peaks.

use super::roof::{Bound, Roof};
use crate::document::{Cell, Column, Document, Picture, Point, Roofline, Table, Unit};
use crate::report::calls::add;
use crate::report::estimated::Estimated;
use crate::report::section::{Reading, Totals};
use rocinstr_core::SiteKind;
use rocinstr_core::format::card::{Arithmetic, Peaks};
use rocinstr_core::format::{Definition, Id, OperationKind, metric};
use rocinstr_core::reader::{Owner, PathId, WorkTotal};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

/// An annotation with this share of the device time is worth a finding.
const NOTABLE: f64 = 0.25;
/// Few kernels get beyond this share of a peak.
const NEAR_THE_PEAK: f64 = 0.7;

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
    bytes: Stated,
    flops: Stated,
    kernels: Launches,
    copies: Launches,
}

#[derive(Clone, Copy, Default)]
struct Stated {
    sum: f64,
    count: u64,
}

#[derive(Clone, Copy, Default)]
struct Launches {
    count: u64,
    /// Those that counters did not slow, and their time.
    timed: u64,
    ns: f64,
    estimated: Estimated,
    /// Their operation, if they all have the same.
    only: Option<Id>,
    /// The time, operation and queue of the total that took longest.
    heaviest: (u64, Id, Id),
}

impl Launches {
    fn of(total: &WorkTotal) -> Self {
        let (timed, ns) = if total.counted { (0, 0) } else { (total.count, total.total_ns) };
        let heaviest = (total.total_ns, total.operation, total.queue);
        let (estimated, only) = (Estimated::of(total), Some(total.operation));
        Self { count: total.count, timed, ns: ns as f64, estimated, only, heaviest }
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
        self.estimated += other.estimated;
        self.heaviest = self.heaviest.max(other.heaviest);
    }
}

#[derive(Default)]
struct Row {
    calls: u64,
    launches: u64,
    ns: f64,
    estimated: Estimated,
    bytes: f64,
    flops: f64,
    load: Load,
    /// The time and name of the kernel that took longest, and the peaks of its device.
    heaviest: (u64, String, Peaks),
}

impl Row {
    /// The shares of the bandwidth and of the FLOP/s that it reaches.
    fn shares(&self, roof: Roof) -> [Option<f64>; 2] {
        [(self.load.bytes, roof.bytes_per_second), (self.load.flops, roof.flops_per_second)]
            .map(|(rate, peak)| Some(rate.per_second()? / peak?))
    }

    fn sentence(&self, name: &str, roof: Roof) -> Option<String> {
        let [bandwidth, compute] = self.shares(roof);
        let bound = Bound::of(bandwidth, compute);
        let (share, peak) = match bound {
            Some(Bound::Memory) | None if bandwidth.is_some() => {
                (bandwidth?, Unit::GigabytesPerSecond.of(roof.bytes_per_second? / 1e9))
            }
            _ => {
                let of =
                    roof.arithmetic.map(|it| format!(" for {}", it.name())).unwrap_or_default();
                (compute?, Unit::FlopsPerSecond.of(roof.flops_per_second?) + &of)
            }
        };
        let verdict = match bound {
            None => "State both its bytes and its FLOPs to see which bounds it.".to_owned(),
            Some(Bound::Memory) if share > 1.0 => "The caches serve some of its bytes.".into(),
            Some(Bound::Memory) if share >= NEAR_THE_PEAK => {
                "Memory bounds it, so only moving fewer bytes would help much.".into()
            }
            Some(Bound::Compute) if share >= NEAR_THE_PEAK => {
                "Compute bounds it, so only fewer or narrower operations would help much.".into()
            }
            Some(bound) => format!(
                "Its nearer bound is {}, which would allow {:.1} times the speed.",
                bound.key(),
                1.0 / share
            ),
        };
        let share = self.estimated.percent(share);
        Some(format!("`{name}` reaches {share} of the peak of {peak}. {verdict}"))
    }
}

#[derive(Default)]
pub struct Throughput {
    /// By the annotation's name, and whether its time is the host's.
    rows: BTreeMap<(String, bool), Row>,
    /// The peaks that were typed in.
    given: Option<Roof>,
}

impl Throughput {
    pub fn new(peaks: Option<(f64, f64)>) -> Self {
        let (bytes_per_second, flops_per_second) = peaks.unzip();
        let given = peaks.map(|_| Roof { bytes_per_second, flops_per_second, arithmetic: None });
        Self { rows: BTreeMap::new(), given }
    }

    fn roof(&self, name: &str, row: &Row) -> Roof {
        let (_, kernel, peaks) = &row.heaviest;
        let own = || Roof::of(*peaks, &format!("{kernel} {name}"), row.load.flops.per_second());
        self.given.unwrap_or_else(own)
    }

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
            let Some(path) = annotation(total.owner) else { continue };
            let it = match &*process.site(total.site).name {
                metric::BYTES => &mut paths.entry(path).or_default().bytes,
                metric::FLOPS => &mut paths.entry(path).or_default().flops,
                _ => continue,
            };
            it.sum += total.sum;
            add(&mut it.count, total.count);
        }
        for total in &process.work_totals {
            let Some(path) = annotation(total.owner) else { continue };
            let (it, operation) =
                (paths.entry(path).or_default(), process.operation(total.operation));
            let is_kernel = operation.is_some_and(|it| it.kind == OperationKind::Kernel);
            *(if is_kernel { &mut it.kernels } else { &mut it.copies }) += Launches::of(total);
        }

        let on_host = !process.definitions.values().any(|it| matches!(it, Definition::Device(_)));
        let in_graphs = process.paths.iter().filter(|path| path.in_graph);
        let in_graphs = BTreeSet::from_iter(in_graphs.map(|path| path.site));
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
            let Launches { count: launches, timed, ns: device_ns, estimated, only, heaviest } =
                *if kernels.count > 0 { kernels } else { copies };
            // A call that was only captured did nothing; each launch of its graph repeats it.
            let Annotated { bytes, flops, .. } = annotated;
            let calls = match bytes.count.max(flops.count) {
                _ if launches == 0 && in_graphs.contains(&call_path.site) => continue,
                _ if !call_path.in_graph => call_path.calls,
                0 => launches,
                stated => stated,
            };
            // Work that was counted, or still queued at exit, has no time, so its bytes are left out too.
            let (ns, timed) = match on_host {
                true => (call_path.busy_ns as f64, 1.0),
                false => (device_ns, timed as f64 / launches.max(calls).max(1) as f64),
            };
            let rate = |amount: f64| {
                if amount > 0.0 { Rate { amount: amount * timed, ns } } else { Rate::default() }
            };
            let load = Load { bytes: rate(bytes.sum), flops: rate(flops.sum) };
            loads.extend(only.map(|operation| (operation, load)));
            let row = self
                .rows
                .entry((process.site(call_path.site).name.to_string(), on_host))
                .or_default();
            add(&mut row.calls, calls);
            add(&mut row.launches, launches);
            (row.ns, row.bytes, row.flops) =
                (row.ns + ns, row.bytes + bytes.sum, row.flops + flops.sum);
            row.load += load;
            row.estimated += estimated;
            if let (ns, operation, queue) = heaviest
                && ns > row.heaviest.0
            {
                let peaks = process.device(reading.device_of(queue)).map(|it| it.peaks());
                row.heaviest = (ns, process.operation_name(operation), peaks.unwrap_or_default());
            }
        }
        loads
    }

    pub fn write(&self, totals: &Totals, report: &mut Document) {
        report.tables.push(self.table());
        report.pictures.push(Picture::Roofline(self.roofline()));
        let on_device = self.rows.iter().filter(|((_, on_host), _)| !on_host);
        let stated = on_device.filter(|(_, row)| row.bytes > 0.0 || row.flops > 0.0);
        if let Some(((name, _), row)) = stated.max_by(|a, b| a.1.ns.total_cmp(&b.1.ns))
            && let share @ NOTABLE.. = row.ns / totals.calls.device_ns.max(1) as f64
            && let Some(text) = row.sentence(name, self.roof(name, row))
        {
            report.finding("share_of_peak", share.min(1.0) / 5.0, text);
        }
    }

    fn table(&self) -> Table {
        let first = [
            Column::name("name", "annotation"),
            Column::count("calls", "calls"),
            Column::count("launches", "launches").if_room(),
            Column::time("time_ns", "time"),
            Column::time("error_ns", "±"),
            Column::text("clock", "clock").data_only(),
            Column::new("bytes", "bytes", Unit::Bytes).data_only(),
            Column::new("flops", "FLOPs", Unit::Number).data_only(),
        ];
        let [bandwidth, compute] = Load::columns();
        let rest = [
            bandwidth,
            Column::new("bandwidth_share", "of peak", Unit::Share),
            compute,
            Column::new("compute_share", "of peak", Unit::Share),
            Column::text("arithmetic", "for*").if_room(),
            Column::text("bound", "bound by"),
            Column::new("flops_per_byte", "FLOPs/byte", Unit::Number).if_room(),
            Column::new("peak_gb_per_s", "peak", Unit::GigabytesPerSecond).data_only(),
            Column::new("peak_flop_per_s", "peak", Unit::FlopsPerSecond).data_only(),
        ];
        let columns = first.into_iter().chain(rest);
        let mut table = Table::new("annotated_kernels", "Annotated kernels", columns);
        for ((name, on_host), row) in &self.rows {
            let stated = |amount: f64| Cell::from(Some(amount).filter(|&amount| amount > 0.0));
            let (roof, [bandwidth, compute]) = (self.roof(name, row), row.load.cells());
            let [bandwidth_share, compute_share] = row.shares(roof);
            let arithmetic = compute_share.and(roof.arithmetic).map(Arithmetic::name);
            table.push([
                name.as_str().into(),
                row.calls.into(),
                row.launches.into(),
                (row.ns.round() as u64).into(),
                row.estimated.error_ns.into(),
                if *on_host { "host" } else { "device" }.into(),
                stated(row.bytes),
                stated(row.flops),
                bandwidth,
                bandwidth_share.into(),
                compute,
                compute_share.into(),
                arithmetic.into(),
                Bound::of(bandwidth_share, compute_share).map(Bound::key).into(),
                stated(row.flops / row.bytes),
                roof.bytes_per_second.map(|peak| peak / 1e9).into(),
                compute_share.and(roof.flops_per_second).into(),
            ]);
            if *on_host {
                table.note = Some(
                    "No GPU was recorded, so these rates are over the time on the host.".into(),
                );
            } else if arithmetic.is_some() {
                let note = "* The arithmetic is inferred from the kernel's name and speed.";
                table.note.get_or_insert(note.into());
            }
        }
        table.sorted_by("time_ns")
    }

    fn roofline(&self) -> Roofline {
        let point = |((name, on_host), row): (&(String, bool), &Row)| {
            let point = Point {
                name: if *on_host { format!("{name} (host)") } else { name.clone() },
                bytes_per_second: row.load.bytes.per_second()?,
                flops_per_second: row.load.flops.per_second()?,
                nanoseconds: row.ns as u64,
            };
            Some((point, self.roof(name, row)))
        };
        let (mut points, roofs): (Vec<_>, Vec<_>) = self.rows.iter().filter_map(point).unzip();
        points.sort_by_key(|point| std::cmp::Reverse(point.nanoseconds));
        let bandwidth = roofs.iter().filter_map(|it| it.bytes_per_second).reduce(f64::max);
        let speed = |it: &Roof| Some((it.arithmetic.map(Arithmetic::name), it.flops_per_second?));
        let mut speeds = Vec::from_iter(roofs.iter().filter_map(speed));
        speeds.sort_by(|a, b| b.1.total_cmp(&a.1));
        speeds.dedup();
        Roofline { points, peaks: bandwidth.map(|it| (it, speeds)).filter(|it| !it.1.is_empty()) }
    }
}
