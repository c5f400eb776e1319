//! Waiting for a device for as long as it makes progress.

use std::thread;
use std::time::{Duration, Instant};

/// Follows a count of unfinished kernels.
pub struct Watch {
    began: Instant,
    progressed: Instant,
    unfinished: usize,
}

impl Watch {
    pub fn new() -> Self {
        let began = Instant::now();
        Self { began, progressed: began, unfinished: usize::MAX }
    }

    /// How long it is since the count last fell.
    pub fn stalled_for(&mut self, unfinished: usize) -> Duration {
        if std::mem::replace(&mut self.unfinished, unfinished) > unfinished {
            self.progressed = Instant::now();
        }
        self.progressed.elapsed()
    }

    /// Counts no time so far as a stall.
    pub fn restart(&mut self) {
        self.progressed = Instant::now();
    }

    /// Sleeps until the next look, which comes sooner in a wait that has been short.
    pub fn pause(&self) {
        let (shortest, longest) = (Duration::from_micros(20), Duration::from_millis(1));
        thread::sleep((self.began.elapsed() / 8).clamp(shortest, longest));
    }
}
