//! Settings from code, of which the mode may still change once recording has begun.

use std::ffi::OsStr;

use super::session;
use super::thread::{self, unobserved};
use crate::clock::{self, Ticks};
use crate::settings::{self, Mode, SettingError};

/// As [`settings::set`]; but the mode may be set at any time, and for a time.
pub fn set(name: &str, value: &OsStr) -> Result<(), SettingError> {
    // Setting allocates, and a traced allocator would start the recorder with it half done.
    let wanted = unobserved(|| match (settings::set(name, value), settings::switch(name, value)) {
        (Ok(()), _) => Ok(None),
        (Err(_), Some(switch)) => switch.map(Some),
        (Err(error), None) => Err(error),
    });
    let Some((mode, length)) = wanted? else { return Ok(()) };
    let Some(session) = thread::session() else {
        return if mode == Mode::Off { Ok(()) } else { Err(SettingError::NoJournal) };
    };
    unobserved(|| session.journal.switch(mode, length, clock::now()));
    thread::with_lane_if_any(|lane| lane.follow(clock::now()));
    Ok(())
}

/// The mode that holds `now`. It does not start the recorder.
#[inline]
pub fn mode(now: Ticks) -> Mode {
    session::started().map_or(Mode::Off, |session| session.journal.mode(now))
}
