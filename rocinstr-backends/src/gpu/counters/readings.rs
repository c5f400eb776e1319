//! A launch's readings, as a session gives them.

use super::Reading;

/// What was counted of a kernel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Counted {
    /// The kernel's symbol.
    pub kernel: String,
    /// Its blocks (workgroups) in each dimension.
    pub grid: [u32; 3],
    /// The threads of each block.
    pub block: [u32; 3],
    /// A counter that has no value is left out.
    pub readings: Vec<Reading>,
}

impl Counted {
    /// The reading of a counter, by its name in any case; a default variant may be left out.
    pub fn reading(&self, name: &str) -> Option<&Reading> {
        let named = |shorten: fn(&str) -> &str| {
            let is_it =
                |reading: &&Reading| shorten(&reading.counter.name).eq_ignore_ascii_case(name);
            let mut found = self.readings.iter().filter(is_it);
            found.next().filter(|_| found.next().is_none())
        };
        let exact = self.readings.iter().find(|reading| reading.counter.name == name);
        exact
            .or_else(|| named(|name| name))
            .or_else(|| named(|name| name.split('.').next().unwrap_or(name)))
    }

    /// A counter's value for the whole device.
    pub fn value(&self, name: &str) -> Option<f64> {
        self.reading(name).map(Reading::value)
    }
}
