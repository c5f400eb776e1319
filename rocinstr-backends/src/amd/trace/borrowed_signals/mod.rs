//! Work that finishes on a signal of the program's own.
//!
//! We leave such a signal where it is, so it fires no later and keeps its timestamps. The program
//! may reuse it the moment it fires, but only through calls that we wrap: those let us read first.

pub(super) mod loans;

use std::sync::LazyLock;

use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Work};

use super::{finished, polled};
use crate::amd::sys::{Agent, Signal};
use loans::Loans;

struct Watch {
    /// The device of a kernel and the `id` of its queue; `None` for a copy.
    queue: Option<(Agent, u64)>,
    work: Work,
}

static WATCHES: LazyLock<Loans<Watch>> = LazyLock::new(Loans::new);

/// Call before the work is submitted. False if the signal does not stand for this work alone.
pub(super) fn start(signal: Signal, queue: Option<(Agent, u64)>, work: &Work) -> bool {
    signal.value() == 1 && WATCHES.open(signal.0, Watch { queue, work: *work })
}

/// For work that could not be submitted after all.
pub(super) fn cancel(signal: Signal) {
    WATCHES.close(signal.0, drop);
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
        false => recorder::lose(Lost::SignalChanged, 1),
    });
}

/// Records the work that has finished, and says how much has not.
pub(super) fn collect() -> usize {
    WATCHES.close_all(
        |signal| Signal(signal).is_done(),
        |finished| {
            finished.sort_unstable_by_key(|(_, watch)| watch.work.correlation);
            finished.iter().for_each(|(signal, watch)| watch.record(Signal(*signal)));
        },
    )
}

/// How many kernels on the agent's queues with these ids have not ended.
#[cfg(feature = "rocprofiler")]
pub(super) fn running(agent: Agent, keep: impl Fn(u64) -> bool) -> usize {
    WATCHES.count_where(|signal, watch| {
        watch.queue.is_some_and(|(on, id)| on == agent && keep(id)) && !Signal(signal).is_done()
    })
}

pub(super) fn forget() {
    WATCHES.close_all(|_| true, |_| ());
}

impl Watch {
    fn record(&self, signal: Signal) {
        let times =
            self.queue.map_or_else(|| signal.copy_times(), |(agent, _)| signal.packet_times(agent));
        finished::record(&self.work, times);
    }
}
