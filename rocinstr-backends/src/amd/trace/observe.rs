//! Tells the journal and the subscribers of a call or an event.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rocinstr_core::format::Lost;
use rocinstr_core::{Filter, Value, recorder, settings};

use super::callback::{Callback, Operation, Phase, Record, SUBSCRIBERS};
use super::events::EVENTS;
use super::field::Field;
use super::functions::{Class, FUNCTIONS};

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

/// Makes a call. `values` gives its arguments, followed by the result that it is given.
#[inline(always)]
pub(super) fn call<R: Field + Copy, const N: usize>(
    operation: Operation,
    class: Class,
    values: impl Fn(Value<'static>) -> [Value<'static>; N],
    call: impl FnOnce() -> R,
) -> R {
    if !is_wanted(operation) || IN_CALLBACK.get() {
        return call();
    }
    let mut audience = Audience::of(operation);
    if let Some(audience) = &mut audience {
        audience.tell(operation, Phase::Enter, &values(().field())[..N - 1]);
    }
    let frame = recorder::enter(operation.site());
    let result = call();
    // A function without a result has no field for one.
    let values = &values(result.field())[..N - usize::from(size_of::<R>() == 0)];
    if let Some(frame) = frame {
        // Programs poll with waits, which often return at once. Inlining for all would add 260 KB.
        match class {
            Class::Wait => recorder::fields_inlined(0, values),
            Class::Fast | Class::Slow | Class::Release => recorder::fields(0, values),
        }
        recorder::leave(frame);
    }
    if let Some(audience) = &mut audience {
        audience.tell(operation, Phase::Exit, values);
    }
    result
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
        SUBSCRIBERS.is_wanted(operation.0.into()).then(|| Self::gather(operation))
    }

    #[cold]
    fn gather(operation: Operation) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let correlation = NEXT.fetch_add(1, Ordering::Relaxed);
        Self { correlation, members: SUBSCRIBERS.of(operation.0.into()) }
    }

    #[cold]
    fn tell(&mut self, operation: Operation, phase: Phase, values: &[Value]) {
        let record = Record { operation, phase, correlation: self.correlation, values };
        IN_CALLBACK.set(true);
        for (callback, slot) in &mut self.members {
            // The wrapper's guard would count it as ours, and the others would not be told.
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| callback(&record, slot)))
            {
                // Dropping it could panic again.
                std::mem::forget(payload);
                recorder::lose(Lost::HsaCallbackPanic, 1);
            }
        }
        IN_CALLBACK.set(false);
    }
}
