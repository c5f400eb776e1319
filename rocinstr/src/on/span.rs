//! An open span: its frame in the recorder, which is its wall clock, and its running components.

use super::chosen::Chosen;
use rocinstr_core::recorder::{self, Frame};
use rocinstr_core::{Component, Site};
use std::cell::Cell;

/// The components of every span, beside its annotation's bundle `B`. A back end that follows spans
/// adds its own here, as `()` where its feature is off.
pub type Components<B> = (Marker, Live, B);

#[cfg(feature = "markers")]
type Marker = rocinstr_backends::markers::Range;
#[cfg(not(feature = "markers"))]
type Marker = ();

#[cfg(feature = "perfetto-live")]
type Live = rocinstr_backends::live::Slice;
#[cfg(not(feature = "perfetto-live"))]
type Live = ();

/// Whether any of the back ends' components would do anything. They share one branch.
#[inline(always)]
#[allow(unused_variables, reason = "it depends on the features")]
fn is_followed(site: &Site) -> bool {
    let followed = false;
    #[cfg(feature = "markers")]
    let followed = followed | Marker::is_wanted();
    #[cfg(feature = "perfetto-live")]
    let followed = followed | Live::is_wanted();
    followed
}

pub struct OpenSpan<B> {
    frame: Frame,
    /// Most spans have none, and the code at each site is then little more than two calls.
    running: Option<Running<B>>,
}

struct Running<B> {
    chosen: Chosen,
    components: Components<B>,
}

impl<B: Component> OpenSpan<B> {
    // These take care not to move a span about, since a debug build would call `memcpy` each time.

    #[inline(always)]
    pub fn open(site: &'static Site) -> Option<Self> {
        match recorder::enter_guarded(site) {
            Some(frame) if Self::has_components(site) => {
                Some(Self { frame, running: Some(Running::start(site)) })
            }
            Some(frame) => Some(Self { frame, running: None }),
            None => None,
        }
    }

    /// Call it once.
    #[inline(always)]
    pub fn close(&mut self) {
        self.stop_components();
        recorder::leave(self.frame);
    }

    /// Starts the components of a span that the recorder has opened.
    #[inline(always)]
    pub fn start(site: &'static Site, frame: Frame) -> Self {
        Self { frame, running: Self::has_components(site).then(|| Running::start(site)) }
    }

    /// Stops the components, and leaves the frame to the caller to close.
    #[inline(always)]
    pub fn stop(mut self) -> Frame {
        self.stop_components();
        self.frame
    }

    #[inline(always)]
    fn has_components(site: &Site) -> bool {
        !B::IS_EMPTY | Chosen::may_be_any() | is_followed(site)
    }

    #[inline(always)]
    fn stop_components(&mut self) {
        if self.running.is_some()
            && let Some(running) = self.running.take()
        {
            running.stop(self.frame);
        }
    }
}

impl<B: Component> Running<B> {
    #[cold]
    #[inline(never)]
    fn start(site: &'static Site) -> Self {
        Self { chosen: Chosen::start::<B>(site), components: Component::start(site) }
    }

    #[cold]
    #[inline(never)]
    fn stop(self, frame: Frame) {
        if self.chosen.is_empty() && B::IS_EMPTY {
            return self.components.stop();
        }
        let recursive = recorder::nesting(frame).recursive;
        let target = if recursive { Target::Nowhere } else { Target::Span(frame) };
        let _before = Restore(TARGET.replace(target));
        self.components.stop();
        self.chosen.stop();
    }
}

/// Where [`measure`] puts a value.
#[derive(Clone, Copy)]
enum Target {
    Innermost,
    /// The span whose components are stopping, which need not be the innermost.
    Span(Frame),
    /// That span is recursive: the outer call's readings include its own.
    Nowhere,
}

thread_local!(static TARGET: Cell<Target> = const { Cell::new(Target::Innermost) });

struct Restore(Target);

impl Drop for Restore {
    #[inline]
    fn drop(&mut self) {
        TARGET.set(self.0);
    }
}

/// Adds a value to the span whose components are stopping, or else to the innermost.
pub fn measure(metric: &'static Site, value: f64) {
    match TARGET.get() {
        Target::Innermost => recorder::measure(metric, value),
        Target::Span(frame) => recorder::measure_in(frame, metric, value),
        Target::Nowhere => {}
    }
}
