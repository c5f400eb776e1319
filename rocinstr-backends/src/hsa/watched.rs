//! Work that finishes on a signal of the program's own.
//!
//! We leave such a signal where it is, so it fires no later and keeps its timestamps. The program
//! may reuse it the moment it fires, but only through calls that we wrap: those let us read first.

use std::collections::HashMap;
use std::sync::atomic::{
    AtomicU32,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{LazyLock, Mutex};

use rocinstr_core::recorder::{self, Work};

use super::sys::{Agent, Signal};
use super::{collector, held};

struct Watch {
    /// The device of a kernel; `None` for a copy.
    agent: Option<Agent>,
    work: Work,
}

static WATCHES: LazyLock<Mutex<HashMap<Signal, Watch>>> = LazyLock::new(Mutex::default);
/// How many watched signals hash to each counter, so that most changes skip the lock. Whatever
/// orders a program's change after its own submission orders it after the count too.
static COUNTS: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

fn count(signal: Signal) -> &'static AtomicU32 {
    // Signals lie 128 bytes apart.
    &COUNTS[(signal.0 >> 7) as usize % COUNTS.len()]
}

/// Call before the work is submitted. False if the signal does not stand for this work alone.
pub(super) fn start(signal: Signal, agent: Option<Agent>, work: &Work) -> bool {
    let mut watches = held(WATCHES.lock());
    let is_sole = signal.value() == 1 && !watches.contains_key(&signal);
    if is_sole {
        watches.insert(signal, Watch { agent, work: *work });
        count(signal).fetch_add(1, Relaxed);
    }
    is_sole
}

/// For work that could not be submitted after all.
pub(super) fn cancel(signal: Signal) {
    if held(WATCHES.lock()).remove(&signal).is_some() {
        count(signal).fetch_sub(1, Release);
    }
}

/// Runs a call that writes or destroys a signal.
#[inline]
pub(super) fn change<R>(signal: Signal, change: impl FnOnce() -> R) -> R {
    if count(signal).load(Acquire) > 0 {
        settle(signal);
    }
    change()
}

fn settle(signal: Signal) {
    let mut watches = held(WATCHES.lock());
    if let Some(watch) = watches.remove(&signal) {
        match signal.is_done() {
            true => watch.record(signal),
            false => recorder::lose("kernels and copies whose signal was changed as they ran", 1),
        }
        count(signal).fetch_sub(1, Release);
    }
}

/// Records the work that has finished, and says how much has not.
pub(super) fn collect() -> usize {
    let mut watches = held(WATCHES.lock());
    let mut finished: Vec<_> = watches.extract_if(|signal, _| signal.is_done()).collect();
    finished.sort_unstable_by_key(|(_, watch)| watch.work.correlation);
    for (signal, watch) in finished {
        watch.record(signal);
        // Only now may the program's change go ahead without the lock.
        count(signal).fetch_sub(1, Release);
    }
    watches.len()
}

pub(super) fn forget() {
    held(WATCHES.lock()).clear();
    COUNTS.iter().for_each(|count| count.store(0, Relaxed));
}

impl Watch {
    fn record(&self, signal: Signal) {
        let times =
            self.agent.map_or_else(|| signal.copy_times(), |agent| signal.packet_times(agent));
        collector::record(&self.work, times);
    }
}
