//! What ran on the devices: kernels, and copies with their bandwidth.

use super::throughput::{Load, Throughput};
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::{OUTSIDE, add};
use crate::report::distribution::Distribution;
use crate::report::estimated::Estimated;
use crate::report::section::{Reading, Section, Totals};
use crate::results::{Kernel, Results, Spread};
use rocinstr_core::format::WHOLE_GRAPH;
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::reader::Work;
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Operations {
    all: Vec<Operation>,
    by_name: BTreeMap<(String, bool), usize>,
    /// For the process being read.
    by_id: BTreeMap<Id, usize>,
    throughput: Throughput,
    /// Whether any launch has its native stack.
    has_stacks: bool,
}

/// All the operations of one name.
#[derive(Default)]
struct Operation {
    name: String,
    is_kernel: bool,
    count: u64,
    /// The launches that a counter pass or a capture slowed, and their time.
    counted: u64,
    counted_ns: u64,
    device_ns: u64,
    estimated: Estimated,
    bytes: u64,
    load: Load,
    durations: Distribution,
    /// The device time, and how far that may be off.
    device_ns_by_caller: BTreeMap<String, (u64, u64)>,
}

impl Operation {
    fn mean_ns(&self) -> Option<u64> {
        self.device_ns.checked_div(self.count - self.counted)
    }

    /// The caller that launched most of its time, and how many others there are.
    fn callers(&self) -> Cell {
        let main = self.device_ns_by_caller.iter().max_by_key(|&(_, (ns, _))| ns);
        let others = self.device_ns_by_caller.len().saturating_sub(1);
        main.map(|(name, _)| if others == 0 { name.clone() } else { format!("{name} +{others}") })
            .into()
    }
}

impl Operations {
    pub fn new(peaks: Option<(f64, f64)>) -> Self {
        Self { throughput: Throughput::new(peaks), ..Self::default() }
    }
}

impl Section for Operations {
    fn begin(&mut self, reading: &Reading) {
        let process = reading.process;
        self.by_id.clear();
        for total in &process.work_totals {
            let index = *self.by_id.entry(total.operation).or_insert_with(|| {
                let name = process.operation_name(total.operation);
                let is_kernel = process
                    .operation(total.operation)
                    .is_none_or(|it| it.kind == OperationKind::Kernel);
                *self.by_name.entry((name.clone(), is_kernel)).or_insert_with(|| {
                    self.all.push(Operation { name, is_kernel, ..Default::default() });
                    self.all.len() - 1
                })
            });
            self.has_stacks |= total.stack.is_some();
            let it = &mut self.all[index];
            add(&mut it.count, total.count);
            let device_ns = if total.counted { 0 } else { total.total_ns };
            add(&mut it.counted, if total.counted { total.count } else { 0 });
            add(&mut it.counted_ns, total.total_ns - device_ns);
            add(&mut it.device_ns, device_ns);
            it.estimated += Estimated::of(total);
            add(&mut it.bytes, total.bytes);
            let caller = reading.calls.caller(total.owner).to_owned();
            let (ns, error_ns) = it.device_ns_by_caller.entry(caller).or_default();
            add(ns, device_ns);
            add(error_ns, total.error_ns);
        }
        for (operation, load) in self.throughput.add_process(reading) {
            self.all[self.by_id[&operation]].load += load;
        }
    }

    fn batch_of_work(&mut self, _: &Reading, batch: &[Work]) {
        for alike in batch.chunk_by(|a, b| a.operation == b.operation) {
            let Some(&index) = self.by_id.get(&alike[0].operation) else { continue };
            let durations = &mut self.all[index].durations;
            for work in alike.iter().filter(|work| !work.counted) {
                durations.add(work.end.since(work.start));
            }
        }
    }

    fn results(&self, _: &Totals, results: &mut Results) {
        results.kernels.extend(self.all.iter().filter(|it| it.is_kernel).map(|it| Kernel {
            name: it.name.clone(),
            launches: it.count,
            counted: it.counted,
            device_ns: it.device_ns,
            estimated_launches: it.estimated.untimed,
            error_ns: it.estimated.error_ns,
            spread: it.durations.spread(),
        }));
        results.kernels.sort_by_key(|it| Reverse(it.device_ns));
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let device_ns = totals.calls.device_ns as f64;
        let (kernels, copies): (Vec<_>, Vec<_>) = self.all.iter().partition(|it| it.is_kernel);
        report.tables.push(kernel_table(&kernels, device_ns));
        self.throughput.write(totals, report);
        report.tables.push(copy_table(&copies, device_ns));
        report.tables.push(caller_table(&self.all));

        let outside = totals.calls.outside_device_ns as f64 / device_ns;
        // Weights that are copied once, before the first annotation, are no fault.
        let is_in_steps =
            totals.lead.as_ref().filter(|it| it.steady.is_some()).is_none_or(|lead| {
                let annotated: f64 =
                    lead.main.functions.values().map(|it| it.device_ns as f64).sum();
                annotated <= 0.8 * lead.main.device_ns() as f64
            });
        // With no annotation at all, the native stacks name the functions.
        let is_named = self.has_stacks && outside >= 1.0;
        let outside_ns = |it: &&Operation| it.device_ns_by_caller.get(OUTSIDE).map(|it| it.0);
        if let Some(most) = self
            .all
            .iter()
            .max_by_key(outside_ns)
            .filter(|_| outside >= 0.2 && is_in_steps && !is_named)
        {
            let text = format!(
                "{} of the device time is launched outside any annotation, most by `{}`. \
                 If a library launches from a thread of its own, enter the caller's `Context` there.",
                Unit::percent(outside),
                report.label(&most.name)
            );
            report.finding("outside_annotations", outside / 2.0, text);
        }
    }
}

fn kernel_table(kernels: &[&Operation], device_ns: f64) -> Table {
    let first = [
        Column::name("name", "kernel"),
        Column::count("launches", "launches"),
        Column::time("device_ns", "device"),
        Column::time("error_ns", "±"),
        Column::new("device_share", "share", Unit::Share).if_room(),
        Column::time("mean_ns", "mean").if_room(),
    ];
    let middle = [
        Estimated::untimed_column(),
        Column::count("counted", "counted"),
        Column::time("counted_ns", "counted time").data_only(),
        Column::name("launched_by", "launched by").if_room(),
    ];
    let columns = first.into_iter().chain(Load::columns()).chain(middle).chain(Spread::columns());
    let mut table = Table::new("kernels", "Kernels", columns);
    for it in kernels {
        let first = [
            it.name.as_str().into(),
            it.count.into(),
            it.device_ns.into(),
            it.estimated.error_ns.into(),
            Cell::ratio(it.device_ns as f64, device_ns),
            it.mean_ns().into(),
        ];
        let row = first.into_iter().chain(it.load.cells()).chain([
            it.estimated.untimed.into(),
            it.counted.into(),
            it.counted_ns.into(),
            it.callers(),
        ]);
        table.push(row.chain(Spread::cells(it.durations.spread())));
    }
    if kernels.iter().any(|it| it.counted > 0) {
        table.add_note(
            "Counters or a capture slowed the counted launches, so no device time includes theirs.",
        );
    }
    if kernels.iter().any(|it| it.name == WHOLE_GRAPH) {
        table.add_note("`(graph)` is all launches of graphs, each timed whole with its gaps.");
    }
    table.sorted_by("device_ns")
}

fn copy_table(copies: &[&Operation], device_ns: f64) -> Table {
    let mut table = Table::new(
        "copies",
        "Copies and fills",
        [
            Column::name("name", "operation"),
            Column::count("count", "count"),
            Column::new("bytes", "size", Unit::Bytes),
            Column::time("device_ns", "device"),
            Column::time("error_ns", "±"),
            Column::new("gb_per_s", "bandwidth", Unit::GigabytesPerSecond),
            Column::new("device_share", "share", Unit::Share).if_room(),
            Column::name("launched_by", "launched by").if_room(),
            Estimated::untimed_column(),
        ],
    );
    for it in copies {
        let time = it.device_ns as f64;
        let bandwidth = if it.bytes > 0 { Cell::ratio(it.bytes as f64, time) } else { Cell::Empty };
        table.push([
            it.name.as_str().into(),
            it.count.into(),
            it.bytes.into(),
            it.device_ns.into(),
            it.estimated.error_ns.into(),
            bandwidth,
            Cell::ratio(time, device_ns),
            it.callers(),
            it.estimated.untimed.into(),
        ]);
    }
    table.sorted_by("device_ns")
}

fn caller_table(operations: &[Operation]) -> Table {
    let columns = [
        Column::name("name", "operation"),
        Column::name("function", "function"),
        Column::time("device_ns", "device"),
        Column::time("error_ns", "±"),
    ];
    let mut table = Table::new("launches", "Device time by operation and caller", columns);
    for it in operations {
        for (caller, &(ns, error_ns)) in &it.device_ns_by_caller {
            table.push([
                it.name.as_str().into(),
                caller.as_str().into(),
                ns.into(),
                error_ns.into(),
            ]);
        }
    }
    table.sorted_by("device_ns").showing(0)
}
