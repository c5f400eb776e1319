//! Callbacks on HSA's calls and events, for people who write tools.
//!
//! ```
//! # use rocinstr_backends::amd::callback as hsa;
//! let allocate = hsa::Operation::from_name("hsa_amd_memory_pool_allocate").unwrap();
//! let _subscription = hsa::subscribe([allocate], |record, started| match record.phase {
//!     hsa::Phase::Enter => *started = hsa::timestamp().unwrap_or(0),
//!     _ => {
//!         let took = hsa::timestamp().unwrap_or(0) - *started;
//!         eprintln!("{:?} bytes in {took} ns", record.get("size"));
//!     }
//! });
//! ```

use std::sync::LazyLock;

pub use rocinstr_core::Value;

pub use super::agents::{Agent, agents};
pub use super::events::Operation;
pub use super::functions::Domain;
use super::subscribers::Subscribers;
pub use super::timebase::timestamp;

/// When a callback comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Before a call.
    Enter,
    /// After it, on the same thread.
    Exit,
    /// At an event.
    Event,
}

/// What a callback is told.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The call or the event.
    pub operation: Operation,
    /// When in it.
    pub phase: Phase,
    /// Unique in the process to one call or one event; a call's two phases share it.
    pub correlation: u64,
    pub(super) values: &'a [Value<'a>],
}

impl<'a> Record<'a> {
    /// A call's arguments by their C names and, at its exit, `result`; or an event's fields.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, Value<'a>)> + use<'a> {
        self.operation.site().info().fields.iter().copied().zip(self.values.iter().copied())
    }

    /// The field with this name.
    pub fn get(&self, name: &str) -> Option<Value<'a>> {
        self.fields().find(|field| field.0 == name).map(|field| field.1)
    }
}

pub(super) type Callback = dyn Fn(&Record, &mut u64) + Send + Sync;

pub(super) static SUBSCRIBERS: LazyLock<Subscribers<Box<Callback>>> =
    LazyLock::new(|| Subscribers::new(Operation::COUNT));

/// Calls `callback` for these operations, on the thread that makes them, until the result drops.
///
/// The callback's second argument is a slot that is zero at [`Phase::Enter`], and at
/// [`Phase::Exit`] is as the callback left it. A call gives a subscriber both phases or neither,
/// so a call in flight still gives its exit after the subscription has ended.
///
/// HSA calls that the callback makes are not reported. It must not ring or destroy a queue from
/// `hsa.submit`, which runs under that queue's lock. A panic in it is caught.
pub fn subscribe(
    operations: impl IntoIterator<Item = Operation>,
    callback: impl Fn(&Record, &mut u64) + Send + Sync + 'static,
) -> Subscription {
    let topics = operations.into_iter().map(|operation| operation.0.into());
    Subscription(SUBSCRIBERS.add(topics, Box::new(callback)))
}

/// Keeps a callback subscribed. `std::mem::forget` keeps it for good.
#[derive(Debug)]
#[must_use = "the subscription ends when this is dropped"]
pub struct Subscription(u64);

impl Drop for Subscription {
    fn drop(&mut self) {
        SUBSCRIBERS.remove(self.0);
    }
}

pub(super) fn has_subscribers() -> bool {
    (0..Operation::COUNT).any(|topic| SUBSCRIBERS.is_wanted(topic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_ids_lead_to_each_other() {
        for operation in Operation::all() {
            assert_eq!(Operation::from_name(operation.name()), Some(operation));
            assert_eq!(Operation::from_id(operation.id()), Some(operation));
        }
        assert_eq!(Operation::from_name("hsa_unknown"), None);
        assert_eq!(Operation::from_id(u32::MAX), None);
        let domains = [Domain::Core, Domain::Amd, Domain::Image, Domain::Event];
        assert_eq!(domains.map(|domain| domain.operations().count()), [125, 91, 14, 9]);
    }
}
