//! Work that the device has finished, on its way to the journal.

use rocinstr_core::format::Lost;
use rocinstr_core::hooks::Hooks;
use rocinstr_core::recorder::{self, Work};

use super::timebase;
use crate::amd::sys::Times;

/// Shown the times of all finished work.
pub(crate) static ON_TIMES: Hooks<fn(Option<Times>)> = Hooks::new();

pub(super) fn record(work: &Work, times: Option<Times>) {
    ON_TIMES.each(|see| see(times));
    match times.filter(|times| times.start <= times.end).and_then(timebase::to_ticks) {
        Some((start, end)) => recorder::device_work(&Work { start, end, ..*work }),
        None => recorder::lose(Lost::WorkUntimed, 1),
    }
}
