//! The work of the `tracing` layer.

mod pending;
mod sites;
mod values;

use super::TracingLayer;
use crate::recording::OpenSpan;
use pending::{Pending, PendingSpans};
use rocinstr_core::{Value, recorder};
use sites::Sites;
use std::cell::RefCell;
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;
use values::Values;

#[derive(Default)]
pub struct State {
    sites: Sites,
    pending: PendingSpans,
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
#[inline(always)]
fn with_entered<T>(work: impl FnOnce(&mut Vec<Entry>) -> Option<T>) -> Option<T> {
    ENTERED.try_with(|entered| work(&mut *entered.try_borrow_mut().ok()?)).ok()?
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let (site, mut values) = (self.0.sites.find(attributes.metadata()), Values::default());
        if site.is_some() && !attributes.fields().is_empty() {
            attributes.record(&mut values);
        }
        self.0.pending.add(id, &context, Pending { site, is_first: true, values });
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
        if let Some(values) = values {
            self.0.pending.record(id, &context, values, |metadata| self.0.sites.find(metadata));
        }
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        let pending = self.0.pending.take(id, &context, |metadata| self.0.sites.find(metadata));
        let Some(Pending { site: Some(site), is_first, values }) = pending else { return };
        with_entered(|entered| {
            let frame = if is_first { recorder::enter(site) } else { recorder::enter_again(site) }?;
            values.attach_to_innermost();
            let open = OpenSpan::start(site, frame);
            entered.push(Entry { id: id.clone(), open, is_first, late: Values::default() });
            Some(())
        });
    }

    fn on_exit(&self, id: &Id, _: Context<S>) {
        let entry = with_entered(|entered| {
            let index = entered.iter().rposition(|entry| entry.id == *id)?;
            if index + 1 < entered.len() {
                entered[index..].rotate_left(1);
            }
            entered.pop()
        });
        let Some(Entry { open, is_first, late, .. }) = entry else { return };
        let frame = open.stop();
        if late.count() > 0 {
            if recorder::nesting(frame).innermost {
                late.attach_to_innermost();
            } else {
                recorder::lose(
                    "late fields of tracing spans exited out of order",
                    late.count() as u64,
                );
            }
        }
        if is_first { recorder::leave(frame) } else { recorder::leave_again(frame) }
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let Some(site) = self.0.sites.find(event.metadata()).filter(|site| recorder::is_on(site))
        else {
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
