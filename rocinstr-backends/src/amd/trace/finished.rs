//! Work that has been given to a device, until it is recorded or dropped.

use rocinstr_core::clock;
use rocinstr_core::format::Lost;
use rocinstr_core::hooks::Hooks;
use rocinstr_core::recorder::{self, Flight, Work};

use super::timebase;
use crate::amd::sys::Times;
use crate::gpu::ledger::Unfinished;

/// Shown the times of all finished work.
pub(crate) static ON_TIMES: Hooks<fn(Option<Times>)> = Hooks::new();

/// Work that is in the ledger. Record it or drop it once; otherwise it stays in flight.
#[derive(Clone, Copy)]
pub(crate) struct Launched {
    pub work: Work,
    pub flight: Option<Flight>,
}

impl Launched {
    #[inline]
    pub fn new(work: Work) -> Self {
        Self { work, flight: recorder::take_off(work.launch, work.operation, work.queue) }
    }

    pub(super) fn record(&self, times: Option<Times>) {
        ON_TIMES.each(|see| see(times));
        match times.filter(|times| times.start <= times.end).and_then(timebase::to_ticks) {
            Some((start, end)) => recorder::device_work(&Work { start, end, ..self.work }),
            None => recorder::lose(Lost::WorkUntimed, 1),
        }
        recorder::land(self.flight);
    }

    pub fn lose(&self, reason: Lost) {
        recorder::lose(reason, 1);
        recorder::land(self.flight);
    }

    /// For work that the runtime refused.
    pub(super) fn cancel(&self) {
        recorder::land(self.flight);
    }

    /// For work that has just been seen not to have ended.
    pub fn unfinished(&self) -> Option<Unfinished> {
        Some(Unfinished { flight: self.flight?, queue: self.work.queue, since: clock::now() })
    }
}
