//! What is known of how a process ended, beyond the time of a normal exit.

use super::Journal;
use crate::format::{Ticks, header};
use crate::sync::own::Ordering::Relaxed;

impl Journal {
    /// Notes the status that the process exits with.
    pub fn mark_status(&self, status: u8) {
        self.space.header[header::STATUS].store(1 + u64::from(status), Relaxed);
    }

    /// For an importer: a process that did not exit normally lived at least until then.
    pub fn mark_alive(&self, until: Ticks) {
        self.space.header[header::SEEN_AT].store(until.0, Relaxed);
    }

    /// For an importer: that was when it died, by this signal if one is known.
    pub fn mark_death(&self, signal: Option<u8>) {
        self.space.header[header::DIED].store(1 + u64::from(signal.unwrap_or(0)), Relaxed);
    }
}
