//! What follows a launch, before its work is recorded: the ledger, and the nodes of graphs.

use super::thread::{with_lane, with_lane_if_any};
use super::{Captured, Flight, Launch, Origin, attribution, session};
use crate::clock;
use crate::format::Id;

/// Enters a launch in the ledger, where it is in flight until [`land`]. The queue is the
/// default where it is not known.
#[inline]
pub fn take_off(launch: Option<Launch>, operation: Id, queue: Id) -> Option<Flight> {
    with_lane(|lane| lane.take_off(launch, operation, queue))?
}

/// In mode `light`, stands for this thread and its open spans. It reads no clock.
#[inline]
pub fn light_place() -> Option<usize> {
    with_lane_if_any(|lane| lane.light_place())?
}

/// Whether a launch that this thread has just made has the owner of any other from its place. It
/// may not if that is inferred or relayed, or has a native stack.
pub fn is_owned_by_place(launch: &Launch) -> bool {
    // The main thread works for no other.
    let is_main = || attribution::thread_site(launch.tid).is_none();
    session::started().is_some_and(|session| session.stacks.is_none())
        && (Origin::current().is_annotated() || is_main())
}

/// As [`Flight::land`]. A forked child leaves its parent's launches alone.
#[inline]
pub fn land(flight: Option<Flight>) {
    let is_own = |it: &Flight| session::started().is_some_and(|own| it.is_in(own.journal));
    if let Some(flight) = flight.filter(is_own) {
        flight.land();
    }
}

/// Notes that a launch which this thread is making runs nothing now, and becomes a graph's node.
pub fn capture(launch: Launch) -> Captured {
    with_lane(|lane| lane.capture(launch)).unwrap_or_else(|| launch.into())
}

impl Captured {
    /// The node as it is in a child graph that `adder` adds to another.
    #[must_use]
    pub fn under(&self, adder: Launch) -> Self {
        let mut joined = with_lane(|lane| lane.join(adder, self)).unwrap_or(*self);
        if let Some(stacks) = session::started().and_then(|session| session.stacks.as_ref()) {
            stacks.follow_spans(&mut joined.launch);
        }
        joined
    }

    /// The launch of the node's work, when `launcher` launches its graph.
    pub fn launched_by(&self, launcher: Launch) -> Launch {
        self.under(launcher).launch
    }

    /// As [`Captured::launched_by`], and counts the bytes and FLOPs that were stated for the node.
    /// Call it once for each time that the node runs.
    pub fn run_by(&self, launcher: Launch) -> Launch {
        let joined = self.under(launcher);
        with_lane(|lane| lane.count_stated(&joined, clock::now()));
        joined.launch
    }
}
