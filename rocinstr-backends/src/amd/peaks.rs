//! What one compute unit of each architecture does in a clock, and what its memory does.

use crate::gpu::peaks::FlopsPerClock;

pub(super) fn flops_per_clock(architecture: &str) -> FlopsPerClock {
    match architecture.trim_start_matches("gfx").as_bytes() {
        b"900" | b"902" | b"90c" | [b'1', b'0', _, _] => [8, 0, 128, 0, 0, 0],
        b"906" => [64, 0, 128, 0, 0, 0],
        b"908" => [64, 0, 128, 256, 1024, 0],
        b"90a" => [128, 256, 128, 256, 1024, 0],
        [b'9', b'4', _] => [128, 256, 256, 1024, 2048, 4096],
        b"950" => [128, 128, 256, 256, 4096, 8192],
        [b'1', b'1', _, _] => [4, 0, 256, 0, 512, 0],
        [b'1', b'2', b'0', _] => [4, 0, 256, 0, 1024, 2048],
        _ => FlopsPerClock::default(),
    }
}

/// The driver gives the clock of the memory's controller, and not the kind of memory. This is 0
/// for a chip that shares the host's, whose kind varies.
pub(super) fn transfers_per_clock(architecture: &str, bus_bits: u32) -> u32 {
    const HBM2: u32 = 2;
    const HBM3: u32 = 4;
    const GDDR6: u32 = 16;
    match architecture.trim_start_matches("gfx") {
        "940" | "941" | "942" | "950" => HBM3,
        "900" | "906" | "908" | "90a" | "1011" if bus_bits >= 1024 => HBM2,
        "1010" | "1012" | "1030" | "1031" | "1032" | "1034" => GDDR6,
        "1100" | "1101" | "1102" | "1200" | "1201" => GDDR6,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::peaks::{Hardware, assert_near};

    #[test]
    fn the_peaks_are_those_of_the_data_sheets() {
        let peaks = |architecture, units, clock_mhz, memory_bus_bits, memory_clock_mhz| {
            let flops_per_clock = flops_per_clock(architecture);
            let transfers_per_clock = transfers_per_clock(architecture, memory_bus_bits);
            let compute = Hardware { units, clock_mhz, flops_per_clock, ..Hardware::default() };
            Hardware { memory_bus_bits, memory_clock_mhz, transfers_per_clock, ..compute }.peaks()
        };
        let mi210 = peaks("gfx90a", 104, 1700.0, 4096, 1600.0);
        assert_near(mi210, 1638.0, [22.6, 45.3, 22.6, 45.3, 181.0, 0.0]);
        let mi300x = peaks("gfx942", 304, 2100.0, 8192, 1300.0);
        assert_near(mi300x, 5300.0, [81.7, 163.4, 163.4, 653.7, 1307.4, 2614.9]);
        let rx7900xtx = peaks("gfx1100", 96, 2500.0, 384, 1249.0);
        assert_near(rx7900xtx, 960.0, [0.96, 0.0, 61.4, 0.0, 123.0, 0.0]);
        assert_eq!(peaks("gfx1103", 12, 2700.0, 128, 2800.0).bytes_per_second, None);
    }
}
