//! Says in the ledger which launches a device is stuck on, for every vendor.
//!
//! A back end enters each launch with [`recorder::take_off`], and calls [`recorder::land`] once it
//! has recorded or dropped it. A queue runs its work in order, so of what is left, the first on
//! each queue is what runs, or what failed.

use std::borrow::Cow;

use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::format::{Definition, Id};
use rocinstr_core::recorder::{self, Flight};

use super::queues::{MOST_DEVICES, MOST_QUEUES};

/// A launch that the device says has not ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Unfinished {
    pub flight: Flight,
    pub queue: Id,
    /// The later of its launch and the end of the work before it.
    pub since: Ticks,
}

/// Marks the first of each queue as running now. `launches` are in the order of each queue, and
/// none may land meanwhile.
pub(crate) fn note_running(launches: impl IntoIterator<Item = Unfinished>) {
    let now = clock::now();
    first_of_each_queue(launches).for_each(|first| first.flight.seen_running(first.since, now));
}

/// Records a device's failure, with the first launch of each of its queues as a suspect.
pub(crate) fn note_fault(
    device: Option<Id>,
    error: &str,
    launches: impl IntoIterator<Item = Unfinished>,
) {
    blame(device, error, first_of_each_queue(launches).map(|first| first.flight));
}

/// Records a device's failure, with all of these as suspects.
pub(crate) fn blame(device: Option<Id>, error: &str, suspects: impl Iterator<Item = Flight>) {
    if let Some(fault) =
        recorder::define(&Definition::Fault { device, error: Cow::Borrowed(error) })
    {
        suspects.for_each(|suspect| suspect.seen_faulting(fault));
    }
}

/// It allocates nothing, since a fault may be met inside the program's allocator.
fn first_of_each_queue(
    launches: impl IntoIterator<Item = Unfinished>,
) -> impl Iterator<Item = Unfinished> {
    let (mut seen, mut count) = ([Id::default(); MOST_QUEUES + MOST_DEVICES], 0);
    launches.into_iter().filter(move |launch| {
        let is_first = count < seen.len() && !seen[..count].contains(&launch.queue);
        if is_first {
            seen[count] = launch.queue;
            count += 1;
        }
        is_first
    })
}
