//! The ledger of launches: each is counted in the mapping as it is made, and again once it has been
//! timed or dropped. What is left was in flight, however the process ends.

use super::lane::{Lane, add};
use super::node::Node;
use super::origin::Launch;
use crate::format::cell::{self, flights};
use crate::format::{Id, Mode, Ticks};
use crate::sync::own::{Ordering::Relaxed, Publish};

/// A launch that is in flight. Launches of one operation on one queue by one caller share their
/// counts, so the ledger does not grow with their number.
#[derive(Clone, Copy)]
pub struct Flight(&'static Node);

impl std::fmt::Debug for Flight {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.id.fmt(f)
    }
}

impl Lane {
    /// In mode `light`, a number that no other lane and no other stack of spans has.
    #[inline]
    #[cfg(not(all(loom, test)))]
    pub(crate) fn light_place(&self) -> Option<usize> {
        (self.is_latest_mode(Mode::Light) && !self.top.folds).then(|| self.place())
    }

    /// Notes a launch. The queue is the default where it is not known yet.
    #[inline]
    pub fn take_off(&mut self, launch: Option<Launch>, operation: Id, queue: Id) -> Option<Flight> {
        let (launch, owner) = self.owner(launch);
        // Unlike the keys of totals, the first half is odd.
        let key =
            (owner.0 | 1, cell::pair(queue.0 << 1 | u32::from(launch.is_none()), operation.0));
        let key = (key.0, key.1 as usize);
        let node = self.index.get(key).or_else(|| {
            let owner = if launch.is_some() { owner.1.0 } else { flights::UNKNOWN_OWNER };
            let fields = [(flights::OWNER, cell::pair(owner, queue.0))];
            self.insert(key, (cell::FLIGHTS, operation.0), &fields, |node| node)
        })?;
        node.cell[flights::LATEST].store(launch.map_or(self.last, |it| it.at.0), Relaxed);
        add(&node.cell[flights::MADE], 1);
        Some(Flight(node))
    }
}

impl Flight {
    #[inline]
    #[cfg(not(all(loom, test)))]
    pub(crate) fn is_in(self, journal: &super::Journal) -> bool {
        std::ptr::eq(self.0.journal, journal)
    }

    /// Notes another launch like it. Only the thread that has the lane of the first may.
    #[inline]
    pub fn take_off_again(self) {
        add(&self.0.cell[flights::MADE], 1);
    }

    /// It was timed, or counted as dropped, or turned out to give the device nothing. Call this
    /// once, from any thread of the process that launched it.
    #[inline]
    pub fn land(self) {
        let cell = self.0.cell;
        // A queue runs in order, so the launch that was seen running is the first to land.
        if cell[flights::SEEN].load(Relaxed) != 0 {
            cell[flights::SEEN].store(0, Relaxed);
        }
        cell[flights::LANDED].fetch_add(1, Publish::Landing.ordering());
    }

    /// The device says that it has not ended, and nothing is ahead of it on its queue. `since` is
    /// the earliest time known to be so. It must not land meanwhile.
    pub fn seen_running(self, since: Ticks, now: Ticks) {
        let cell = self.0.cell;
        if cell[flights::SEEN].load(Relaxed) == 0 {
            cell[flights::SINCE].store(since.min(now).0, Relaxed);
        }
        cell[flights::SEEN].store(now.0.max(1), Publish::Cell.ordering());
    }

    /// It was first on its queue when the device failed. `error` is a
    /// [`Definition::Fault`](crate::format::Definition::Fault).
    pub fn seen_faulting(self, error: Id) {
        self.0.cell[flights::FAULT].store(error.0.into(), Relaxed);
    }
}
