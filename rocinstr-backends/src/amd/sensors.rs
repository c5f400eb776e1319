//! A card's sensors, from the driver's files in sysfs. They need no library and no privilege.

use std::fs;
use std::path::PathBuf;

use rocinstr_core::format::Device;
use rocinstr_core::format::card::BUS_ID;

use super::card;
use super::sys::metrics::{self, Metrics, Residencies};
use crate::gpu::sensors::{self, Reading, Sensors};
use crate::process::Error;

/// Radeon cards may say that their hottest spot throttles them while it is far cooler than this.
const HOT_CELSIUS: f64 = 90.0;

pub(crate) fn offer(device: &Device, rated_clock_mhz: f64) {
    let Some(folder) = device.property(BUS_ID).map(card::folder) else { return };
    sensors::offer(device, rated_clock_mhz, move || {
        let monitors = folder.join("hwmon");
        let monitor = fs::read_dir(&monitors).ok().and_then(|mut all| all.next()?.ok());
        let missing = || Error::Missing(format!("there is nothing in {}", monitors.display()));
        let monitor = monitors.join(monitor.ok_or_else(missing)?.file_name());
        Ok(Box::new(Files { monitor, metrics: folder.join("gpu_metrics"), residencies: None }))
    });
}

/// Each is opened for each reading, since the program may close any descriptor.
struct Files {
    monitor: PathBuf,
    metrics: PathBuf,
    /// At the last reading.
    residencies: Option<Residencies>,
}

impl Files {
    /// The first of these that the card has, divided by `per_unit`.
    fn number(&self, names: &[&str], per_unit: f64) -> Option<f64> {
        let read = |name| fs::read_to_string(self.monitor.join(name)).ok()?.trim().parse().ok();
        names.iter().find_map(read).map(|count: i64| count as f64 / per_unit)
    }

    /// The shares of the time since the last reading, by power and by heat.
    fn throttling(&mut self, now: Residencies) -> (f64, f64) {
        let before = self.residencies.replace(now).unwrap_or(now);
        let cycles = f64::from(now.all.wrapping_sub(before.all).max(1));
        let share = |now: u32, before| (f64::from(now.wrapping_sub(before)) / cycles).min(1.0);
        let by_heat = now.heat.into_iter().zip(before.heat).map(|(now, before)| share(now, before));
        (share(now.power, before.power), by_heat.fold(0.0, f64::max))
    }
}

impl Sensors for Files {
    fn read(&mut self, _: bool) -> Reading {
        let metrics = Metrics::parse(&fs::read(&self.metrics).unwrap_or_default());
        // The hottest spot, or else the edge.
        let celsius = self.number(&["temp2_input", "temp1_input"], 1e3);
        let is_cool = celsius.is_some_and(|it| it < HOT_CELSIUS);
        let by_bits = metrics.throttlers.map(|bits| {
            let bits = if is_cool { bits & !metrics::HOTSPOT_THROTTLER } else { bits };
            let any = |of: u64| f64::from(bits & of != 0);
            (any(metrics::POWER_THROTTLERS), any(metrics::THERMAL_THROTTLERS))
        });
        let (power_throttling, thermal_throttling) =
            metrics.residencies.map(|now| self.throttling(now)).or(by_bits).unzip();
        Reading {
            watts: self.number(&["power1_input", "power1_average"], 1e6),
            limit_watts: self.number(&["power1_cap"], 1e6).filter(|limit| *limit > 0.0),
            joules: metrics.energy.map(|count| count as f64 * metrics::JOULES_PER_COUNT),
            clock_mhz: self.number(&["freq1_input"], 1e6),
            memory_clock_mhz: self.number(&["freq2_input"], 1e6),
            celsius,
            power_throttling,
            thermal_throttling,
        }
    }
}
