//! A device's peaks, from what its driver says and what its architecture does in a clock.

use rocinstr_core::format::card::{Arithmetic, Peaks};

/// The FLOPs of one compute unit in one clock, by [`Arithmetic`]; 0 for what it does not have.
pub(crate) type FlopsPerClock = [u32; Arithmetic::ALL.len()];

/// A number that is not known is 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hardware {
    /// Multiprocessors, or compute units.
    pub units: u32,
    pub clock_mhz: f64,
    pub flops_per_clock: FlopsPerClock,
    pub memory_bus_bits: u32,
    pub memory_clock_mhz: f64,
    /// How often the bus carries data in one of those clocks.
    pub transfers_per_clock: u32,
}

impl Hardware {
    pub fn peaks(&self) -> Peaks {
        let known = |peak: f64| (peak > 0.0).then_some(peak);
        let transfers = self.memory_clock_mhz * 1e6 * f64::from(self.transfers_per_clock);
        let unit_clocks = self.clock_mhz * 1e6 * f64::from(self.units);
        Peaks {
            bytes_per_second: known(transfers * f64::from(self.memory_bus_bits) / 8.0),
            flops_per_second: self.flops_per_clock.map(|it| known(unit_clocks * f64::from(it))),
        }
    }
}

/// Checks peaks against a data sheet's GB/s, and its TFLOP/s in the order of [`Arithmetic`].
#[cfg(test)]
#[track_caller]
pub(crate) fn assert_near(peaks: Peaks, gigabytes: f64, teraflops: [f64; Arithmetic::ALL.len()]) {
    let flops = peaks.flops_per_second.into_iter().zip(teraflops.map(|it| it * 1e12));
    for (ours, theirs) in flops.chain([(peaks.bytes_per_second, gigabytes * 1e9)]) {
        assert!((ours.unwrap_or(0.0) - theirs).abs() <= 0.02 * theirs, "{ours:?} is not {theirs}");
    }
}
