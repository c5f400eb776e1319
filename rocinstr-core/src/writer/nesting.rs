//! Where an open span stands, and spans that go on after they have ended once.

use super::lane::{Frame, Lane, Start};
use crate::Site;
use crate::format::{Ticks, word};

/// An open span's place on its thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Nesting {
    /// No span is open inside it.
    pub innermost: bool,
    /// It is inside another span of the same site.
    pub recursive: bool,
}

impl Lane {
    /// `None` if the frame is not open here.
    #[inline]
    pub fn nesting(&self, frame: Frame) -> Option<Nesting> {
        let at = self.position(frame)?;
        Some(Nesting { innermost: at == self.depth, recursive: self.stack[at].node.recursive })
    }

    /// Starts another slice of a call that has been counted. End it with [`Lane::leave_again`].
    #[inline]
    pub fn enter_again(&mut self, site: &'static Site, now: Ticks) -> Option<Frame> {
        self.enter_again_at(site, now, 0)
    }

    #[inline]
    pub(crate) fn enter_again_at(
        &mut self,
        site: &'static Site,
        now: Ticks,
        pointer: usize,
    ) -> Option<Frame> {
        self.start(site, now, Start { pointer, resumed: true, is_part: true })
    }

    /// Ends such a slice.
    #[inline]
    pub fn leave_again(&mut self, frame: Frame, now: Ticks) {
        self.close(frame, now, word::PAUSE);
    }
}
