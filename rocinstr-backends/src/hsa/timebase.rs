//! From the runtime's system clock, on which it gives device times, to the journal's ticks.

use std::sync::Mutex;

use rocinstr_core::clock::{self, Ticks};

use super::sys::{self, Times};
use super::{held, original};

/// Both clocks at one moment.
#[derive(Clone, Copy)]
struct Pair {
    system: u64,
    ticks: u64,
}

/// The line through two pairs. NTP may slew the system clock, so both are kept recent.
#[derive(Clone, Copy)]
struct Line {
    older: Pair,
    /// Takes the older pair's place once it is a second old.
    middle: Pair,
    newest: Pair,
    frequency: u64,
}

static LINE: Mutex<Option<Line>> = Mutex::new(None);

fn system(attribute: u32) -> u64 {
    // SAFETY: the runtime is up, and both attributes that we ask for are `u64`.
    sys::query(|it| unsafe { original::hsa_system_get_info(attribute, it) }).unwrap_or(0)
}

/// Nanoseconds on the runtime's system clock, the one its profiling calls use. `None` while the
/// runtime is not up.
pub fn timestamp() -> Option<u64> {
    let frequency = super::is_hooked().then(|| *held(LINE.lock())).flatten()?.frequency;
    let now = u128::from(system(sys::SYSTEM_INFO_TIMESTAMP));
    Some((now * 1_000_000_000).checked_div(frequency.into())? as u64)
}

fn read() -> Pair {
    let (ticks, system) = clock::together(|| clock::now().0, || system(sys::SYSTEM_INFO_TIMESTAMP));
    Pair { system, ticks }
}

pub(super) fn start() {
    let (pair, frequency) = (read(), system(sys::SYSTEM_INFO_TIMESTAMP_FREQUENCY));
    *held(LINE.lock()) = Some(Line { older: pair, middle: pair, newest: pair, frequency });
}

/// A start and an end that are given as [`timestamp`] gives them.
#[cfg(feature = "rocprofiler")]
pub(crate) fn from_nanoseconds(times: [u64; 2]) -> Option<Times> {
    let frequency = u128::from(held(LINE.lock()).as_ref()?.frequency);
    let [start, end] = times.map(|time| (u128::from(time) * frequency / 1_000_000_000) as u64);
    Some(Times { start, end })
}

pub(crate) fn to_ticks(times: Times) -> Option<(Ticks, Ticks)> {
    let mut line = held(LINE.lock());
    let line = line.as_mut()?;
    if !line.reaches(times.end) {
        line.extend(read());
    }
    Some((line.at(times.start), line.at(times.end)))
}

impl Line {
    /// A little way past the newest pair, the line is still as good as the pairs are.
    fn reaches(&self, time: u64) -> bool {
        let span = self.newest.system.saturating_sub(self.older.system).min(self.frequency);
        span > 0 && time <= self.newest.system + span / 16
    }

    fn extend(&mut self, pair: Pair) {
        if pair.system.saturating_sub(self.middle.system) >= self.frequency {
            (self.older, self.middle) = (self.middle, pair);
        }
        self.newest = pair;
    }

    fn at(&self, time: u64) -> Ticks {
        let Self { older, newest, .. } = self;
        let span = newest.system.saturating_sub(older.system).max(1);
        let rate = newest.ticks.saturating_sub(older.ticks) as f64 / span as f64;
        let offset = time.wrapping_sub(newest.system) as i64 as f64 * rate;
        Ticks(newest.ticks.saturating_add_signed(offset as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_follows_a_clock_that_changes_its_rate() {
        const SECOND: u64 = 1_000_000_000;
        // Three ticks a nanosecond; after a minute the system clock is slewed by 500 ppm.
        let truth = |time: u64| 77 + 3 * time + 3 * time.saturating_sub(60 * SECOND) / 2000;
        let pair = |system| Pair { system, ticks: truth(system) };
        let mut line = Line { older: pair(0), middle: pair(0), newest: pair(0), frequency: SECOND };
        for time in (1..12_000).map(|step| step * SECOND / 100) {
            if !line.reaches(time) {
                line.extend(pair(time + 1000));
            }
            let settling = (60 * SECOND..63 * SECOND).contains(&time);
            assert!(line.at(time).0.abs_diff(truth(time)) <= if settling { 120_000 } else { 3 });
        }
    }
}
