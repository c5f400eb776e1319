//! A GPU's counter registers.
//!
//! Waves and floating-point instructions are true counts, dealt evenly over the units. As on
//! hardware they belong to the GPU and not to a queue: every kernel that runs while they are on is
//! in them. Any other counter reads a made-up number from its unit and its event.

use std::sync::{Mutex, MutexGuard};

use crate::chip::{Chip, Gpu};

// Registers.
const UNIT_INDEX: u32 = 0xc200;
const CONTROL: u32 = 0xd808;
const FIRST_SHADER_SELECT: u32 = 0xd9c0;
const FIRST_SHADER_VALUE: u32 = 0xd1c0;
const SHADER_COUNTERS: usize = 16;
const FIRST_CACHE_SELECT: u32 = 0xdb80;
const FIRST_CACHE_VALUE: u32 = 0xd380;

// Events.
const WAVES: u32 = 4;
const ALL_READS_ON_GFX12: u32 = 140;

// States in `CONTROL`.
const RESET: u32 = 0;
const COUNTING: u32 = 1;

/// The one single-precision instruction that each wave of a kernel runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Add,
    Multiply,
    MultiplyAdd,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Work {
    pub waves: u64,
    pub arithmetic: Option<Arithmetic>,
}

pub struct Counters {
    is_counting: bool,
    unit_index: u32,
    shader_events: [u32; SHADER_COUNTERS],
    cache_events: [u32; 4],
    running: Vec<Work>,
    /// What has run since the last reset, while counting.
    counted: Vec<Work>,
}

pub fn of(gpu: Gpu) -> MutexGuard<'static, Counters> {
    static COUNTERS: [Mutex<Counters>; 2] = [const {
        Mutex::new(Counters {
            is_counting: false,
            unit_index: 0,
            shader_events: [0; SHADER_COUNTERS],
            cache_events: [0; 4],
            running: Vec::new(),
            counted: Vec::new(),
        })
    }; 2];
    COUNTERS[gpu.0].lock().unwrap()
}

impl Counters {
    pub fn begin(&mut self, work: Work) {
        self.running.push(work);
        if self.is_counting {
            self.counted.push(work);
        }
    }

    pub fn end(&mut self, work: Work) {
        let at = self.running.iter().position(|it| *it == work).expect("it began");
        self.running.swap_remove(at);
    }

    pub fn write(&mut self, register: u32, value: u32) {
        if register == UNIT_INDEX {
            self.unit_index = value;
        } else if register == CONTROL {
            let state = value & 0xf;
            if state == RESET {
                self.counted.clear();
            } else if state == COUNTING && !self.is_counting {
                self.counted.extend(&self.running);
            }
            self.is_counting = state == COUNTING;
        } else if let Some(event) =
            self.shader_events.get_mut(register.wrapping_sub(FIRST_SHADER_SELECT) as usize)
        {
            *event = value & 0x1ff;
        } else if let offset @ (0 | 2 | 4..=6) = register.wrapping_sub(FIRST_CACHE_SELECT) {
            // The last one is at 5, or on gfx12 at 6.
            self.cache_events[offset.div_ceil(2) as usize] = value & 0x3ff;
        }
    }

    pub fn read(&self, chip: &Chip, die: u32, register: u32) -> u32 {
        // A counter's upper half.
        if register % 2 == 1 {
            return 0;
        }
        // Each field has a bit that addresses all units at once.
        let field = |shift: u32, all: u32| match self.unit_index >> all & 1 {
            0 => self.unit_index >> shift & 0xff,
            _ => 0,
        };
        let (engine, array, instance) = (field(16, 31), field(8, 29), field(0, 30));
        let offset = |first: u32| (register & 0xffff).wrapping_sub(first) as usize;
        // Radeons use only every other select register.
        let slot = offset(FIRST_SHADER_VALUE) / if chip.is_radeon() { 1 } else { 2 };
        let shader_event = self.shader_events.get(slot);
        let Some(total) = shader_event.and_then(|&event| self.true_count(chip, event)) else {
            let event = shader_event.or(self.cache_events.get(offset(FIRST_CACHE_VALUE) / 2));
            let base = match event {
                None => 1_000_000,
                // A count of all reads is at least the sum of those of each size.
                Some(&ALL_READS_ON_GFX12) if shader_event.is_none() => 2_000_000,
                Some(event) => 100_000_000 / (100 + event),
            };
            return base + 10_000 * die + 1_000 * engine + 500 * array + instance;
        };
        // Instinct chips count by shader engine, and Radeons by pair of compute units.
        let (unit, units) = if chip.is_radeon() {
            let array = engine * chip.arrays_per_engine + array;
            (array * chip.units_per_array / 2 + instance / 4, chip.units / 2)
        } else {
            (die * chip.engines / chip.dies + engine, chip.engines)
        };
        (total / u64::from(units)) as u32 + u32::from(u64::from(unit) < total % u64::from(units))
    }

    /// The whole GPU's count of a shader event, if the rig models it.
    fn true_count(&self, chip: &Chip, event: u32) -> Option<u64> {
        let waves_with = |arithmetic| {
            let kernels = self.counted.iter().filter(|it| it.arithmetic == Some(arithmetic));
            kernels.map(|it| it.waves).sum()
        };
        let counts_arithmetic = (9_00_10..10_00_00).contains(&chip.version);
        // The numbers are those of rocprofiler-sdk's `counter_defs.yaml`.
        match event {
            WAVES => Some(self.counted.iter().map(|it| it.waves).sum()),
            _ if !counts_arithmetic => None,
            31 => Some(waves_with(Arithmetic::Add)),
            32 => Some(waves_with(Arithmetic::Multiply)),
            33 => Some(waves_with(Arithmetic::MultiplyAdd)),
            // Other precisions, and the matrix cores.
            27..=38 | 42..=51 => Some(0),
            52..=55 if chip.dies > 1 => Some(0),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_that_overlaps_the_counting_is_in_the_count() {
        let (gpu, kernel) = (Gpu(0), |waves| Work { waves, arithmetic: None });
        let (chip, mut counters) = (gpu.chip(), of(gpu));
        let [before, already_running, counted, beside, after] =
            [1, 10, 100, 1000, 10_000].map(kernel);
        counters.begin(before);
        counters.end(before);
        counters.begin(already_running);
        counters.write(FIRST_SHADER_SELECT, WAVES);
        counters.write(CONTROL, RESET);
        counters.write(CONTROL, COUNTING);
        counters.begin(counted);
        counters.begin(beside);
        // Stopped, which keeps the values.
        counters.write(CONTROL, 2);
        counters.begin(after);
        assert_eq!(counters.true_count(chip, WAVES), Some(1110));
    }
}
