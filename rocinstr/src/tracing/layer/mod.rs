//! The work of the `tracing` layer.

mod entered;
mod sites;
mod spans;
mod values;

use super::TracingLayer;
use crate::recording::OpenSpan;
use entered::{Entry, Key};
use rocinstr_core::writer::Extent;
use rocinstr_core::{Site, Value, recorder};
use sites::Sites;
use spans::{SpanState, Spans};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;
use values::Values;

pub struct State {
    sites: &'static Sites,
    spans: Spans,
}

impl Default for State {
    fn default() -> Self {
        Self { sites: Sites::shared(), spans: Spans::default() }
    }
}

impl State {
    #[inline(always)]
    fn key(&self, id: &Id) -> Key {
        Key { layer: self.spans.address(), id: id.into_u64() }
    }

    /// Adds a later slice to the span's call, unless the first is still open.
    #[inline(never)]
    fn exit_again<S>(&self, id: &Id, context: &Context<S>, slice: Option<Extent>, was_idle: bool)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let earlier = self.spans.with(id, context, self.sites, |span| {
            span.entries = span.entries.saturating_sub(1);
            span.call.replace(span.call?.with(slice?))
        });
        if let (Some(Some(call)), Some(slice)) = (earlier, slice) {
            recorder::lengthen(call, slice, was_idle);
        }
    }

    /// The span has no entry on this thread. It does not record, or was entered on another.
    #[cold]
    fn exit_elsewhere<S>(&self, id: &Id, context: &Context<S>)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let site = self.spans.with(id, context, self.sites, |span| {
            span.entries = span.entries.checked_sub(1)?;
            span.site
        });
        if let Some(site) = site.flatten() {
            entered::report_stray(self.key(id), site);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let (site, mut values) = (self.0.sites.find(attributes.metadata()), Values::default());
        if site.is_some() && !attributes.fields().is_empty() {
            attributes.record(&mut values);
        }
        self.0.spans.add(id, &context, SpanState::new(site, values));
    }

    fn on_record(&self, id: &Id, record: &Record, context: Context<S>) {
        // Formatting runs the user's code, so no lock or borrow is held meanwhile.
        let mut values = Values::default();
        record.record(&mut values);
        let (key, mut values) = (self.0.key(id), Some(values));
        entered::with(|entries| {
            entries.iter_mut().rfind(|entry| entry.key == key)?.late.merge(values.take()?);
            Some(())
        });
        if let Some(values) = values {
            self.0.spans.with(id, &context, self.0.sites, |span| span.values.merge(values));
        }
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        let found = self.0.spans.with(id, &context, self.0.sites, |span| {
            let site = span.site?;
            span.entries += 1;
            let is_first = std::mem::take(&mut span.is_new);
            Some((site, is_first, span.entries == 1, std::mem::take(&mut span.values)))
        });
        let Some((site, is_first, was_idle, values)) = found.flatten() else { return };
        entered::with(|entries| {
            let frame = if is_first { recorder::enter(site) } else { recorder::enter_again(site) };
            let open = frame.map(|frame| {
                if values.count() > 0 {
                    values.attach_to_innermost();
                }
                OpenSpan::start(site, frame)
            });
            let (key, late) = (self.0.key(id), Values::default());
            entries.push(Entry { key, open, is_first, was_idle, late });
        });
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        let key = self.0.key(id);
        let Some(entry) = entered::with(|entries| entered::take(entries, key)) else { return };
        let Some(entry) = entry else { return self.0.exit_elsewhere(id, &context) };
        let Entry { is_first, was_idle, .. } = entry;
        let slice = entry.stop().and_then(|frame| recorder::leave_slice(frame, is_first));
        if !is_first {
            return self.0.exit_again(id, &context, slice, was_idle);
        }
        self.0.spans.with(id, &context, self.0.sites, move |span| {
            (span.entries, span.call) = (span.entries.saturating_sub(1), slice);
        });
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let call = self.0.spans.with(&id, &context, self.0.sites, |span| span.call.take());
        call.flatten().into_iter().for_each(recorder::conclude);
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let is_on = |site: &&'static Site| recorder::is_on(site);
        let Some(site) = self.0.sites.find_event(event).filter(is_on) else { return };
        // The mark must not fall in a span that has been exited elsewhere.
        entered::with(|_| {});
        let mut values = Values::default();
        event.record(&mut values);
        let mut in_order = vec![Value::Text(""); site.info().fields.len()];
        for (index, value) in values.iter() {
            in_order.get_mut(index).into_iter().for_each(|slot| *slot = value);
        }
        recorder::mark(site, &in_order);
    }
}
