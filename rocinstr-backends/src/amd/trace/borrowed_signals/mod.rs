//! Work that finishes on a signal of the program's own.
//!
//! We leave such a signal where it is, so it fires no later and keeps its timestamps. The program
//! may reuse it the moment it fires, but only through calls that we wrap: those let us read first.

pub(super) mod loans;

use std::sync::LazyLock;

use rocinstr_core::format::Lost;

use super::finished::Launched;
use super::polled;
use crate::amd::sys::{Agent, Signal};
use loans::Loans;

#[derive(Clone, Copy)]
pub(super) struct Watch {
    pub agent: Agent,
    /// The `id` of a packet's queue; `None` for a copy.
    pub queue: Option<u64>,
    /// Its place on its queue, or among the copies.
    pub index: u64,
    /// `None` for a barrier, of which we only want to know whether it has been passed.
    pub launched: Option<Launched>,
    /// Whether a copy starts only after other signals.
    pub waits: bool,
}

static WATCHES: LazyLock<Loans<Watch>> = LazyLock::new(Loans::new);

/// Call before the work is submitted. False if the signal does not stand for this work alone.
pub(super) fn start(signal: Signal, watch: Watch) -> bool {
    signal.value() == 1 && WATCHES.open(signal.0, watch)
}

/// For work that could not be submitted after all.
pub(super) fn cancel(signal: Signal) {
    WATCHES.close(signal.0, |watch| watch.launched.iter().for_each(Launched::cancel));
}

/// Runs a call that writes or destroys a signal.
#[inline]
pub(super) fn change<R>(signal: Signal, change: impl FnOnce() -> R) -> R {
    settle(signal);
    polled::settle(signal);
    change()
}

fn settle(signal: Signal) {
    WATCHES.close(signal.0, |watch| match signal.is_done() {
        true => watch.record(signal),
        false => watch.launched.iter().for_each(|it| it.lose(Lost::SignalChanged)),
    });
}

/// Records the work that has finished.
pub(super) fn collect() {
    WATCHES.close_all(
        |signal| Signal(signal).is_done(),
        |finished| {
            finished.sort_unstable_by_key(|(_, watch)| watch.index);
            finished.iter().for_each(|(signal, watch)| watch.record(Signal(*signal)));
        },
    );
}

/// Shows what has not ended. None of it is recorded meanwhile.
pub(super) fn with_unfinished<R>(look: impl FnOnce(&mut dyn Iterator<Item = &Watch>) -> R) -> R {
    WATCHES.with_open(|open| {
        look(&mut open.iter().filter(|(signal, _)| !Signal(**signal).is_done()).map(|it| it.1))
    })
}

/// How many of the kernels and copies that `is_wanted` accepts have not ended.
pub(super) fn running(is_wanted: impl Fn(&Watch) -> bool) -> usize {
    with_unfinished(|all| all.filter(|it| it.launched.is_some() && is_wanted(it)).count())
}

pub(super) fn forget() {
    WATCHES.close_all(|_| true, |_| ());
}

impl Watch {
    fn record(&self, signal: Signal) {
        let Some(launched) = &self.launched else { return };
        launched.record(
            self.queue.map_or_else(|| signal.copy_times(), |_| signal.packet_times(self.agent)),
        );
    }
}
