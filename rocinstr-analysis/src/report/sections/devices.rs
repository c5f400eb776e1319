//! Each device's busy and idle time, its longest gaps, and what the host was doing in them.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals};
use crate::report::timeline::Explanation;
use rocinstr_core::format::Id;
use rocinstr_core::format::card::{BUS_ID, UUID};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Devices {
    all: Vec<Device>,
}

struct Device {
    name: String,
    model: Option<String>,
    /// These three tell which card it is, in whichever process.
    host: String,
    bus_id: Option<String>,
    uuid: Option<String>,
    operations: u64,
    device_ns: u64,
    error_ns: u64,
    /// There is none without a timeline.
    time: Option<Explanation>,
}

impl Device {
    fn idle_ns(&self) -> Option<u64> {
        self.time.as_ref().map(|time| time.idle_ns)
    }

    fn idle_share(&self) -> Option<f64> {
        self.time.as_ref().map(|it| it.idle_ns as f64 / (it.busy_ns + it.idle_ns).max(1) as f64)
    }
}

impl Section for Devices {
    fn idle(&mut self, reading: &Reading, times: &BTreeMap<Id, Explanation>) {
        let mut totals: BTreeMap<Id, [u64; 3]> = BTreeMap::new();
        for total in &reading.process.work_totals {
            let [operations, device_ns, error_ns] =
                totals.entry(reading.device_of(total.queue)).or_default();
            add(operations, total.count);
            add(device_ns, if total.counted { 0 } else { total.total_ns });
            add(error_ns, total.error_ns);
        }
        let property = |id, key| Some(reading.process.device(id)?.property(key)?.to_owned());
        self.all.extend(totals.into_iter().map(|(id, [operations, device_ns, error_ns])| Device {
            name: reading.device_name(id),
            model: reading.process.device(id).map(|device| device.name.clone()),
            host: reading.process.info.host.clone(),
            bus_id: property(id, BUS_ID),
            uuid: property(id, UUID),
            operations,
            device_ns,
            error_ns,
            time: times.get(&id).cloned(),
        }));
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let usage = self.usage_table(totals.is_of_several_processes);
        report.tables.extend([usage, self.cause_table(), self.gap_table()]);
    }
}

impl Devices {
    fn usage_table(&self, tells_cards: bool) -> Table {
        let of_card = |column: Column| if tells_cards { column } else { column.data_only() };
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
                Column::time("device_error_ns", "±").if_room(),
                of_card(Column::text("bus_id", "bus")),
                of_card(Column::name("host", "host").if_room()),
                Column::text("uuid", "UUID").data_only(),
            ],
        );
        for it in &self.all {
            table.push([
                it.name.as_str().into(),
                it.model.clone().into(),
                it.time.as_ref().map(|time| time.busy_ns).into(),
                it.idle_ns().into(),
                it.idle_share().into(),
                it.operations.into(),
                it.device_ns.into(),
                it.error_ns.into(),
                it.bus_id.clone().into(),
                it.host.as_str().into(),
                it.uuid.clone().into(),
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
            let idle_ns = device.idle_ns().unwrap_or(0) as f64;
            for (name, ns) in device.time.iter().flat_map(|time| &time.overall) {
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
            for (gap, activity) in device.time.iter().flat_map(|time| &time.longest) {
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
