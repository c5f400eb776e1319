//! An open span: its frame in the recorder, which is its wall clock, and its running components.

use rocinstr_core::recorder::{self, Frame};
use rocinstr_core::{Component, Site};

/// The components of every span, beside its annotation's bundle `B`. A back end that follows spans
/// adds its own here, as `()` where its feature is off.
pub type Components<B> = (B,);

pub struct OpenSpan<B> {
    frame: Frame,
    components: Components<B>,
}

impl<B: Component> OpenSpan<B> {
    #[inline(always)]
    pub fn open(site: &'static Site) -> Option<Self> {
        let frame = recorder::enter(site)?;
        Some(Self { frame, components: Component::start(site) })
    }

    #[inline(always)]
    pub fn close(self) {
        self.components.stop();
        recorder::leave(self.frame);
    }
}
