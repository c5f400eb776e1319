//! What is kept about a span until it is next entered.
//!
//! The subscriber's extensions would do, but cost more than the rest of a span. Most spans are
//! entered once, straight after they are made, so they wait in a small table and only the others
//! use extensions.

use super::values::Values;
use rocinstr_core::Site;
use rocinstr_core::sync::lock_briefly;
use std::sync::{Mutex, MutexGuard};
use tracing_core::span::Id;
use tracing_core::{Metadata, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

const SLOT_BITS: u32 = 8;

pub struct Pending {
    /// `None` if the span does not record.
    pub site: Option<&'static Site>,
    pub is_first: bool,
    pub values: Values,
}

impl Pending {
    fn again(site: Option<&'static Site>) -> Self {
        Self { site, is_first: false, values: Values::default() }
    }
}

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Slot(Mutex<Option<(Id, Pending)>>);

pub struct PendingSpans(Box<[Slot; 1 << SLOT_BITS]>);

impl Default for PendingSpans {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| Slot::default())))
    }
}

impl PendingSpans {
    /// `None` if the lock stays taken, as it may in a forked child.
    #[inline(always)]
    fn slot(&self, id: &Id) -> Option<MutexGuard<'_, Option<(Id, Pending)>>> {
        // The registry counts reuse in an id's top bits. Without them a thread keeps to few slots.
        let hash = (id.into_u64() << 13).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let Slot(slot) = &self.0[(hash >> (64 - SLOT_BITS)) as usize];
        slot.try_lock().ok().or_else(|| lock_briefly(slot))
    }

    #[inline]
    pub fn add<S>(&self, id: &Id, context: &Context<S>, pending: Pending)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        // A span that closed without being entered has left its entry behind.
        let is_stale = |(old, _): &(Id, Pending)| old == id || !context.exists(old);
        if let Some(mut slot) = self.slot(id).filter(|slot| slot.as_ref().is_none_or(is_stale)) {
            *slot = Some((id.clone(), pending));
        } else if let Some(span) = context.span(id) {
            span.extensions_mut().replace(pending);
        }
    }

    /// Keeps values for the span's next slice.
    pub fn record<S>(
        &self,
        id: &Id,
        context: &Context<S>,
        values: Values,
        site: impl FnOnce(&'static Metadata<'static>) -> Option<&'static Site>,
    ) where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        if let Some(Some((known, pending))) = self.slot(id).as_deref_mut()
            && known == id
        {
            return pending.values.merge(values);
        }
        let Some(span) = context.span(id) else { return };
        let mut extensions = span.extensions_mut();
        let mut pending =
            extensions.remove().unwrap_or_else(|| Pending::again(site(span.metadata())));
        pending.values.merge(values);
        extensions.replace(pending);
    }

    #[inline]
    pub fn take<S>(
        &self,
        id: &Id,
        context: &Context<S>,
        site: impl FnOnce(&'static Metadata<'static>) -> Option<&'static Site>,
    ) -> Option<Pending>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let waiting = self.slot(id).and_then(|mut slot| slot.take_if(|(known, _)| known == id));
        waiting.map(|(_, pending)| pending).or_else(|| {
            let span = context.span(id)?;
            let kept = span.extensions_mut().remove();
            Some(kept.unwrap_or_else(|| Pending::again(site(span.metadata()))))
        })
    }
}
