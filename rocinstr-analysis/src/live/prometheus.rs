//! Prometheus's text format, version 0.0.4.

use crate::document::printable;
use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::hash::BuildHasher;

/// Stands for all the names that are not listed.
const OTHERS: &str = "(other)";
/// A C++ kernel's name may have thousands, and each of its series repeats it.
const MOST_CHARACTERS: usize = 200;

/// A metric's name without `rocinstr_`, its type and its help.
pub type Family = (&'static str, &'static str, &'static str);

/// The samples so far. The format wants those of a family together.
#[derive(Default)]
pub struct Exposition(BTreeMap<Family, String>);

impl Exposition {
    /// `labels` are from [`label`], joined by commas.
    pub fn sample(&mut self, family: Family, suffix: &str, labels: &str, value: impl Display) {
        let (text, name) = (self.0.entry(family).or_default(), family.0);
        _ = match labels {
            "" => writeln!(text, "rocinstr_{name}{suffix} {value}"),
            _ => writeln!(text, "rocinstr_{name}{suffix}{{{labels}}} {value}"),
        };
    }

    pub fn finish(self) -> String {
        let family = |((name, kind, help), samples): (Family, String)| {
            format!("# HELP rocinstr_{name} {help}\n# TYPE rocinstr_{name} {kind}\n{samples}")
        };
        self.0.into_iter().map(family).collect()
    }
}

/// A label that is safe in a terminal too. With no name, it is that of the others. A name that has
/// to be changed gets a hash, since two series with the same labels would spoil each other.
pub fn label(key: &str, name: Option<&str>) -> String {
    let Some(name) = name else { return format!("{key}=\"{OTHERS}\"") };
    let mut value: String = printable(name).chars().take(MOST_CHARACTERS).collect();
    if value != name || name == OTHERS {
        _ = write!(value, " #{:016x}", rustc_hash::FxBuildHasher.hash_one(name));
    }
    format!("{key}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

pub fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}
