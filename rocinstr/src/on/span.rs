//! An open span: its frame in the recorder, which is its wall clock, and its running components.

use super::chosen::Chosen;
use rocinstr_core::recorder::{self, Frame};
use rocinstr_core::{Component, Site};
use std::any::TypeId;
use std::cell::Cell;

/// The components of every span, beside its annotation's bundle `B`. A back end that follows spans
/// adds its own here, as `()` where its feature is off.
pub type Components<B> = (Marker, Live, B, Counting);

#[cfg(feature = "markers")]
type Marker = rocinstr_backends::markers::Range;
#[cfg(not(feature = "markers"))]
type Marker = ();

#[cfg(feature = "perfetto-live")]
type Live = rocinstr_backends::live::Slice;
#[cfg(not(feature = "perfetto-live"))]
type Live = ();

#[cfg(feature = "rocprofiler")]
type Counting = rocinstr_backends::rocprofiler::Window;
#[cfg(not(feature = "rocprofiler"))]
type Counting = ();

/// Whether any of the back ends' components would do anything. They share one branch.
#[inline(always)]
#[allow(unused_variables, reason = "it depends on the features")]
fn is_followed(site: &Site) -> bool {
    let followed = false;
    #[cfg(feature = "markers")]
    let followed = followed | Marker::is_wanted();
    #[cfg(feature = "perfetto-live")]
    let followed = followed | Live::is_wanted();
    #[cfg(feature = "rocprofiler")]
    let followed = followed | Counting::is_wanted(site);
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
    #[inline(always)]
    pub fn open(site: &'static Site) -> Option<Self> {
        Some(Self::start(site, recorder::enter(site)?))
    }

    #[inline(always)]
    pub fn close(self) {
        recorder::leave(self.stop());
    }

    /// Starts the components of a span that the recorder has opened.
    #[inline(always)]
    pub fn start(site: &'static Site, frame: Frame) -> Self {
        let has_any = Chosen::may_be_any() | is_followed(site) | !is_empty::<B>();
        Self { frame, running: if has_any { Some(Running::start(site)) } else { None } }
    }

    /// Stops the components, and leaves the frame to the caller to close.
    #[inline(always)]
    pub fn stop(self) -> Frame {
        if let Some(running) = self.running {
            running.stop(self.frame);
        }
        self.frame
    }
}

#[inline(always)]
fn is_empty<B: Component>() -> bool {
    TypeId::of::<B>() == TypeId::of::<()>()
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
        if self.chosen.is_empty() && is_empty::<B>() {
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
