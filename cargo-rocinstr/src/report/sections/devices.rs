//! Each device's busy and idle time, its longest gaps, and what the host was doing in them.

use super::busy::{Busy, Usage};
use super::idle::{self, Explanation};
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Coverage, Error, Work};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Devices {
    /// For the process being read.
    busy: BTreeMap<Id, Busy>,
    all: Vec<Device>,
}

struct Device {
    name: String,
    model: Option<String>,
    operations: u64,
    device_ns: u64,
    /// Busy and idle nanoseconds. There are none without a timeline.
    usage: Option<(u64, u64)>,
    idle: Explanation,
}

impl Device {
    fn idle_share(&self) -> Option<f64> {
        self.usage.map(|(busy, idle)| idle as f64 / (busy + idle).max(1) as f64)
    }
}

fn device_of(reading: &Reading, queue: Id) -> Id {
    reading.process.queue(queue).map_or_else(Id::default, |queue| queue.device)
}

impl Section for Devices {
    fn work(&mut self, reading: &Reading, work: &Work) {
        let tid = work.launch.map_or(reading.process.info.pid, |launch| launch.tid);
        self.busy.entry(device_of(reading, work.queue)).or_default().add(
            work.start.0,
            work.end.0,
            tid,
        );
    }

    fn end(&mut self, reading: &Reading, _: &Coverage) -> Result<(), Error> {
        let mut totals: BTreeMap<Id, (u64, u64)> = BTreeMap::new();
        for total in &reading.process.work_totals {
            let (operations, device_ns) =
                totals.entry(device_of(reading, total.queue)).or_default();
            add(operations, total.count);
            add(device_ns, if total.counted { 0 } else { total.total_ns });
        }
        let mut busy = std::mem::take(&mut self.busy);
        let usages: Vec<Option<Usage>> = totals.keys().map(|id| busy.remove(id)?.usage()).collect();
        let none = Usage::default();
        let known: Vec<_> = usages.iter().map(|usage| usage.as_ref().unwrap_or(&none)).collect();
        let explanations = idle::explain(reading, &known)?;
        for (((id, (operations, device_ns)), usage), idle) in
            totals.into_iter().zip(&usages).zip(explanations)
        {
            self.all.push(Device {
                name: reading.device_name(id),
                model: reading.process.device(id).map(|device| device.name.clone()),
                operations,
                device_ns,
                usage: usage.as_ref().map(|it| (it.busy_ns, it.idle_ns)),
                idle,
            });
        }
        Ok(())
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        report.tables.extend([self.usage_table(), self.cause_table(), self.gap_table()]);
        let idlest = self.all.iter().max_by_key(|device| device.usage.map(|(_, idle)| idle));
        if let Some(device) = idlest
            && let (Some(share @ 0.25..), Some((_, idle_ns))) = (device.idle_share(), device.usage)
        {
            let subject = if self.all.len() == 1 { "The GPU" } else { &device.name };
            let cause = match device.idle.overall.first() {
                Some((name, _)) if name == idle::NO_SPAN => {
                    ", mostly while no annotated function runs".into()
                }
                Some((name, ns)) if *ns > idle_ns / 2 => format!(", mostly while `{name}` runs"),
                Some((name, ns)) => {
                    format!(
                        ", {} of that while `{name}` runs",
                        Unit::percent(*ns as f64 / idle_ns as f64)
                    )
                }
                None => String::new(),
            };
            report.finding(
                "gpu_idle",
                share,
                format!("{subject} idles {} of the time{cause}.", Unit::percent(share)),
            );
        }
    }
}

impl Devices {
    fn usage_table(&self) -> Table {
        let mut table = Table::new(
            "devices",
            "Devices, from first work to last",
            [
                Column::name("name", "device"),
                Column::name("model", "model").if_room(),
                Column::time("busy_ns", "busy"),
                Column::time("idle_ns", "idle"),
                Column::new("idle_share", "idle share", Unit::Share),
                Column::count("operations", "operations").if_room(),
                Column::time("device_ns", "sum of work").if_room(),
            ],
        );
        for it in &self.all {
            let (busy, idle) = it.usage.unzip();
            table.push([
                it.name.as_str().into(),
                it.model.clone().into(),
                busy.into(),
                idle.into(),
                it.idle_share().into(),
                it.operations.into(),
                it.device_ns.into(),
            ]);
        }
        table
    }

    fn cause_table(&self) -> Table {
        let mut table = Table::new(
            "idle_causes",
            "What the host did while a device was idle",
            [
                Column::name("name", "function"),
                Column::name("device", "device"),
                Column::time("idle_ns", "idle"),
                Column::new("share", "share", Unit::Share),
            ],
        );
        for device in &self.all {
            let idle_ns = device.usage.map_or(0, |(_, idle)| idle) as f64;
            for (name, ns) in &device.idle.overall {
                table.push([
                    name.as_str().into(),
                    device.name.as_str().into(),
                    (*ns).into(),
                    Cell::ratio(*ns as f64, idle_ns),
                ]);
            }
        }
        table.sorted_by("idle_ns").showing(5)
    }

    fn gap_table(&self) -> Table {
        let mut table = Table::new(
            "idle_gaps",
            "Longest idle gaps",
            [
                Column::name("device", "device"),
                Column::time("start_ns", "from"),
                Column::time("idle_ns", "length"),
                Column::name("function", "host was mostly in"),
                Column::new("share", "for", Unit::Share).if_room(),
            ],
        );
        for device in &self.all {
            for (gap, activity) in &device.idle.longest {
                let (length, main) = (gap.end - gap.start, activity.first());
                table.push([
                    device.name.as_str().into(),
                    gap.start.into(),
                    length.into(),
                    main.map(|(name, _)| name.as_str()).into(),
                    main.map(|&(_, ns)| ns as f64 / length as f64).into(),
                ]);
            }
        }
        table.sorted_by("idle_ns").showing(5)
    }
}
