//! Which work a device is at: what hangs, if it never ends, and what is to blame for a fault.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rocinstr_core::format::Id;

use super::borrowed_signals::{self, Watch};
use super::{agents, queues};
use crate::amd::sys::Agent;
use crate::gpu::ledger::{self, Unfinished};

/// Whose work failed.
#[derive(Clone, Copy)]
pub(super) enum Scope {
    Device(Agent),
    /// By its `id`.
    Queue(u64),
}

/// Call it just after collecting what has finished, as [`note_fault`] too.
pub(super) fn note_running() {
    each_running(|_, _, running| ledger::note_running([running]));
}

pub(super) fn note_fault(scope: Scope, error: &str) {
    let mut suspects = Vec::new();
    each_running(|agent, queue, running| {
        let is_suspect = match scope {
            Scope::Device(failed) => agent == failed,
            Scope::Queue(failed) => queue == Some(failed),
        };
        suspects.extend(is_suspect.then_some(running));
    });
    let agent = match scope {
        Scope::Device(agent) => Some(agent),
        Scope::Queue(id) => queues::all().iter().find(|it| it.number == id).map(|it| it.agent),
    };
    ledger::note_fault(agent.and_then(agents::device), error, suspects);
}

/// Visits the first unfinished work of each queue and copy engine, with its device and its queue's
/// `id`, unless that work waits for another's. It cannot be recorded meanwhile.
fn each_running(mut visit: impl FnMut(Agent, Option<u64>, Unfinished)) {
    let queues = queues::all();
    borrowed_signals::with_unfinished(|watches| {
        let mut first = BTreeMap::<Result<u64, Id>, &Watch>::new();
        for watch in watches {
            let track = || watch.launched.map(|it| it.work.queue).unwrap_or_default();
            match first.entry(watch.queue.ok_or_else(track)) {
                Entry::Occupied(known) if known.get().index < watch.index => {}
                entry => _ = entry.insert_entry(watch),
            }
        }
        let copies = first.values().filter(|it| it.queue.is_none() && !it.waits);
        for (agent, running) in copies.filter_map(|it| Some((it.agent, it.launched?.unfinished()?)))
        {
            visit(agent, None, running);
        }
        for queue in &queues {
            let watched = first.get(&Ok(queue.number)).map(|it| (it.index, it.launched));
            queue.with_running(watched, |running| visit(queue.agent, Some(queue.number), running));
        }
    });
}
