//! The guard of an open span.

use crate::recording::OpenSpan;
use crate::{Component, Site};
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// Ties a guard to its thread, whether or not it records.
pub(crate) type ThisThread = PhantomData<*const ()>;

/// A span that is open until this is dropped. [`span!`](crate::span!) makes one.
///
/// It cannot be sent to another thread, so a future that must be `Send` cannot hold it across an
/// `.await`: use `#[trace]` or [`future!`](crate::future!) there. Spans may be dropped in any order.
/// `B` is the bundle named in the annotation.
#[must_use = "the span ends when this is dropped: bind it with `let _span = …`"]
pub struct Span<B: Component = ()> {
    open: Option<OpenSpan<B>>,
    thread: ThisThread,
}

impl<B: Component> Span<B> {
    /// False with no back end, with the mode `off`, and where the filter drops the span.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.open.is_some()
    }
}

impl<B: Component> Drop for Span<B> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(open) = &mut self.open {
            open.close();
        }
    }
}

// These would otherwise depend on the back ends' components, and so on the features.
impl<B: Component> Unpin for Span<B> {}
impl<B: Component> UnwindSafe for Span<B> {}
impl<B: Component> RefUnwindSafe for Span<B> {}

impl<B: Component> std::fmt::Debug for Span<B> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Span").field("is_recording", &self.is_recording()).finish()
    }
}

/// Opens a span with the bundle `B`.
#[inline(always)]
pub fn open<B: Component>(site: &'static Site) -> Span<B> {
    Span { open: OpenSpan::open(site), thread: PhantomData }
}

/// What `span!` gives with no back end, where there are no sites.
#[inline(always)]
pub fn unopened<B: Component>() -> Span<B> {
    Span { open: None, thread: PhantomData }
}

/// Ends the span of `kernel!` once its expression has been evaluated.
#[inline(always)]
pub fn close<B: Component, T>(span: Span<B>, value: T) -> T {
    drop(span);
    value
}
