//! Tells the journal and the subscribers of a call or an event.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rocinstr_core::recorder::{self, Frame};
use rocinstr_core::{Filter, Value, settings};

use super::api::FUNCTIONS;
use super::callback::{Callback, Operation, Phase, Record, SUBSCRIBERS};
use super::events::EVENTS;
use super::wrap::Class;

const SETTING: &str = "ROCINSTR_HSA_API";

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Turns off the sites that neither the default nor the setting asks for.
pub(super) fn choose() {
    let filter = Filter::new(&settings::text(SETTING).unwrap_or_default());
    let calls = FUNCTIONS.iter().map(|it| (&it.site, it.class != Class::Fast));
    for (site, default) in calls.chain(EVENTS.iter().map(|it| (&it.site, it.recorded_by_default))) {
        if filter.drops(site.name(), "") || !(default || filter.asks_for(site.name(), "")) {
            site.turn_off();
        }
    }
    let known: Vec<_> = Operation::all().map(|operation| (operation.name(), "")).collect();
    for pattern in filter.unmatched(&known) {
        recorder::say(format_args!("{SETTING}: {pattern:?} matches no HSA function or event"));
    }
}

#[inline]
pub(super) fn is_wanted(operation: Operation) -> bool {
    !operation.site().is_off() || SUBSCRIBERS.is_wanted(operation.0.into())
}

/// A call in progress.
pub(super) struct Scope {
    operation: Operation,
    frame: Option<Frame>,
    audience: Option<Audience>,
}

/// `values` are the call's arguments, and a place for its result.
pub(super) fn enter(operation: Operation, values: &[Value]) -> Scope {
    if IN_CALLBACK.get() {
        return Scope { operation, frame: None, audience: None };
    }
    let mut audience = Audience::of(operation);
    if let Some(audience) = &mut audience {
        audience.tell(operation, Phase::Enter, &values[..values.len() - 1]);
    }
    Scope { operation, frame: recorder::enter(operation.site()), audience }
}

impl Scope {
    pub fn exit(self, values: &[Value]) {
        // A function without a result has no field for one.
        let values = &values[..self.operation.site().info().fields.len()];
        if let Some(frame) = self.frame {
            recorder::fields(0, values);
            recorder::leave(frame);
        }
        if let Some(mut audience) = self.audience {
            audience.tell(self.operation, Phase::Exit, values);
        }
    }
}

pub(super) fn event(operation: Operation, values: &[Value]) {
    if !IN_CALLBACK.get() {
        recorder::mark(operation.site(), values);
        if let Some(mut audience) = Audience::of(operation) {
            audience.tell(operation, Phase::Event, values);
        }
    }
}

/// The subscribers to one call or event.
struct Audience {
    correlation: u64,
    members: Vec<(Arc<Box<Callback>>, u64)>,
}

impl Audience {
    #[inline]
    fn of(operation: Operation) -> Option<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        SUBSCRIBERS.is_wanted(operation.0.into()).then(|| Self {
            correlation: NEXT.fetch_add(1, Ordering::Relaxed),
            members: SUBSCRIBERS.of(operation.0.into()),
        })
    }

    #[cold]
    fn tell(&mut self, operation: Operation, phase: Phase, values: &[Value]) {
        let record = Record { operation, phase, correlation: self.correlation, values };
        IN_CALLBACK.set(true);
        for (callback, slot) in &mut self.members {
            // Unwinding into the runtime would abort the program.
            if panic::catch_unwind(AssertUnwindSafe(|| callback(&record, slot))).is_err() {
                recorder::lose("HSA callbacks that panicked", 1);
            }
        }
        IN_CALLBACK.set(false);
    }
}
