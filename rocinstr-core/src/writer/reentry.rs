//! Calls whose tracer does not know, as a slice ends, whether another will follow.
//!
//! The first slice ends as a whole call. Each later one lengthens that call.

use std::ptr;

use super::lane::{Frame, Lane};
use super::node::Node;
use crate::format::cell::node;
use crate::format::{Interleaving, Record, Ticks, word};
use crate::sync::own::Ordering::Relaxed;

/// Where and when a slice was, or a call so far.
#[derive(Clone, Copy)]
pub struct Extent {
    node: &'static Node,
    start: u64,
    end: u64,
}

impl Extent {
    /// The call with one more slice.
    pub fn with(self, slice: Self) -> Self {
        Self { end: self.end.max(slice.end), ..self }
    }
}

impl Lane {
    /// Counts the length of a call that will have no more slices.
    #[inline]
    pub fn conclude(&mut self, call: Extent) {
        if ptr::eq(call.node.journal, self.journal) {
            self.offer_call(call.node, call.end.saturating_sub(call.start));
        }
    }

    /// Ends a slice from [`Lane::enter`] if `is_first`, or else from [`Lane::enter_again`].
    #[inline(always)]
    pub fn leave_slice(&mut self, frame: Frame, is_first: bool, now: Ticks) -> Option<Extent> {
        let open = match *self.innermost() {
            innermost if innermost.token == frame.token() => Some(innermost),
            _ => self.position(frame).map(|at| self.stack[at]),
        };
        let extent = open.map(|open| Extent { node: open.node, start: open.start(), end: 0 });
        self.close(frame, now, if is_first { word::END } else { word::PAUSE });
        extent.map(|extent| Extent { end: self.last, ..extent })
    }

    /// As [`Lane::leave_slice`], for one whose guard was dropped on another thread at `then`.
    pub fn leave_stray(&mut self, frame: Frame, is_first: bool, then: Ticks) {
        if let Some(slice) = self.leave_slice(frame, is_first, then) {
            self.note(Interleaving::Await, slice.node);
        }
    }

    /// Makes `call` last until the end of `slice`, which has just ended here. If it `was_idle`, the
    /// time between the two is its waiting.
    pub fn lengthen(&mut self, call: Extent, slice: Extent, was_idle: bool) {
        if !ptr::eq(call.node.journal, self.journal) || self.last <= call.end {
            return;
        }
        let waited = if was_idle { slice.start.saturating_sub(call.end) } else { 0 };
        // The node may be another thread's.
        call.node.cell[node::WAITING_TICKS].fetch_add(waited, Relaxed);
        self.write(&Record::Lengthened {
            node: call.node.id,
            length: self.last.saturating_sub(call.start),
            added: self.last - call.end,
            waited,
        });
    }
}
