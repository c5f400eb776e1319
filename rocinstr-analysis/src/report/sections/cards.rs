//! Each physical GPU, whichever processes used it: its energy, power, clocks and throttling.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::section::{Reading, Section, Totals};
use crate::results::{self, Results};
use rocinstr_core::format::card::{BUS_ID, SENSOR_PERIOD, Sensor, UUID};
use rocinstr_core::format::{Definition, Device, Id};
use rocinstr_core::reader::{Cut, Nanos, Process, SiteId, ValueTotal};
use std::collections::BTreeMap;
use std::ops::Range;

const PERIOD_NS: u64 = SENSOR_PERIOD.as_nanos() as u64;
/// A process's readings are summed in this many stretches at most, to find its steady state's.
const STRETCHES: u64 = 256;
/// The share of the time that throttling must have cost for a finding, and for one that comes
/// before the step's limit.
const NOTABLE_LOSS: f64 = 0.03;
const LARGE_LOSS: f64 = 0.15;

#[derive(Default)]
pub struct Cards {
    /// By host and by what tells the card from that host's others.
    all: BTreeMap<(String, String), Card>,
    /// For the process being read: its sensors' totals, if the cut leaves its whole time.
    uncut: Option<Vec<ValueTotal>>,
    /// And for each of its sensors' sites, the card.
    sites: BTreeMap<SiteId, ((String, String), Sensor)>,
}

struct Card {
    name: String,
    host: String,
    device: Device,
    uses: Vec<Use>,
}

/// One process's readings of a card.
struct Use {
    process: String,
    /// From its first reading to its last, judged by their count.
    time: Range<u64>,
    device_ns: u64,
    whole: Sums,
    joules: Option<f64>,
    is_estimated: bool,
    hottest: Option<f64>,
    /// By the time of each one's middle.
    stretches: BTreeMap<u64, Sums>,
}

/// The sum and the count of each sensor's readings.
#[derive(Clone, Copy, Default)]
struct Sums([(f32, f32); Sensor::ALL.len()]);

impl Sums {
    fn add(&mut self, sensor: Sensor, sum: f64, count: u64) {
        let it = &mut self.0[sensor as usize];
        *it = (it.0 + sum as f32, it.1 + count as f32);
    }

    fn of<'a>(parts: impl Iterator<Item = &'a Self>) -> Self {
        parts.fold(Self::default(), |all, part| {
            Self(std::array::from_fn(|at| (all.0[at].0 + part.0[at].0, all.0[at].1 + part.0[at].1)))
        })
    }

    fn mean(&self, sensor: Sensor) -> Option<f64> {
        let (sum, count) = self.0[sensor as usize];
        Some(f64::from(sum / count)).filter(|mean| mean.is_finite())
    }

    /// Of a sensor whose unit is a percentage.
    fn share(&self, sensor: Sensor) -> Option<f64> {
        self.mean(sensor).map(|percent| (percent / 100.0).clamp(0.0, 1.0))
    }

    fn by_power(&self) -> Option<f64> {
        self.share(Sensor::PowerThrottling).or(self.share(Sensor::InferredPowerThrottling))
    }

    fn is_inferred(&self) -> bool {
        self.mean(Sensor::InferredPowerThrottling).is_some()
    }
}

impl Use {
    /// The readings in its process's steady state and that state's idle share, if there are any.
    fn steady(&self, totals: &Totals) -> Option<(Sums, f64)> {
        let step = totals.steps.iter().find(|step| step.process == self.process)?;
        let inside = self.stretches.range(step.from_ns..=step.to_ns.max(step.from_ns));
        let sums = Sums::of(inside.map(|(_, sums)| sums));
        sums.mean(Sensor::Clock).map(|_| (sums, step.idle_share.unwrap_or(1.0)))
    }
}

impl Card {
    fn whole(&self) -> Sums {
        Sums::of(self.uses.iter().map(|it| &it.whole))
    }

    /// Each process read the whole card, so the time that they share counts once.
    fn joules(&self) -> Option<f64> {
        let mut uses =
            Vec::from_iter(self.uses.iter().filter_map(|it| Some((&it.time, it.joules?))));
        uses.sort_by_key(|(time, _)| (time.start, std::cmp::Reverse(time.end)));
        let mut reached = 0;
        let new_part = |(time, joules): (&Range<u64>, f64)| {
            let shared = reached.clamp(time.start, time.end) - time.start;
            reached = reached.max(time.end);
            joules * (1.0 - shared as f64 / (time.end - time.start).max(1) as f64)
        };
        // A run too short for the counter to step has used an unknown amount.
        Some(uses.into_iter().map(new_part).sum()).filter(|joules| *joules > 0.0)
    }

    fn is_estimated(&self) -> bool {
        self.uses.iter().any(|it| it.is_estimated)
    }

    /// The readings of the steady state, or else of the whole run; and the share of that time in
    /// which it worked for the run.
    fn at_work(&self, totals: &Totals) -> (Sums, f64, &'static str) {
        let steady = Vec::from_iter(self.uses.iter().filter_map(|it| it.steady(totals)));
        if !steady.is_empty() {
            let busy = steady.iter().map(|(_, idle)| 1.0 - idle).sum::<f64>();
            return (Sums::of(steady.iter().map(|(sums, _)| sums)), busy.min(1.0), "steady state");
        }
        let busy = |it: &Use| it.device_ns as f64 / (it.time.end - it.time.start).max(1) as f64;
        (self.whole(), self.uses.iter().map(busy).sum::<f64>().min(1.0), "run")
    }

    /// The most of the time that throttling can have cost, and a sentence on it.
    fn throttling(&self, totals: &Totals) -> Option<(f64, String)> {
        let (sums, busy, of) = self.at_work(totals);
        let [by_power, by_heat] =
            [sums.by_power(), sums.share(Sensor::ThermalThrottling)].map(|it| it.unwrap_or(0.0));
        let (throttled, lost) = (by_power.max(by_heat), sums.share(Sensor::ClockLost)?);
        let below_top = (lost / throttled).min(1.0);
        let loss = lost.min(below_top * busy);
        let cause = match sums.mean(Sensor::PowerLimit) {
            _ if by_heat > by_power => "Heat".to_owned(),
            Some(limit) => format!("The power cap of {}", Unit::Watts.of(limit)),
            None => "A power cap".to_owned(),
        };
        let held =
            if sums.is_inferred() && by_power >= by_heat { "seems to have held" } else { "held" };
        let [throttled, below_top, gain] = [throttled, below_top, loss].map(Unit::percent);
        let text = format!(
            "{cause} {held} {} back for {throttled} of the {of}, with its clock {below_top} below \
             the top. Without that, up to {gain} of the time could be won.",
            self.name
        );
        (loss >= NOTABLE_LOSS).then_some((loss, text))
    }
}

impl Cards {
    fn add_use(&mut self, reading: &Reading, id: Id, device: &Device, totals: &[ValueTotal]) {
        let (process, label) = (reading.process, device.label());
        let own = |site: SiteId| Sensor::of(process.site(site)).filter(|it| it.0 == label);
        let totals = Vec::from_iter(totals.iter().filter_map(|it| Some((own(it.site)?.1, it))));
        let work = process.work_totals.iter().filter(|it| reading.device_of(it.queue) == id);
        let device_ns = work.map(|it| it.total_ns).reduce(u64::saturating_add);
        if totals.is_empty() && device_ns.is_none() {
            return;
        }
        let readings = totals.iter().map(|(_, total)| total.count).max().unwrap_or(0);
        let length = readings.saturating_sub(1).saturating_mul(PERIOD_NS);
        let mut it = Use {
            process: reading.process_name(),
            time: process.end.0.saturating_sub(length).max(process.start.0).min(process.end.0)
                ..process.end.0,
            device_ns: device_ns.unwrap_or(0),
            whole: Sums::default(),
            joules: None,
            is_estimated: false,
            hottest: None,
            stretches: BTreeMap::new(),
        };
        let host = process.info.host.clone();
        let identity = device.property(BUS_ID).or(device.property(UUID));
        let key = (host.clone(), identity.map_or_else(|| reading.device_name(id), str::to_owned));
        for (sensor, total) in totals {
            self.sites.insert(total.site, (key.clone(), sensor));
            it.whole.add(sensor, total.sum, total.count);
            it.is_estimated |= sensor == Sensor::EstimatedEnergy;
            let finite = |value: f64| value.is_finite().then_some(value);
            match sensor {
                Sensor::Energy | Sensor::EstimatedEnergy => {
                    it.joules = finite(total.max - total.min)
                }
                Sensor::Temperature => it.hottest = finite(total.max),
                _ => {}
            }
        }
        let name = match identity {
            Some(identity) if reading.is_one_of_many => format!("GPU {identity} of {host}"),
            _ => reading.device_name(id),
        };
        let new = || Card { name, host, device: device.clone(), uses: Vec::new() };
        self.all.entry(key).or_insert_with(new).uses.push(it);
    }

    fn figures(&self, totals: &Totals) -> impl Iterator<Item = (&Card, results::Card)> {
        self.all.values().map(|card| {
            let (at_work, ..) = card.at_work(totals);
            let figures = results::Card {
                name: card.name.clone(),
                model: card.device.name.clone(),
                host: card.host.clone(),
                bus_id: card.device.property(BUS_ID).map(str::to_owned),
                uuid: card.device.property(UUID).map(str::to_owned),
                energy_j: card.joules(),
                power_w: card.whole().mean(Sensor::Power),
                clock_mhz: at_work.mean(Sensor::Clock),
                memory_clock_mhz: at_work.mean(Sensor::MemoryClock),
            };
            (card, figures)
        })
    }

    fn table(&self, totals: &Totals, is_cut: bool) -> Table {
        let clock = |key, heading| Column::new(key, heading, Unit::Megahertz);
        let columns = [
            Column::name("name", "card"),
            Column::name("model", "model").if_room(),
            Column::new("energy_j", "energy", Unit::Joules),
            Column::new("power_w", "power", Unit::Watts),
            Column::new("power_limit_w", "cap", Unit::Watts).if_room(),
            clock("clock_mhz", "clock"),
            Column::new("power_throttled_share", "held by power", Unit::Share),
            Column::new("heat_throttled_share", "by heat", Unit::Share).if_room(),
            Column::count("processes", "processes").if_room(),
            Column::count("max_celsius", "max °C").if_room(),
            clock("memory_clock_mhz", "memory clock").if_room(),
            Column::name("host", "host").data_only(),
            Column::text("bus_id", "bus").data_only(),
            Column::text("uuid", "UUID").data_only(),
            Column::count("is_estimated", "estimated").data_only(),
        ];
        let mut table = Table::new("cards", "Power and clocks, of the whole card", columns);
        for (card, it) in self.figures(totals) {
            let whole = card.whole();
            let hottest = card.uses.iter().filter_map(|it| it.hottest).reduce(f64::max);
            table.push([
                it.name.into(),
                it.model.into(),
                it.energy_j.into(),
                it.power_w.into(),
                whole.mean(Sensor::PowerLimit).into(),
                it.clock_mhz.into(),
                whole.by_power().into(),
                whole.share(Sensor::ThermalThrottling).into(),
                card.uses.len().into(),
                hottest.map(|celsius| celsius.round() as u64).into(),
                it.memory_clock_mhz.into(),
                it.host.into(),
                it.bus_id.into(),
                it.uuid.into(),
                Cell::Integer((card.is_estimated() || whole.is_inferred()).into()),
            ]);
        }
        let any = |holds: fn(&Card) -> bool| self.all.values().any(holds);
        let notes = [
            (any(Card::is_estimated), "The energy is estimated from the power."),
            (any(|it| it.whole().is_inferred()), "Throttling is inferred from the power."),
            (is_cut, "These are for the whole run, and not for the part that was asked for."),
        ];
        let notes = Vec::from_iter(notes.into_iter().filter_map(|(holds, it)| holds.then_some(it)));
        table.note = (!notes.is_empty()).then(|| notes.join(" "));
        let has_readings =
            any(|it| it.uses.iter().any(|it| it.whole.0.iter().any(|it| it.1 > 0.0)));
        table.sorted_by("energy_j").showing(if has_readings { 8 } else { 0 })
    }
}

impl Section for Cards {
    /// A reading belongs to no function, so only a cut by time can divide them.
    fn before_cut(&mut self, process: &Process, cut: &Cut) {
        let is_sensor = |total: &&ValueTotal| Sensor::of(process.site(total.site)).is_some();
        self.uncut = (!cut.is_whole() && cut.from.or(cut.to).is_none())
            .then(|| process.value_totals.iter().filter(is_sensor).cloned().collect());
    }

    fn begin(&mut self, reading: &Reading) {
        self.sites.clear();
        let uncut = self.uncut.clone();
        for (&id, definition) in &reading.process.definitions {
            if let Definition::Device(device) = definition {
                self.add_use(
                    reading,
                    id,
                    device,
                    uncut.as_ref().unwrap_or(&reading.process.value_totals),
                );
            }
        }
    }

    fn counter(&mut self, reading: &Reading, at: Nanos, site: SiteId, value: f64) {
        let Some((card, sensor)) = self.sites.get(&site) else { return };
        let Some(it) = self.all.get_mut(card).and_then(|card| card.uses.last_mut()) else { return };
        let width = (reading.process.end.since(reading.process.start) / STRETCHES).max(1);
        let middle = (at.0 - at.0 % width).saturating_add(width / 2);
        if it.stretches.len() as u64 <= 2 * STRETCHES {
            it.stretches.entry(middle).or_default().add(*sensor, value, 1);
        }
    }

    fn results(&self, totals: &Totals, results: &mut Results) {
        results.cards = self.figures(totals).map(|(_, figures)| figures).collect();
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let is_cut = self.uncut.is_some();
        let joules = self.all.values().filter_map(Card::joules).reduce(|a, b| a + b);
        let is_estimated = self.all.values().any(Card::is_estimated);
        let heading = if is_estimated { "GPU energy, estimated" } else { "GPU energy" };
        report.fact(Column::new("energy_j", heading, Unit::Joules), joules.filter(|_| !is_cut));
        report.tables.push(self.table(totals, is_cut));

        let throttled = Vec::from_iter(self.all.values().filter_map(|it| it.throttling(totals)));
        let others = match throttled.len().saturating_sub(1) {
            0 => String::new(),
            1 => " One other card was held back too.".into(),
            count => format!(" {count} other cards were held back too."),
        };
        if let Some((loss, text)) = throttled.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            report.finding(
                "throttled",
                if loss >= LARGE_LOSS { 0.92 } else { 2.0 * loss },
                text + &others,
            );
        }
    }
}
