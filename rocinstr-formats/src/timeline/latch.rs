//! Keeping a write's error until the replay ends, since the reader's calls cannot return one.

use std::ops::ControlFlow;

/// Holds the first error, passes progress on, and stops the replay once there is an error.
pub struct Latch<'a, E> {
    progress: &'a mut dyn FnMut(u64),
    error: Option<E>,
}

impl<'a, E> Latch<'a, E> {
    /// With no error yet.
    pub fn new(progress: &'a mut dyn FnMut(u64)) -> Self {
        Self { progress, error: None }
    }

    /// Whether writing may go on.
    #[inline]
    pub fn is_clear(&self) -> bool {
        self.error.is_none()
    }

    /// Keeps the error, unless there was an earlier one.
    #[inline]
    pub fn note(&mut self, result: Result<(), E>) {
        if let Err(error) = result {
            self.error.get_or_insert(error);
        }
    }

    /// What an output answers when the reader has done `bytes` more.
    pub fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        (self.progress)(bytes);
        if self.is_clear() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    /// The first error, if there was one.
    pub fn finish(self) -> Result<(), E> {
        self.error.map_or(Ok(()), Err)
    }
}
