//! Following events as they are recorded, for an output that cannot wait for the journal.

use std::sync::OnceLock;

use super::Work;
use crate::format::{Definition, Id};
use crate::{Site, Value};

/// Told of each event just after it is recorded, on the thread that made it. Spans are not among
/// them: a [`Component`](crate::Component) follows those.
pub trait Tap: Sync {
    /// As [`define`](super::define).
    fn define(&self, id: Id, definition: &Definition);
    /// As [`fields`](super::fields).
    fn fields(&self, first: usize, values: &[Value]);
    /// As [`counter`](super::counter).
    fn counter(&self, site: &'static Site, value: f64);
    /// As [`mark`](super::mark).
    fn mark(&self, site: &'static Site, values: &[Value]);
    /// As [`device_work`](super::device_work).
    fn device_work(&self, work: &Work);
}

static TAP: OnceLock<&'static dyn Tap> = OnceLock::new();

/// Shows all later events to `tap`. The first one stays.
pub fn tap(tap: &'static dyn Tap) {
    let _ = TAP.set(tap);
}

#[inline]
pub(super) fn tell(event: impl FnOnce(&dyn Tap)) {
    if let Some(tap) = TAP.get() {
        event(*tap);
    }
}
