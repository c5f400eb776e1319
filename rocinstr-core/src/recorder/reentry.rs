//! For tracers whose spans may be entered many times, and on any thread.

use super::thread::{with_lane, with_lane_for, with_lane_if_any};
use crate::Site;
use crate::clock::{self, Ticks};
use crate::writer::{Extent, Frame, stack_pointer};

/// Starts another slice of a call that [`enter`](super::enter) has counted.
pub fn enter_again(site: &'static Site) -> Option<Frame> {
    if site.is_off() {
        return None;
    }
    with_lane_for(site, |lane| lane.enter_again_at(site, clock::now(), stack_pointer()))?
}

/// Ends a call's first slice, or one from [`enter_again`]. Give a later one to [`lengthen`] at once.
#[inline]
pub fn leave_slice(frame: Frame, is_first: bool) -> Option<Extent> {
    let now = clock::now();
    with_lane_if_any(|lane| lane.leave_slice(frame, is_first, now))?
}

/// Ends a slice whose guard was dropped on another thread at `then`, and has the report say so.
pub fn leave_stray(frame: Frame, is_first: bool, then: Ticks) {
    with_lane_if_any(|lane| lane.leave_stray(frame, is_first, then));
}

/// Makes `call` last until the end of `slice`. If it `was_idle`, it waited between the two.
pub fn lengthen(call: Extent, slice: Extent, was_idle: bool) {
    with_lane_if_any(|lane| lane.lengthen(call, slice, was_idle));
}

/// Says that `call` will have no more slices.
#[inline]
pub fn conclude(call: Extent) {
    with_lane(|lane| lane.conclude(call));
}
