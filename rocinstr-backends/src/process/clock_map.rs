//! Between the journal's ticks and another clock of the same host.

use rocinstr_core::clock::{self, Ticks};

/// Both clocks at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Pair {
    other: u64,
    ticks: u64,
}

impl Pair {
    pub(crate) fn read(other: impl Fn() -> u64) -> Self {
        let (ticks, other) = clock::together(|| clock::now().0, other);
        Self { other, ticks }
    }
}

/// The line through two pairs. NTP may slew the other clock, so both are kept recent.
#[derive(Clone, Copy)]
pub(crate) struct Line {
    older: Pair,
    /// Takes the older pair's place once it is a second old.
    middle: Pair,
    newest: Pair,
    /// The other clock's.
    pub(crate) frequency: u64,
}

impl Line {
    pub(crate) fn new(pair: Pair, frequency: u64) -> Self {
        Self { older: pair, middle: pair, newest: pair, frequency }
    }

    /// A time of the other clock, in ticks. `read` is called if the line must be extended.
    #[cfg(feature = "hsa")]
    pub(crate) fn ticks_at(&mut self, time: u64, read: impl FnOnce() -> Pair) -> Ticks {
        Ticks(self.convert(time, |pair| (pair.other, pair.ticks), read))
    }

    /// As [`Self::ticks_at`], for a start and an end.
    #[cfg(feature = "hsa")]
    pub(crate) fn interval(
        &mut self,
        start: u64,
        end: u64,
        read: impl Fn() -> Pair,
    ) -> (Ticks, Ticks) {
        // The end first, so that both are on one line if it must be extended.
        let end = self.ticks_at(end, &read);
        (self.ticks_at(start, read), end)
    }

    /// The reverse of [`Self::ticks_at`].
    #[cfg(feature = "perfetto-live")]
    pub(crate) fn time_at(&mut self, ticks: Ticks, read: impl FnOnce() -> Pair) -> u64 {
        self.convert(ticks.0, |pair| (pair.ticks, pair.other), read)
    }

    /// `axes` gives a pair's reading of the clock that `time` is on, and then the other.
    fn convert(
        &mut self,
        time: u64,
        axes: impl Fn(Pair) -> (u64, u64),
        read: impl FnOnce() -> Pair,
    ) -> u64 {
        // A little way past the newest pair, the line is still as good as the pairs are.
        let (older, newest) = (axes(self.older).0, axes(self.newest).0);
        let seconds = self.newest.other.saturating_sub(self.older.other) / self.frequency.max(1);
        let reach = newest.saturating_sub(older) / (seconds + 1) / 16;
        if reach == 0 || time > newest + reach {
            self.extend(read());
        }
        let (older, newest) = (axes(self.older), axes(self.newest));
        let span = newest.0.saturating_sub(older.0).max(1);
        let rate = newest.1.saturating_sub(older.1) as f64 / span as f64;
        newest.1.saturating_add_signed((time.wrapping_sub(newest.0) as i64 as f64 * rate) as i64)
    }

    fn extend(&mut self, pair: Pair) {
        if pair.other.saturating_sub(self.middle.other) >= self.frequency {
            (self.older, self.middle) = (self.middle, pair);
        }
        self.newest = pair;
    }
}

#[cfg(all(test, feature = "hsa"))]
mod tests {
    use super::*;

    #[test]
    fn the_line_follows_a_clock_that_changes_its_rate() {
        const SECOND: u64 = 1_000_000_000;
        // Three ticks a nanosecond; after a minute the other clock is slewed by 500 ppm.
        let truth = |time: u64| 77 + 3 * time + 3 * time.saturating_sub(60 * SECOND) / 2000;
        let pair = |other| Pair { other, ticks: truth(other) };
        let mut line = Line::new(pair(0), SECOND);
        for time in (1..12_000).map(|step| step * SECOND / 100) {
            let ticks = line.ticks_at(time, || pair(time + 1000));
            let settling = (60 * SECOND..63 * SECOND).contains(&time);
            assert!(ticks.0.abs_diff(truth(time)) <= if settling { 120_000 } else { 3 });
        }
    }
}
