//! What a journal says of the hardware behind a [`Device`]: which card it is, its peaks, and the
//! readings of its sensors. The first two are properties, and the readings are counters.

use std::time::Duration;

use super::Device;

/// The property that has the vendor's unique id for a device.
pub const UUID: &str = "uuid";
/// The property that has its card's PCI address, as `0000:18:00.0`.
pub const BUS_ID: &str = "bus_id";
const PEAK_BANDWIDTH: &str = "peak_bytes_per_s";

/// The category of the sensors' counters.
pub const SENSOR_CATEGORY: &str = "sensors";
/// The time from one reading of the sensors to the next.
pub const SENSOR_PERIOD: Duration = Duration::from_millis(200);

/// A kind of floating-point arithmetic, with a peak of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Arithmetic {
    /// 64 bits, on the ordinary units.
    F64,
    /// 64 bits, on the matrix units (tensor cores).
    MatrixF64,
    /// 32 bits, on the ordinary units.
    F32,
    /// 32 bits on the matrix units, as TF32 where they have that.
    MatrixF32,
    /// 16 bits of either kind, on the matrix units.
    MatrixF16,
    /// 8 bits, on the matrix units.
    MatrixF8,
}

impl Arithmetic {
    /// In the order of [`Peaks::flops_per_second`].
    pub const ALL: [Self; 6] =
        [Self::F64, Self::MatrixF64, Self::F32, Self::MatrixF32, Self::MatrixF16, Self::MatrixF8];

    /// As a report has it.
    pub fn name(self) -> &'static str {
        ["f64", "matrix_f64", "f32", "matrix_f32", "matrix_f16", "matrix_f8"][self as usize]
    }

    fn property(self) -> String {
        format!("peak_{}_flop_per_s", self.name())
    }
}

/// The most that a device can do at its top clocks, where that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Peaks {
    /// To and from its memory.
    pub bytes_per_second: Option<f64>,
    /// By [`Arithmetic`], with no gain from sparsity.
    pub flops_per_second: [Option<f64>; Arithmetic::ALL.len()],
}

impl Peaks {
    /// The properties that [`Device::peaks`] reads.
    pub fn properties(self) -> impl Iterator<Item = (String, String)> {
        let flops =
            Arithmetic::ALL.map(Arithmetic::property).into_iter().zip(self.flops_per_second);
        let all = [(PEAK_BANDWIDTH.into(), self.bytes_per_second)].into_iter().chain(flops);
        all.filter_map(|(key, peak)| Some((key, format!("{:.0}", peak?))))
    }
}

impl Device {
    /// Its peaks, as far as its back end knew them.
    pub fn peaks(&self) -> Peaks {
        let peak = |key: &str| {
            self.property(key)?.parse().ok().filter(|peak: &f64| peak.is_finite() && *peak > 0.0)
        };
        Peaks {
            bytes_per_second: peak(PEAK_BANDWIDTH),
            flops_per_second: Arithmetic::ALL.map(|it| peak(&it.property())),
        }
    }
}

/// Something that is read from a whole card, whichever processes use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Sensor {
    /// What it draws.
    Power,
    /// The most that it may draw.
    PowerLimit,
    /// What it has used since the first reading, by its own counter.
    Energy,
    /// The same for a card with no counter: the sum of its power over time.
    EstimatedEnergy,
    /// The clock of its compute units.
    Clock,
    /// The clock of its memory.
    MemoryClock,
    /// The temperature of its chip.
    Temperature,
    /// The share of the time in which a limit on power held its clock down.
    PowerThrottling,
    /// The same for a card that does not say: the time in which it drew all that it may.
    InferredPowerThrottling,
    /// The share of the time in which heat held its clock down.
    ThermalThrottling,
    /// How far below its top the clock was while it was held down; 0 at other times.
    ClockLost,
}

impl Sensor {
    /// Each with its name and unit, in the order of the variants.
    pub const ALL: [(Self, &str, &str); 11] = [
        (Self::Power, "power", "W"),
        (Self::PowerLimit, "power limit", "W"),
        (Self::Energy, "energy", "J"),
        (Self::EstimatedEnergy, "energy, estimated", "J"),
        (Self::Clock, "clock", "MHz"),
        (Self::MemoryClock, "memory clock", "MHz"),
        (Self::Temperature, "temperature", "°C"),
        (Self::PowerThrottling, "throttled by power", "%"),
        (Self::InferredPowerThrottling, "throttled by power, inferred", "%"),
        (Self::ThermalThrottling, "throttled by heat", "%"),
        (Self::ClockLost, "clock lost to throttling", "%"),
    ];

    /// What people call it.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The name of its counter, as `GPU 0 power`. `device` is a [`Device::label`].
    pub fn counter_name(self, device: &str) -> String {
        format!("{device} {}", self.name())
    }

    /// The device's label and the sensor, if a site is the counter of one.
    pub fn of<'a>(site: &'a super::SiteDefinition) -> Option<(&'a str, Self)> {
        if site.kind != crate::SiteKind::Counter || site.category != SENSOR_CATEGORY {
            return None;
        }
        let (end_of_label, _) = site.name.match_indices(' ').nth(1)?;
        let (device, name) = site.name.split_at(end_of_label);
        let (sensor, ..) = Self::ALL.into_iter().find(|it| it.1 == &name[1..])?;
        device.starts_with("GPU ").then_some((device, sensor))
    }
}
