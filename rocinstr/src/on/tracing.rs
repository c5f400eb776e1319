//! The work of the `tracing` layer.

use super::OpenSpan;
use crate::TracingLayer;
use crate::field::debug;
use rocinstr_core::writer::Registry;
use rocinstr_core::{Site, SiteInfo, SiteKind, Value, recorder};
use std::cell::RefCell;
use std::fmt;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// A site for each of `tracing`'s call sites.
pub struct Sites(Option<Registry<(usize, Site)>>);

impl Default for Sites {
    fn default() -> Self {
        Self(Registry::new(1024))
    }
}

impl Sites {
    /// `None` if it does not record.
    #[inline]
    fn find(&self, metadata: &'static Metadata<'static>) -> Option<&'static Site> {
        let key = std::ptr::from_ref(metadata).addr();
        let make = || Some((key, Site::new(describe(metadata))));
        let (_, site) = self.0.as_ref()?.get_or_insert(key as u64 / 8, |known| known.0 == key, make)?;
        (!site.is_off()).then_some(site)
    }
}

#[cold]
fn describe(metadata: &'static Metadata<'static>) -> SiteInfo {
    let kind = if metadata.is_span() { SiteKind::Span } else { SiteKind::Mark };
    // An event with no name of its own is called after its file and line.
    let name = if metadata.is_event() && metadata.name().starts_with("event ") {
        format!("{} {}", metadata.level(), metadata.target()).leak()
    } else {
        metadata.name()
    };
    SiteInfo {
        category: metadata.target(),
        file: metadata.file().unwrap_or_default(),
        line: metadata.line().unwrap_or_default(),
        fields: Vec::from_iter(metadata.fields().iter().map(|field| field.name())).leak(),
        ..SiteInfo::new(kind, name)
    }
}

/// The values of fields, by index, until there is a slice to put them on.
#[derive(Default)]
struct Values(Vec<(usize, Owned)>);

enum Owned {
    Plain(Value<'static>),
    Text(String),
}

impl Values {
    fn iter(&self) -> impl Iterator<Item = (usize, Value<'_>)> {
        self.0.iter().map(|(index, value)| match value {
            Owned::Plain(value) => (*index, *value),
            Owned::Text(text) => (*index, Value::Text(text)),
        })
    }

    /// Keeps the latest, so a span that records in a loop does not grow.
    fn set(&mut self, index: usize, value: Owned) {
        match self.0.iter_mut().find(|known| known.0 == index) {
            Some((_, earlier)) => *earlier = value,
            None => self.0.push((index, value)),
        }
    }

    fn merge(&mut self, later: Self) {
        later.0.into_iter().for_each(|(index, value)| self.set(index, value));
    }

    fn attach_to_innermost(&self) {
        self.iter().for_each(|(index, value)| recorder::fields(index, &[value]));
    }
}

macro_rules! plain_values {
    ($($method:ident: $type:ty => $variant:ident;)*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.set(field.index(), Owned::Plain(Value::$variant(value)));
        }
    )*};
}

impl Visit for Values {
    plain_values! {
        record_bool: bool => Bool;
        record_i64: i64 => Int;
        record_u64: u64 => Uint;
        record_f64: f64 => Float;
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.index(), Owned::Text(value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.index(), Owned::Text(debug(value)));
    }
}

/// What the subscriber keeps for us with each span.
struct State {
    site: &'static Site,
    entered: bool,
    pending: Values,
}

/// A span that is entered on this thread.
struct Entry {
    id: Id,
    open: OpenSpan<()>,
    is_first: bool,
    /// Recorded since it was entered.
    late: Values,
}

thread_local!(static ENTERED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) });

/// `None` in a thread's last destructors, or if the allocator came back here.
#[inline]
fn with_entered<T>(work: impl FnOnce(&mut Vec<Entry>) -> Option<T>) -> Option<T> {
    ENTERED.try_with(|entered| work(&mut *entered.try_borrow_mut().ok()?)).ok()?
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let Some(site) = self.0.find(attributes.metadata()) else { return };
        let mut pending = Values::default();
        attributes.record(&mut pending);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(State { site, entered: false, pending });
        }
    }

    fn on_record(&self, id: &Id, record: &Record, context: Context<S>) {
        // Formatting runs the user's code, so no lock or borrow is held meanwhile.
        let mut values = Values::default();
        record.record(&mut values);
        let mut values = Some(values);
        with_entered(|entered| {
            entered.iter_mut().rfind(|entry| entry.id == *id)?.late.merge(values.take()?);
            Some(())
        });
        if let (Some(values), Some(span)) = (values, context.span(id))
            && let Some(state) = span.extensions_mut().get_mut::<State>()
        {
            state.pending.merge(values);
        }
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let take = |state: &mut State| {
            let is_first = !std::mem::replace(&mut state.entered, true);
            (state.site, is_first, std::mem::take(&mut state.pending))
        };
        let Some((site, is_first, pending)) = span.extensions_mut().get_mut().map(take) else {
            return;
        };
        with_entered(|entered| {
            let frame = if is_first { recorder::enter(site) } else { recorder::enter_again(site) }?;
            pending.attach_to_innermost();
            let open = OpenSpan::start(site, frame);
            entered.push(Entry { id: id.clone(), open, is_first, late: Values::default() });
            Some(())
        });
    }

    fn on_exit(&self, id: &Id, _: Context<S>) {
        let entry = with_entered(|entered| {
            let index = entered.iter().rposition(|entry| entry.id == *id)?;
            Some(entered.remove(index))
        });
        let Some(Entry { open, is_first, late, .. }) = entry else { return };
        let frame = open.stop();
        if !late.0.is_empty() {
            if recorder::nesting(frame).innermost {
                late.attach_to_innermost();
            } else {
                recorder::lose("late fields of tracing spans exited out of order", late.0.len() as u64);
            }
        }
        if is_first { recorder::leave(frame) } else { recorder::leave_again(frame) }
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let Some(site) = self.0.find(event.metadata()).filter(|site| recorder::is_on(site)) else {
            return;
        };
        let mut values = Values::default();
        event.record(&mut values);
        let mut in_order = vec![Value::Text(""); site.info().fields.len()];
        for (index, value) in values.iter() {
            in_order.get_mut(index).into_iter().for_each(|slot| *slot = value);
        }
        recorder::mark(site, &in_order);
    }
}
