//! The rule that bounds a journal's streams and queues, for every vendor.
//!
//! Each has a definition and totals of its own, so a service that makes one for each request would
//! fill the journal. A new one therefore takes the definition of one that was closed. Failing that
//! it gets its own, until there are [`MOST_QUEUES`]. After that, those of a device share one.

use std::sync::Mutex;

use rocinstr_core::format::Id;
use rocinstr_core::sync::lock;

pub(super) const MOST_QUEUES: usize = 1024;
/// How many devices can have a shared queue.
pub(super) const MOST_DEVICES: usize = 256;
/// The number of a shared queue, which no vendor gives to a real one.
pub(crate) const SHARED_NUMBER: u64 = u32::MAX as u64;

/// Whether a queue's definition stands for it alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Own,
    /// Do not remember such a queue, since there may be any number of them. Ask again instead.
    Shared,
}

/// Each pair is a device and a queue.
struct Queues {
    own: usize,
    closed: Vec<(Id, Id)>,
    /// Not a `Vec`: CUDA's callbacks must not use the program's allocator.
    shared: [Option<(Id, Id)>; MOST_DEVICES],
}

static QUEUES: Mutex<Queues> = Mutex::new(Queues::new());

/// The definition for a new queue of `device`. `define` writes one, if that is needed.
pub(crate) fn open(device: Id, define: impl FnOnce(Use) -> Option<Id>) -> Option<(Id, Use)> {
    lock(&QUEUES).open(device, define)
}

/// Lets a later queue of the device have the definition of one that has been destroyed.
#[cfg(feature = "hsa")]
pub(crate) fn close(device: Id, (queue, how): (Id, Use)) {
    if how == Use::Own {
        lock(&QUEUES).closed.push((device, queue));
    }
}

impl Queues {
    const fn new() -> Self {
        Self { own: 0, closed: Vec::new(), shared: [None; MOST_DEVICES] }
    }

    fn open(&mut self, device: Id, define: impl FnOnce(Use) -> Option<Id>) -> Option<(Id, Use)> {
        if let Some(index) = self.closed.iter().position(|it| it.0 == device) {
            return Some((self.closed.remove(index).1, Use::Own));
        }
        if self.own < MOST_QUEUES {
            let queue = define(Use::Own)?;
            self.own += 1;
            return Some((queue, Use::Own));
        }
        let slot = self.shared.iter_mut().find(|slot| slot.is_none_or(|it| it.0 == device))?;
        if slot.is_none() {
            *slot = Some((device, define(Use::Shared)?));
        }
        slot.map(|(_, queue)| (queue, Use::Shared))
    }
}
