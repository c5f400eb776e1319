//! For components.

use super::thread::with_lane_if_any;
use crate::writer::{Frame, Nesting};

/// An open span's place on this thread.
#[inline]
pub fn nesting(frame: Frame) -> Nesting {
    with_lane_if_any(|lane| lane.nesting(frame)).flatten().unwrap_or_default()
}
