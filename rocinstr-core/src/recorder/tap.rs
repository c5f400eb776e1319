//! Following events as they are recorded, for an output that cannot wait for the journal.

use super::Work;
use crate::format::{Definition, Id};
use crate::hooks::Hooks;
use crate::{Site, Value};

/// Told of each event just after it is recorded, on the thread that made it. Spans are not among
/// them: a [`Component`](crate::Component) follows those.
pub trait Tap: Sync {
    /// As [`define`](super::define).
    fn define(&self, _id: Id, _definition: &Definition) {}
    /// As [`fields`](super::fields).
    fn fields(&self, _first: usize, _values: &[Value]) {}
    /// As [`counter`](super::counter).
    fn counter(&self, _site: &'static Site, _value: f64) {}
    /// As [`mark`](super::mark).
    fn mark(&self, _site: &'static Site, _values: &[Value]) {}
    /// As [`device_work`](super::device_work).
    fn device_work(&self, _work: &Work) {}
}

static TAPS: Hooks<&'static dyn Tap> = Hooks::new();

/// Shows all later events to `tap`.
pub fn tap(tap: &'static dyn Tap) {
    TAPS.add(tap);
}

#[inline]
pub(super) fn tell(event: impl Fn(&dyn Tap)) {
    TAPS.each(|tap| event(*tap));
}
