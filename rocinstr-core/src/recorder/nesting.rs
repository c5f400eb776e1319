//! For components, and for tracers whose spans may be entered many times.

use super::thread::{with_lane_for, with_lane_if_any};
use crate::writer::{Frame, Nesting, stack_pointer};
use crate::{Site, clock};

/// An open span's place on this thread.
#[inline]
pub fn nesting(frame: Frame) -> Nesting {
    with_lane_if_any(|lane| lane.nesting(frame)).flatten().unwrap_or_default()
}

/// Starts another slice of a call that [`enter`](super::enter) has counted. End it with
/// [`leave_again`].
pub fn enter_again(site: &'static Site) -> Option<Frame> {
    if site.is_off() {
        return None;
    }
    with_lane_for(site, |lane| lane.enter_again_at(site, clock::now(), stack_pointer()))?
}

/// Ends such a slice.
pub fn leave_again(frame: Frame) {
    let now = clock::now();
    with_lane_if_any(|lane| lane.leave_again(frame, now));
}
