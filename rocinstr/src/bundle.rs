//! Components, for `bundle = (…)`.

use crate::{Component, Site};

/// The time from a span's start to its end. Every span has it, so naming it adds nothing.
#[derive(Debug)]
#[non_exhaustive]
pub struct WallClock;

impl Component for WallClock {
    fn start(_: &'static Site) -> Self {
        Self
    }

    fn stop(self) {}
}
