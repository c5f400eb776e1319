//! What is kept about a span from its creation until it closes.
//!
//! The subscriber's extensions would do, but cost more than the rest of a span. Few spans are alive
//! at once in most programs, so they are kept in a small table, and only the others use extensions.

use super::sites::Sites;
use super::values::Values;
use rocinstr_core::Site;
use rocinstr_core::writer::Extent;
use tracing_core::Subscriber;
use tracing_core::span::Id;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;
use try_lock::{Locked, TryLock};

const SLOT_BITS: u32 = 8;

#[derive(Default)]
pub struct SpanState {
    /// `None` if the span does not record.
    pub site: Option<&'static Site>,
    /// For its next slice.
    pub values: Values,
    /// Once its first slice has ended.
    pub call: Option<Extent>,
    /// How many times it is entered now, over all threads.
    pub entries: u32,
    /// It has never been entered.
    pub is_new: bool,
}

impl SpanState {
    #[inline(always)]
    pub fn new(site: Option<&'static Site>, values: Values) -> Self {
        Self { site, values, call: None, entries: 0, is_new: true }
    }
}

/// A span that has closed stays until another needs its slot.
type Kept = (Option<Id>, SpanState);

/// On a cache line of its own. A span takes the lock three times, and a `Mutex` costs twice as much.
#[derive(Default)]
#[repr(align(64))]
struct Slot(TryLock<Kept>);

impl Slot {
    /// `None` if the lock stays taken, as it may in a forked child.
    #[cold]
    fn wait(&self) -> Option<Locked<'_, Kept>> {
        (0..1000).find_map(|_| {
            std::thread::yield_now();
            self.0.try_lock()
        })
    }
}

pub struct Spans(Box<[Slot; 1 << SLOT_BITS]>);

impl Default for Spans {
    fn default() -> Self {
        Self(Box::new(std::array::from_fn(|_| Slot::default())))
    }
}

/// The registry counts the reuse of a place in an id's top bits. This is the rest.
#[inline(always)]
fn place(id: &Id) -> u64 {
    id.into_u64() << 13
}

impl Spans {
    /// No other layer that is alive has the same.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    #[inline(always)]
    fn slot(&self, id: &Id) -> Option<Locked<'_, Kept>> {
        let hash = place(id).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &self.0[(hash >> (64 - SLOT_BITS)) as usize];
        slot.0.try_lock().or_else(|| slot.wait())
    }

    #[inline(always)]
    pub fn add<S>(&self, id: &Id, context: &Context<S>, state: SpanState)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let has_closed = |old: &Id| place(old) == place(id) || !context.exists(old);
        if let Some(mut slot) = self.slot(id)
            && slot.0.as_ref().is_none_or(has_closed)
        {
            *slot = (Some(id.clone()), state);
        } else {
            add_extension(id, context, state);
        }
    }

    /// Runs `work`, which must be brief, on the span's state. `None` if there is no such span.
    #[inline(always)]
    pub fn with<S, T>(
        &self,
        id: &Id,
        context: &Context<S>,
        sites: &Sites,
        work: impl FnOnce(&mut SpanState) -> T,
    ) -> Option<T>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        if let Some((Some(owner), state)) = self.slot(id).as_deref_mut()
            && owner == id
        {
            return Some(work(state));
        }
        with_extension(id, context, sites, work)
    }
}

#[cold]
#[inline(never)]
fn add_extension<S>(id: &Id, context: &Context<S>, state: SpanState)
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    if let Some(span) = context.span(id) {
        span.extensions_mut().replace(state);
    }
}

#[cold]
#[inline(never)]
fn with_extension<S, T>(
    id: &Id,
    context: &Context<S>,
    sites: &Sites,
    work: impl FnOnce(&mut SpanState) -> T,
) -> Option<T>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let span = context.span(id)?;
    let mut extensions = span.extensions_mut();
    // The span is older than the layer.
    if extensions.get_mut::<SpanState>().is_none() {
        extensions.insert(SpanState::new(sites.find(span.metadata()), Values::default()));
    }
    extensions.get_mut().map(work)
}
