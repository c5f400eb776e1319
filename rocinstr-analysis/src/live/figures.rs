//! What one process has done so far.

use crate::report::calls::{Calls, add};
use crate::report::estimated::Estimated;
use crate::report::inferred_ns;
use crate::report::section::process_name;
use rocinstr_core::format::card::Sensor;
use rocinstr_core::format::{Id, Mode, OperationKind, ProcessInfo, metric};
use rocinstr_core::reader::{Bin, Cut, Error, Exit, Process, ValueTotal};
use std::collections::BTreeMap;
use std::path::Path;

/// The calls of one function, or some device work.
#[derive(Clone, Default)]
pub struct Tally {
    pub count: u64,
    /// On the host, with callees.
    pub total_ns: u64,
    pub self_ns: u64,
    pub device_ns: u64,
    pub device_estimated: Estimated,
    /// The part of a function's that is its by inference.
    pub inferred_ns: u64,
    pub host_estimated: Estimated,
    pub bytes: u64,
    /// The lengths of those that have finished, and their sum.
    pub bins: BTreeMap<u16, Bin>,
    pub finished_ns: u64,
}

impl Tally {
    fn add_bins(&mut self, bins: &[Bin]) {
        for bin in bins {
            self.bins.entry(bin.id).and_modify(|it| add(&mut it.count, bin.count)).or_insert(*bin);
        }
    }
}

/// The readings of a device's whole card.
#[derive(Clone, Copy, Default)]
pub struct Card {
    /// The joules so far, and whether they are the sum of its power and not its own count.
    pub energy: Option<(f64, bool)>,
    /// The readings of its power, and their sum in watts.
    pub power: (u64, f64),
}

impl Card {
    fn add(&mut self, sensor: Sensor, total: &ValueTotal) {
        match sensor {
            Sensor::Power => {
                self.power = (self.power.0.saturating_add(total.count), self.power.1 + total.sum)
            }
            Sensor::Energy | Sensor::EstimatedEnergy if total.max.is_finite() => {
                let (joules, is_estimated) = self.energy.unwrap_or_default();
                self.energy = Some((
                    joules.max(total.max),
                    is_estimated || sensor == Sensor::EstimatedEnergy,
                ));
            }
            _ => {}
        }
    }
}

/// By name.
pub type Tallies = BTreeMap<String, Tally>;

#[derive(Clone, Default)]
pub struct Figures {
    pub name: String,
    pub info: ProcessInfo,
    pub mode: Mode,
    pub is_running: bool,
    pub length_ns: u64,
    pub functions: Tallies,
    pub api_calls: Tallies,
    pub kernels: Tallies,
    pub copies: Tallies,
    pub devices: Tallies,
    pub cards: BTreeMap<String, Card>,
    /// The bytes that GPU runtimes have allocated and freed, if any was seen to.
    pub memory: Option<[u64; 2]>,
    /// The launches that have not been seen to end, if any has been made.
    pub in_flight: Option<u64>,
    pub losses: BTreeMap<&'static str, u64>,
}

impl Figures {
    pub fn read(journal: &Path) -> Result<Self, Error> {
        let process = Process::open_totals(journal)?;
        let mut figures = Self {
            name: process_name(&process),
            info: process.info.clone(),
            mode: process.mode(),
            is_running: process.exit == Exit::Running,
            length_ns: process.end.since(process.start),
            ..Self::default()
        };
        let histograms = process.histograms();
        let mut calls = Calls::default();
        calls.add_process(&process, &Cut::default());
        calls.sum();
        let mut functions: Vec<_> =
            (calls.functions.iter().map(|it| it.cost).zip(inferred_ns(&calls)))
                .map(|(cost, inferred_ns)| Tally {
                    inferred_ns,
                    count: cost.calls,
                    total_ns: cost.total_ns,
                    self_ns: cost.self_ns,
                    host_estimated: cost.host_estimated,
                    device_ns: cost.device_ns,
                    device_estimated: cost.device_estimated,
                    finished_ns: cost.finished.ns().unwrap_or(0),
                    ..Tally::default()
                })
                .collect();
        for (path, bins) in &histograms.calls {
            let Some(node) = calls.kept_node(*path) else { continue };
            let (tally, path) = (&mut functions[calls.nodes[node].function], process.path(*path));
            tally.add_bins(bins);
            if process.site(path.site).kind == rocinstr_core::SiteKind::Span {
                // The time between the slices of a span of `tracing`.
                add(&mut tally.finished_ns, path.waiting_ns);
            }
        }
        for (function, tally) in calls.functions.into_iter().zip(functions) {
            if function.kind.is_stand_in() {
                continue;
            }
            let is_own = function.is_annotation();
            let tallies = if is_own { &mut figures.functions } else { &mut figures.api_calls };
            tallies.insert(function.name, tally);
        }

        let mut names = BTreeMap::<Id, String>::new();
        for total in &process.work_totals {
            let device = process.queue(total.queue).map_or_else(Id::default, |it| it.device);
            let device_ns = if total.counted { 0 } else { total.total_ns };
            let device = figures.devices.entry(process.device_name(device)).or_default();
            add(&mut device.device_ns, device_ns);
            device.device_estimated += Estimated::of(total);
            let tally = figures.operation(&process, total.operation, &mut names);
            add(&mut tally.count, total.count);
            add(&mut tally.bytes, total.bytes);
            add(&mut tally.device_ns, device_ns);
            tally.device_estimated += Estimated::of(total);
            add(&mut tally.finished_ns, device_ns);
        }
        for ((_, operation), bins) in &histograms.work {
            figures.operation(&process, *operation, &mut names).add_bins(bins);
        }
        for total in &process.value_totals {
            if let Some((device, sensor)) = Sensor::of(process.site(total.site)) {
                figures.cards.entry(device.into()).or_default().add(sensor, total);
            }
            let name = &process.site(total.site).name;
            if let Some(at) = [metric::ALLOCATED, metric::FREED].iter().position(|it| it == name) {
                add(&mut figures.memory.get_or_insert_default()[at], total.sum as u64);
            }
        }
        let in_flight = process.in_flight.iter().map(|it| it.count).fold(0, u64::saturating_add);
        figures.in_flight = Some(in_flight).filter(|it| *it > 0 || !figures.devices.is_empty());
        for loss in &process.losses {
            add(figures.losses.entry(loss.kind.key()).or_default(), loss.count);
        }
        Ok(figures)
    }

    /// `names` keeps each name, since demangling is slow.
    fn operation(
        &mut self,
        process: &Process,
        id: Id,
        names: &mut BTreeMap<Id, String>,
    ) -> &mut Tally {
        let name = names.entry(id).or_insert_with(|| process.operation_name(id));
        let is_kernel = process.operation(id).is_none_or(|it| it.kind == OperationKind::Kernel);
        let tallies = if is_kernel { &mut self.kernels } else { &mut self.copies };
        tallies.entry(name.clone()).or_default()
    }

    /// The bytes that GPU runtimes hold.
    pub fn held_bytes(&self) -> Option<u64> {
        self.memory.map(|[allocated, freed]| allocated.saturating_sub(freed))
    }
}
