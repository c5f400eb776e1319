//! The thread that reads the power, clocks and throttling of the devices that are in use.
//!
//! Each reading is an ordinary counter. So the totals are kept in every mode, in constant space,
//! and every timeline has the tracks. A vendor only says how one card is read.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rocinstr_core::format::card::{SENSOR_CATEGORY, SENSOR_PERIOD, Sensor};
use rocinstr_core::format::{Device, Vendor};
use rocinstr_core::os::signal_mask;
use rocinstr_core::sync::lock;
use rocinstr_core::{Site, SiteInfo, SiteKind, recorder};

use crate::process::Error;
use crate::process::fork::Birthplace;

/// A counter of energy can take milliseconds to read. In between, the power is summed.
const READINGS_PER_ENERGY: u64 = 5;
/// A card that draws this share of its limit is taken to be held down by it.
const AT_THE_LIMIT: f64 = 0.98;
/// How long an exit waits for the last reading.
const LONGEST_LAST_READING: Duration = Duration::from_secs(2);

/// What a card says at one moment. Each value is `None` if it does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Reading {
    pub watts: Option<f64>,
    pub limit_watts: Option<f64>,
    /// Since any fixed moment.
    pub joules: Option<f64>,
    pub clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub celsius: Option<f64>,
    /// The share of the time since the last reading that power held the clock down, from 0 to 1.
    pub power_throttling: Option<f64>,
    /// The same for heat.
    pub thermal_throttling: Option<f64>,
}

/// One card's sensors. They are opened and read on the sensors' thread alone.
pub(crate) trait Sensors {
    /// `joules` may be left out unless `with_energy`.
    fn read(&mut self, with_energy: bool) -> Reading;
}

type Open = Box<dyn FnOnce() -> Result<Box<dyn Sensors>, Error> + Send>;

/// A device that may come into use.
struct Offer {
    vendor: Vendor,
    index: u32,
    label: String,
    rated_clock_mhz: f64,
    is_in_use: bool,
    /// The thread takes it.
    open: Option<Open>,
}

/// A message wakes the thread, and closing the channel stops it. It closes the other when done.
type Channels = Mutex<Option<(SyncSender<()>, Receiver<()>)>>;

static OFFERS: Mutex<Vec<Offer>> = Mutex::new(Vec::new());
static THREAD: OnceLock<(Birthplace, Channels)> = OnceLock::new();

/// Says how a device's sensors are opened, which happens only if it comes [`into_use`].
pub(crate) fn offer(
    device: &Device,
    rated_clock_mhz: f64,
    open: impl FnOnce() -> Result<Box<dyn Sensors>, Error> + Send + 'static,
) {
    if recorder::settings().is_none() || !THREAD.get_or_init(start).0.is_here() {
        return;
    }
    let (vendor, index, label) = (device.vendor, device.index, device.label());
    let open: Option<Open> = Some(Box::new(open));
    // Growing the list under its lock could hang an allocator that brings a device into use.
    let mut longer = Vec::with_capacity(2 * lock(&OFFERS).len() + 8);
    let mut offers = lock(&OFFERS);
    longer.append(&mut offers);
    longer.push(Offer { vendor, index, label, rated_clock_mhz, is_in_use: false, open });
    std::mem::swap(&mut longer, &mut offers);
}

/// Starts the readings of a device. It does not allocate.
pub(crate) fn into_use(vendor: Vendor, index: u32) {
    let Some(channels) = channels() else { return };
    let mut offers = lock(&OFFERS);
    // Counters go by a device's number, which another vendor's or an earlier runtime's may have.
    if offers.iter().any(|it| it.index == index && it.is_in_use) {
        return;
    }
    if let Some(offer) = offers.iter_mut().find(|it| (it.vendor, it.index) == (vendor, index)) {
        offer.is_in_use = true;
        lock(channels).iter().for_each(|(wake, _)| _ = wake.try_send(()));
    }
}

/// Takes the last reading. The thread does it, so that a driver which hangs cannot hang the exit.
pub(crate) fn stop() {
    let Some((wake, is_done)) = channels().and_then(|it| lock(it).take()) else { return };
    drop(wake);
    if is_done.recv_timeout(LONGEST_LAST_READING) == Err(RecvTimeoutError::Timeout) {
        recorder::note(SENSOR_CATEGORY, "the driver did not give its last readings in time");
    }
}

/// `None` in a forked child, which has no such thread.
fn channels() -> Option<&'static Channels> {
    THREAD.get().filter(|(birthplace, _)| birthplace.is_here()).map(|(_, channels)| channels)
}

fn start() -> (Birthplace, Channels) {
    let ((wake, woken), (done, is_done)) = (mpsc::sync_channel(1), mpsc::channel());
    let run = move || {
        recorder::guard(|| run(&woken));
        drop(done);
    };
    let spawned =
        signal_mask::blocked(|| thread::Builder::new().name("rocinstr power".into()).spawn(run));
    if let Err(error) = &spawned {
        recorder::note(SENSOR_CATEGORY, &format!("cannot start a thread to read them: {error}"));
    }
    (Birthplace::here(), Mutex::new(spawned.ok().map(|_| (wake, is_done))))
}

fn run(woken: &Receiver<()>) {
    let mut cards = Vec::<Card>::new();
    let mut due = Instant::now();
    loop {
        let woke = match cards.is_empty() {
            true => woken.recv().map_err(RecvTimeoutError::from),
            false => woken.recv_timeout(due.saturating_duration_since(Instant::now())),
        };
        match woke {
            Ok(()) => {
                let known = cards.len();
                cards.extend(std::iter::from_fn(next_in_use).filter_map(Card::open));
                cards[known..].iter_mut().for_each(|card| card.record(false));
                due = if known == 0 { Instant::now() + SENSOR_PERIOD } else { due };
            }
            Err(RecvTimeoutError::Timeout) => {
                cards.iter_mut().for_each(|card| card.record(false));
                due = (due + SENSOR_PERIOD).max(Instant::now() + SENSOR_PERIOD / 2);
            }
            Err(RecvTimeoutError::Disconnected) => {
                return cards.iter_mut().for_each(|card| card.record(true));
            }
        }
    }
}

fn next_in_use() -> Option<(String, f64, Open)> {
    let mut offers = lock(&OFFERS);
    let offer = offers.iter_mut().find(|it| it.is_in_use && it.open.is_some())?;
    Some((std::mem::take(&mut offer.label), offer.rated_clock_mhz, offer.open.take()?))
}

/// A device that is being read.
struct Card {
    sensors: Box<dyn Sensors>,
    /// By [`Sensor`].
    sites: &'static [Site],
    history: History,
    readings: u64,
    read_at: Instant,
}

impl Card {
    /// `None` if its sensors cannot be opened, or the filter drops them all.
    fn open((label, rated_clock_mhz, open): (String, f64, Open)) -> Option<Self> {
        let site = |(sensor, _, unit): (Sensor, _, _)| {
            let info = SiteInfo::new(SiteKind::Counter, sensor.counter_name(&label).leak());
            Site::new(SiteInfo { unit, category: SENSOR_CATEGORY, ..info })
        };
        let sites: &[Site] = recorder::unobserved(|| Vec::from(Sensor::ALL.map(site)).leak());
        let filter = &recorder::settings()?.filter;
        if !sites.iter().any(|site| filter.keeps(site.name(), SENSOR_CATEGORY)) {
            // The recorder hears of one, so that it does not call the filter's pattern a mistake.
            recorder::is_on(&sites[0]);
            return None;
        }
        let say_why = |cause: &Error| {
            let text = format!("the power and clocks of {label} are not recorded: {cause}");
            recorder::note(SENSOR_CATEGORY, &text);
        };
        let sensors = recorder::unobserved(open).inspect_err(say_why).ok()?;
        let history = History { top_clock_mhz: rated_clock_mhz, ..History::default() };
        Some(Self { sensors, sites, history, readings: 0, read_at: Instant::now() })
    }

    fn record(&mut self, is_last: bool) {
        let with_energy = is_last || self.readings.is_multiple_of(READINGS_PER_ENERGY);
        let reading = recorder::unobserved(|| self.sensors.read(with_energy));
        let elapsed = std::mem::replace(&mut self.read_at, Instant::now()).elapsed();
        self.readings += 1;
        for (sensor, value) in self.history.values(reading, elapsed) {
            value.into_iter().for_each(|it| recorder::counter(&self.sites[sensor as usize], it));
        }
    }
}

/// What a card's earlier readings mean for the next.
#[derive(Default)]
struct History {
    /// The rated clock, or the highest that was seen.
    top_clock_mhz: f64,
    watts: Option<f64>,
    /// What was last recorded, since the first reading.
    joules: f64,
    /// The card's own counter at its latest reading, and the energy since the first until then.
    counted: Option<(f64, f64)>,
}

impl History {
    fn values(&mut self, now: Reading, elapsed: Duration) -> [(Sensor, Option<f64>); 9] {
        let at_limit = now.watts.zip(now.limit_watts.filter(|limit| *limit > 0.0));
        let at_limit = at_limit.map(|(watts, limit)| f64::from(watts >= AT_THE_LIMIT * limit));
        let (power_sensor, by_power) = match now.power_throttling {
            Some(share) => (Sensor::PowerThrottling, Some(share)),
            None => (Sensor::InferredPowerThrottling, at_limit),
        };
        self.top_clock_mhz = self.top_clock_mhz.max(now.clock_mhz.unwrap_or(0.0));
        let throttled = by_power.into_iter().chain(now.thermal_throttling).reduce(f64::max);
        let below_top = now.clock_mhz.map(|clock| 1.0 - clock / self.top_clock_mhz.max(1.0));
        let percent = |share: Option<f64>| share.map(|share| 100.0 * share);
        [
            (Sensor::Power, now.watts),
            (Sensor::PowerLimit, now.limit_watts),
            self.energy(now, elapsed),
            (Sensor::Clock, now.clock_mhz),
            (Sensor::MemoryClock, now.memory_clock_mhz),
            (Sensor::Temperature, now.celsius),
            (power_sensor, percent(by_power)),
            (Sensor::ThermalThrottling, percent(now.thermal_throttling)),
            (Sensor::ClockLost, percent(throttled.zip(below_top).map(|(time, lost)| time * lost))),
        ]
    }

    fn energy(&mut self, now: Reading, elapsed: Duration) -> (Sensor, Option<f64>) {
        let watts = self.watts.zip(now.watts).map_or(0.0, |(before, now)| (before + now) / 2.0);
        let summed = self.joules + watts * elapsed.as_secs_f64();
        let joules = match (self.counted, now.joules) {
            (Some((before, joules)), Some(counter)) if counter >= before => {
                joules + (counter - before)
            }
            // A counter that went back has been reset.
            _ => summed,
        };
        self.counted = now.joules.map(|counter| (counter, joules)).or(self.counted);
        (self.watts, self.joules) = (now.watts, self.joules.max(joules));
        match self.counted {
            Some(_) => (Sensor::Energy, Some(self.joules)),
            None => (Sensor::EstimatedEnergy, now.watts.map(|_| self.joules)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_cards_counter_corrects_the_sum_of_power_and_may_be_reset() {
        let mut history = History::default();
        let counters =
            [Some(5000.0), None, Some(5250.0), None, Some(5340.0), Some(7.0), Some(57.0)];
        let energies = counters.map(|joules| {
            history.energy(Reading { watts: Some(100.0), joules, ..Reading::default() }, SECOND)
        });
        let expected = [0.0, 100.0, 250.0, 350.0, 350.0, 450.0, 500.0];
        assert_eq!(energies, expected.map(|joules| (Sensor::Energy, Some(joules))));
    }

    #[test]
    fn what_a_card_does_not_say_is_marked_or_left_out() {
        let mut history = History { top_clock_mhz: 2000.0, ..History::default() };
        let mut values = |reading| {
            let all = history.values(reading, SECOND).into_iter();
            Vec::from_iter(all.filter_map(|(sensor, value)| Some((sensor, value?))))
        };
        assert_eq!(values(Reading::default()), []);
        let [watts, limit_watts, clock_mhz] = [299.0, 300.0, 1500.0].map(Some);
        let capped = values(Reading { watts, limit_watts, clock_mhz, ..Reading::default() });
        assert!(capped.contains(&(Sensor::EstimatedEnergy, 0.0)));
        assert!(capped.contains(&(Sensor::InferredPowerThrottling, 100.0)));
        assert!(capped.contains(&(Sensor::ClockLost, 25.0)));
    }
}
