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

pub struct OpenSpan<B> {
    frame: Frame,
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
        Self { frame, chosen: Chosen::start::<B>(site), components: Component::start(site) }
    }

    /// Stops the components, and leaves the frame to the caller to close.
    #[inline(always)]
    pub fn stop(self) -> Frame {
        let frame = self.frame;
        if self.chosen.is_empty() && TypeId::of::<B>() == TypeId::of::<()>() {
            self.components.stop();
        } else {
            self.stop_measuring();
        }
        frame
    }

    #[inline(never)]
    fn stop_measuring(self) {
        let recursive = recorder::nesting(self.frame).recursive;
        let target = if recursive { Target::Nowhere } else { Target::Span(self.frame) };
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
