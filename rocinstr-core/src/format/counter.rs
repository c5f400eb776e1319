//! Hardware counters and their values, in one form for every vendor.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Id, LaunchRecord, Ticks, Work};

/// A quantity that a GPU can count while a kernel runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Counter {
    /// The vendor's name, such as `SQ_WAVES`, or a portable one, such as `waves`.
    pub name: String,
    /// What it counts.
    pub description: String,
    /// Empty where the vendor names none.
    pub unit: String,
    /// How the values of several hardware units make one.
    pub reduce: Reduce,
    /// The axes of its values, outermost first. A scalar has none.
    pub dimensions: Vec<Dimension>,
}

/// One axis of a counter's values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Dimension {
    /// Such as `die`, `shader_engine` or `instance`.
    pub name: String,
    /// The number of positions.
    pub size: usize,
}

/// How the values of several hardware units make one. Append only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reduce {
    /// Events, which add up.
    #[default]
    Sum,
    /// Rates and percentages.
    Mean,
    /// Clocks that run side by side, and peaks.
    Max,
    /// Troughs.
    Min,
}

/// A counter's values for one run of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// What was counted.
    pub counter: Arc<Counter>,
    /// One for each hardware unit, laid out by [`Counter::strides`]. NaN is a unit that gave none.
    pub values: Vec<f64>,
    /// The launches that the values come from, numbered from 0 among those of the same kernel and
    /// configuration.
    pub launches: Vec<u64>,
}

/// A counted launch, as a journal stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountedRecord {
    /// The launch, which is among the device work too.
    pub work: Work<Ticks, LaunchRecord>,
    /// Its number among those of the same kernel and configuration.
    pub number: u64,
    /// Which pass it made, from 0.
    pub pass: u32,
    /// How many launches it takes to read every counter once.
    pub passes: u32,
    /// The readings that it completed.
    pub readings: Vec<ReadingRecord>,
}

/// A [`Reading`], as a journal stores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadingRecord {
    /// Its [`Counter`].
    pub counter: Id,
    /// As [`Reading::values`].
    pub values: Vec<f64>,
    /// As [`Reading::launches`].
    pub launches: Vec<u64>,
}

impl Counter {
    /// The number of values in a reading.
    pub fn units(&self) -> usize {
        self.dimensions.iter().fold(1, |units, dimension| units.saturating_mul(dimension.size))
    }

    /// For each dimension, the distance in [`Reading::values`] between neighbours along it.
    pub fn strides(&self) -> Vec<usize> {
        let size_within = |axis| self.dimensions[axis + 1..].iter().map(|d| d.size).product();
        (0..self.dimensions.len()).map(size_within).collect()
    }

    /// The dimensions as text, such as `die[8] × shader_engine[4]`.
    pub fn shape(&self) -> String {
        let axes = self.dimensions.iter().map(|axis| format!("{}[{}]", axis.name, axis.size));
        axes.collect::<Vec<_>>().join(" × ")
    }
}

impl Reduce {
    /// Makes one value of those that are not NaN; NaN if there is none.
    pub fn apply(self, values: impl IntoIterator<Item = f64>) -> f64 {
        let mut count = 0.0;
        let known = values.into_iter().filter(|value| !value.is_nan()).inspect(|_| count += 1.0);
        let reduced = known.reduce(match self {
            Self::Sum | Self::Mean => |a, b| a + b,
            Self::Max => f64::max,
            Self::Min => f64::min,
        });
        reduced.map_or(f64::NAN, |value| if self == Self::Mean { value / count } else { value })
    }

    /// `sum`, `mean`, `max` or `min`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Max => "max",
            Self::Min => "min",
        }
    }
}

impl Reading {
    /// The value for the whole device.
    pub fn value(&self) -> f64 {
        self.counter.reduce.apply(self.values.iter().copied())
    }

    /// The value of one unit, given a position on every dimension.
    pub fn at(&self, position: &[usize]) -> Option<f64> {
        let dimensions = &self.counter.dimensions;
        let inside = position.len() == dimensions.len()
            && position.iter().zip(dimensions).all(|(&at, dimension)| at < dimension.size);
        let offset = || position.iter().zip(self.counter.strides()).map(|(at, by)| at * by).sum();
        self.values.get::<usize>(inside.then(offset)?).copied().filter(|value| !value.is_nan())
    }

    /// A value for each position on the named dimension, reduced over the others.
    pub fn by(&self, dimension: &str) -> Option<Vec<f64>> {
        let axis = self.counter.dimensions.iter().position(|axis| axis.name == dimension)?;
        let (size, stride) = (self.counter.dimensions[axis].size, self.counter.strides()[axis]);
        let slice =
            |at| self.values.chunks(stride.max(1)).skip(at).step_by(size).flatten().copied();
        Some((0..size).map(|at| self.counter.reduce.apply(slice(at))).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_by_three(reduce: Reduce) -> Reading {
        let axis = |name: &str, size| Dimension { name: name.into(), size };
        let dimensions = vec![axis("die", 2), axis("shader_engine", 3)];
        let counter = Arc::new(Counter { reduce, dimensions, ..Counter::default() });
        Reading { counter, values: vec![1.0, 2.0, 3.0, 4.0, 5.0, f64::NAN], launches: vec![0] }
    }

    #[test]
    fn a_unit_without_a_value_is_not_a_zero() {
        let reductions = [Reduce::Sum, Reduce::Mean, Reduce::Max, Reduce::Min];
        assert_eq!(reductions.map(|reduce| two_by_three(reduce).value()), [15.0, 3.0, 5.0, 1.0]);
        assert!(Reduce::Sum.apply([f64::NAN]).is_nan());
    }

    #[test]
    fn values_are_found_by_position_and_by_dimension() {
        let reading = two_by_three(Reduce::Sum);
        assert_eq!(reading.counter.strides(), [3, 1]);
        assert_eq!(reading.at(&[1, 0]), Some(4.0));
        assert_eq!([&[1, 2][..], &[0, 3], &[0]].map(|at| reading.at(at)), [None; 3]);
        assert_eq!(reading.by("die").unwrap(), [6.0, 9.0]);
        assert_eq!(reading.by("shader_engine").unwrap(), [5.0, 7.0, 3.0]);
        assert_eq!(reading.by("instance"), None);
    }
}
