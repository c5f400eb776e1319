//! How values are shown to people.

use super::Cell;
use std::borrow::Cow;

/// What a value measures.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Text that may be shortened to fit.
    Name,
    /// Text that must be read whole. A terminal shows a table that ends in one as a list.
    Sentence,
    /// A word or two.
    Text,
    /// A number of things, shown in full.
    Count,
    /// Any other quantity.
    Number,
    /// A time.
    Nanoseconds,
    /// A size.
    Bytes,
    /// A part of a whole, from 0 to 1.
    Share,
    /// A relative change, where 0.2 is a fifth more.
    Change,
    /// Gigabytes (10^9 bytes) a second.
    GigabytesPerSecond,
    /// Floating-point operations a second.
    FlopsPerSecond,
    /// An energy.
    Joules,
    /// A power.
    Watts,
    /// A clock's rate.
    Megahertz,
}

impl Unit {
    /// Whether its values are read from the left.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Name | Self::Sentence | Self::Text)
    }

    /// The value as people read it, safe to print.
    pub fn show(self, cell: &Cell) -> String {
        match (self, cell) {
            (_, Cell::Text(text)) => printable(text).into_owned(),
            (_, Cell::AtLeast(value)) => format!("≥ {}", self.of(*value as f64)),
            (_, Cell::Quantity(value, unit)) => unit.of(*value),
            (Self::Text, Cell::Integer(id)) => id.to_string(),
            (Self::Count, Cell::Integer(count)) => grouped(*count),
            _ => cell.number().map_or_else(String::new, |value| self.of(value)),
        }
    }

    /// A share as a sentence gives it, in whole percent.
    pub fn percent(share: f64) -> String {
        format!("{:.0}%", share * 100.0)
    }

    /// A number in this unit, to three significant digits.
    pub fn of(self, value: f64) -> String {
        match self {
            Self::Nanoseconds => scaled(value, 1e3, &[" ns", " µs", " ms", " s"]),
            Self::Bytes => scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"]),
            Self::GigabytesPerSecond => format!("{} GB/s", significant(value)),
            Self::FlopsPerSecond => {
                scaled(value, 1e3, &[" ", " k", " M", " G", " T", " P"]) + "FLOP/s"
            }
            Self::Joules => scaled(value, 1e3, &[" J", " kJ", " MJ", " GJ"]),
            Self::Watts => scaled(value, 1e3, &[" W", " kW"]),
            Self::Megahertz => format!("{} MHz", grouped(value.round() as u64)),
            Self::Share => format!("{:.1}%", value * 100.0),
            Self::Change => format!("{:+.1}%", value * 100.0),
            Self::Count => grouped(value as u64),
            Self::Name | Self::Sentence | Self::Text | Self::Number => {
                scaled(value, 1e3, &["", "k", "M", "G", "T", "P"])
            }
        }
    }
}

fn scaled(mut value: f64, step: f64, suffixes: &[&str]) -> String {
    if value.abs() < step && value.fract() == 0.0 {
        return format!("{value}{}", suffixes[0]);
    }
    let mut scale = 0;
    while value.abs() >= step - 0.5 && scale + 1 < suffixes.len() {
        value /= step;
        scale += 1;
    }
    significant(value) + suffixes[scale]
}

fn significant(value: f64) -> String {
    match value.abs() {
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        0.0 | 0.1.. => format!("{value:.2}"),
        0.001.. => format!("{value:.4}"),
        _ => format!("{value:.1e}"),
    }
}

fn grouped(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// Whether a character would steer a terminal, or break or reorder a line.
pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with each such character spelt out as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    text.chars()
        .map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_at_every_border() {
        let times =
            [0.0, 999.0, 1000.0, 9_996.0, 999_600.0, 7.2e12].map(|ns| Unit::Nanoseconds.of(ns));
        assert_eq!(times, ["0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "7200 s"]);
        assert_eq!(Unit::Bytes.of(1536.0), "1.50 KiB");
        assert_eq!(Unit::FlopsPerSecond.of(6.7e13), "67.0 TFLOP/s");
        assert_eq!(Unit::Number.of(-0.00042), "-4.2e-4");
        assert_eq!(Unit::Count.show(&Cell::Integer(1_002_003)), "1,002,003");
    }
}
