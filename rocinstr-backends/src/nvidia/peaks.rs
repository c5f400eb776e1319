//! What one multiprocessor of each architecture does in a clock.

use crate::gpu::peaks::FlopsPerClock;

/// Within an architecture, these are the rates of the quickest product. GeForce cards have half of
/// the matrix rates where they add in 32 bits.
pub(super) fn flops_per_clock(architecture: &str) -> FlopsPerClock {
    match architecture.trim_start_matches("sm_") {
        "60" => [64, 0, 128, 0, 0, 0],
        "61" | "62" => [8, 0, 256, 0, 0, 0],
        "70" => [64, 0, 128, 0, 1024, 0],
        "72" | "75" => [4, 0, 128, 0, 1024, 0],
        "80" => [64, 128, 128, 1024, 2048, 0],
        "86" => [4, 0, 256, 512, 1024, 0],
        "87" => [4, 0, 256, 1024, 2048, 0],
        "89" | "120" | "121" => [4, 0, 256, 512, 1024, 2048],
        "90" => [128, 256, 256, 2048, 4096, 8192],
        "100" => [128, 128, 256, 4096, 8192, 16384],
        "103" => [4, 0, 256, 4096, 8192, 16384],
        _ => FlopsPerClock::default(),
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
            let compute = Hardware { units, clock_mhz, flops_per_clock, ..Hardware::default() };
            Hardware { memory_bus_bits, memory_clock_mhz, transfers_per_clock: 2, ..compute }
                .peaks()
        };
        let v100 = peaks("sm_70", 80, 1530.0, 4096, 877.0);
        assert_near(v100, 900.0, [7.8, 0.0, 15.7, 0.0, 125.0, 0.0]);
        let a100 = peaks("sm_80", 108, 1410.0, 5120, 1593.0);
        assert_near(a100, 2039.0, [9.7, 19.5, 19.5, 156.0, 312.0, 0.0]);
        let l40s = peaks("sm_89", 142, 2520.0, 384, 9001.0);
        assert_near(l40s, 864.0, [1.43, 0.0, 91.6, 183.0, 362.0, 733.0]);
        assert_near(peaks("sm_999", 1, 1000.0, 8, 500.0), 1.0, [0.0; 6]);
    }
}
