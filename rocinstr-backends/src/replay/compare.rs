//! Compares a replay's output with the recorded one.

use std::fmt;
use std::str::FromStr;

use crate::gpu::capture::error::Error;

/// The type that memory is read as, for a comparison within a tolerance.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[non_exhaustive]
pub enum Element {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    Bf16,
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
}

impl Element {
    fn size(self) -> usize {
        match self {
            Self::F16 | Self::Bf16 => 2,
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// `None` for the stub of an element at the end of a region.
    fn value(self, bytes: &[u8]) -> Option<f64> {
        Some(match self {
            Self::F16 => half(u16::from_le_bytes(bytes.try_into().ok()?)),
            Self::Bf16 => f32::from_le_bytes([0, 0, *bytes.first()?, *bytes.get(1)?]).into(),
            Self::F32 => f32::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::F64 => f64::from_le_bytes(bytes.try_into().ok()?),
        })
    }
}

fn half(bits: u16) -> f64 {
    let fraction = f64::from(bits & 0x3ff) / 1024.0;
    let magnitude = match i32::from(bits >> 10 & 0x1f) {
        0 => fraction * 2f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1.0 + fraction) * 2f64.powi(exponent - 15),
    };
    if bits >> 15 == 0 { magnitude } else { -magnitude }
}

impl FromStr for Element {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "f16" | "fp16" | "float16" | "half" => Ok(Self::F16),
            "bf16" | "bfloat16" => Ok(Self::Bf16),
            "f32" | "fp32" | "float32" | "float" => Ok(Self::F32),
            "f64" | "fp64" | "float64" | "double" => Ok(Self::F64),
            _ => Err(Error::Refused(format!("{text:?} is not one of f16, bf16, f32 and f64"))),
        }
    }
}

/// An element passes when `|replayed - recorded| <= absolute + relative * |recorded|`, or when
/// both are NaN.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// What all of memory is read as.
    pub element: Element,
    /// The share of the recorded value that an element may be off by.
    pub relative: f64,
    /// The amount that an element may be off by on top of that.
    pub absolute: f64,
}

impl Tolerance {
    fn accepts(&self, recorded: f64, replayed: f64) -> bool {
        if !recorded.is_finite() || !replayed.is_finite() {
            return recorded == replayed || (recorded.is_nan() && replayed.is_nan());
        }
        (replayed - recorded).abs() <= self.absolute + self.relative * recorded.abs()
    }
}

/// An allocation or global whose contents after the replay are not the recorded ones.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// The allocation in words: its address and size, and the argument that points into it.
    pub allocation: String,
    /// Its address in the recorded program.
    pub address: u64,
    /// The offset in bytes of the first difference.
    pub first_offset: u64,
    /// How many bytes differ, or how many elements are outside the tolerance.
    pub count: u64,
    /// The recorded and the replayed value at the first difference, under a tolerance.
    pub values: Option<(f64, f64)>,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { allocation, first_offset, count, .. } = self;
        let unit = if self.values.is_some() { "element" } else { "byte" };
        let verb = if *count == 1 { " differs" } else { "s differ" };
        write!(f, "{allocation}: {count} {unit}{verb}, the first at offset {first_offset}")?;
        match self.values {
            Some((recorded, replayed)) => write!(f, " (recorded {recorded}, replayed {replayed})"),
            None => Ok(()),
        }
    }
}

/// The offset of each difference between two chunks, with its values under a tolerance.
pub(super) fn differences(
    recorded: &[u8],
    replayed: &[u8],
    tolerance: Option<Tolerance>,
) -> impl Iterator<Item = (usize, Option<(f64, f64)>)> {
    let size = tolerance.map_or(1, |tolerance| tolerance.element.size());
    let pairs = recorded.chunks(size).zip(replayed.chunks(size)).enumerate();
    pairs.filter(|(_, (old, new))| old != new).filter_map(move |(index, (old, new))| {
        let values = tolerance.and_then(|t| t.element.value(old).zip(t.element.value(new)));
        let accepted = tolerance.zip(values).is_some_and(|(t, (old, new))| t.accepts(old, new));
        (!accepted).then_some((index * size, values))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failing(recorded: &[f32], replayed: &[f32], relative: f64, absolute: f64) -> Vec<usize> {
        let bytes =
            |values: &[f32]| values.iter().flat_map(|v| v.to_le_bytes()).collect::<Vec<_>>();
        let tolerance = Some(Tolerance { element: Element::F32, relative, absolute });
        differences(&bytes(recorded), &bytes(replayed), tolerance).map(|(at, _)| at / 4).collect()
    }

    #[test]
    fn a_tolerance_is_relative_plus_absolute() {
        let (recorded, replayed) = ([1000.0, 1e-6, 0.0, 1.0], [1000.5, 2e-6, -0.0, 1.01]);
        assert_eq!(failing(&recorded, &replayed, 1e-3, 0.0), [1, 3]);
        assert_eq!(failing(&recorded, &replayed, 0.0, 0.02), [0]);
    }

    #[test]
    fn no_tolerance_excuses_a_nan_or_an_infinity() {
        let recorded = [1.0, f32::NAN, f32::INFINITY, f32::INFINITY, f32::NAN];
        let replayed = [f32::NAN, 1.0, 1.0, f32::NEG_INFINITY, -f32::NAN];
        assert_eq!(failing(&recorded, &replayed, 1e9, 1e9), [0, 1, 2, 3]);
    }

    #[test]
    fn each_type_is_decoded_as_itself() {
        assert_eq!(Element::F16.value(&[0, 0x3e]), Some(1.5));
        let extremes = [2f64.powi(-24), -65504.0, f64::NEG_INFINITY];
        assert!([1, 0xfbff, 0xfc00].map(half) == extremes && half(0x7e00).is_nan());
        assert_eq!(Element::Bf16.value(&[0xc0, 0x3f]), Some(1.5));
        assert_eq!(" Double ".parse::<Element>().unwrap().value(&1.5f64.to_le_bytes()), Some(1.5));
    }
}
