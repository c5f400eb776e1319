//! The layouts of the driver's `gpu_metrics` file, as far as we read it. They are those of the
//! kernel's `kgd_pp_interface.h`, which no package installs.

use std::ops::Range;

/// The energy counter's step.
pub(crate) const JOULES_PER_COUNT: f64 = 1.0 / 65536.0;
/// In `indep_throttle_status`: the limits on power and on current.
pub(crate) const POWER_THROTTLERS: u64 = 0xffff_ffff;
/// There too: the limits on temperature, and among them that of the hottest spot.
pub(crate) const THERMAL_THROTTLERS: u64 = 0xff_ffff << 32;
pub(crate) const HOTSPOT_THROTTLER: u64 = 1 << 36;

/// What is of use in one reading of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Metrics {
    /// Before revision 1.4 its unit and width vary by chip, so it is left out.
    pub energy: Option<u64>,
    /// What holds the clock down now.
    pub throttlers: Option<u64>,
    pub residencies: Option<Residencies>,
}

/// Counts of the firmware's cycles: all, and those in which each limit held the clock down.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Residencies {
    pub all: u32,
    pub power: u32,
    /// The processor's signal, the socket, the voltage regulators and the memory.
    pub heat: [u32; 4],
}

impl Metrics {
    /// A revision that is not known, or a file that is cut short, gives nothing.
    pub fn parse(file: &[u8]) -> Self {
        let at = |offset: usize, bytes: usize| number(file, offset..offset + bytes);
        let with_residencies = |energy: usize| {
            let counts = std::array::from_fn(|index| at(energy + 16 + 4 * index, 4));
            Self { energy: at(energy, 8), residencies: residencies(counts), throttlers: None }
        };
        match file.get(2..4).unwrap_or_default() {
            [1, 3] => Self { throttlers: at(112, 8), ..Self::default() },
            [1, 4] => Self { energy: at(24, 8), ..Self::default() },
            [1, 5] => Self { energy: at(88, 8), ..Self::default() },
            [1, 6] => with_residencies(16),
            [1, 7 | 8] => with_residencies(24),
            [1, 9] => {
                const ENERGY: u64 = 7;
                const FIRST_RESIDENCY: u64 = 9;
                let value = |id| attributes(file).find(|it| it.0 == id)?.1;
                let counts = std::array::from_fn(|index| value(FIRST_RESIDENCY + index as u64));
                Self { energy: value(ENERGY), residencies: residencies(counts), throttlers: None }
            }
            _ => Self::default(),
        }
    }
}

/// In the file's order.
fn residencies(
    [all, signal, power, socket, regulators, memory]: [Option<u64>; 6],
) -> Option<Residencies> {
    let heat = [signal, socket, regulators, memory].map(|count| count.unwrap_or(0) as u32);
    Some(Residencies { all: all? as u32, power: power? as u32, heat })
}

/// The driver sets every bit of a value that it does not have.
fn number(file: &[u8], place: Range<usize>) -> Option<u64> {
    let bytes = file.get(place).filter(|bytes| bytes.iter().any(|byte| *byte != 0xff))?;
    Some(bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
}

/// From revision 1.9 on, each array of values follows a word with its type, id and length, with no
/// padding. This gives each id with its first value.
fn attributes(file: &[u8]) -> impl Iterator<Item = (u64, Option<u64>)> {
    let mut offset = 8;
    std::iter::from_fn(move || {
        let word = number(file, offset..offset + 8)?;
        let (kind, id, length) = (word >> 20 & 0xf, word >> 10 & 0x3ff, word as usize & 0x3ff);
        // Unsigned and signed types alternate, from 8 bits to 64.
        let (bytes, first) = ([1, 2, 4, 8].get(kind as usize / 2)?, offset + 8);
        offset = first + bytes * length;
        Some((id, number(file, first..first + bytes)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_attributes_is_read_in_any_order_and_cut_anywhere() {
        let mut file = vec![0, 0, 1, 9, 5, 0, 0, 0];
        // An array of three 16-bit temperatures, then two counts, the energy, and one not given.
        let attributes: [(u64, u64, &[u64]); 5] =
            [(2, 0, &[40; 3]), (4, 11, &[250]), (4, 9, &[1000]), (6, 7, &[77]), (4, 12, &[!0])];
        for (kind, id, values) in attributes {
            file.extend((1 << 24 | kind << 20 | id << 10 | values.len() as u64).to_le_bytes());
            values.iter().for_each(|it| file.extend(&it.to_le_bytes()[..1 << (kind / 2)]));
        }
        let residencies = Some(Residencies { all: 1000, power: 250, heat: [0; 4] });
        assert_eq!(
            Metrics::parse(&file),
            Metrics { energy: Some(77), residencies, throttlers: None }
        );
        for length in 0..30 {
            assert_eq!(Metrics::parse(&file[..length]), Metrics::default());
        }
    }
}
