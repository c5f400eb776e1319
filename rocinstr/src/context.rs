//! Carrying a call stack to another thread or task.

use crate::recording::{self, Frame, Origin};
use crate::span::ThisThread;
use std::fmt;
use std::marker::PhantomData;

/// The spans that were open on some thread at some moment.
///
/// Enter it where the work is really done, and the spans opened and kernels launched there belong
/// to the functions that asked for them. It stays valid after those spans have closed. CubeCL and
/// Burn need none: the feature `cubecl` does this for their threads.
///
/// ```
/// #[rocinstr::trace]
/// fn submit() {
///     let context = rocinstr::Context::current();
///     let device_thread = std::thread::spawn(move || {
///         let _entered = context.enter();
///         // Kernels launched here count towards `submit`.
///     });
/// #   device_thread.join().unwrap();
/// }
/// # submit();
/// ```
#[derive(Clone, Copy, Default)]
pub struct Context(Origin);

impl Context {
    /// The spans open on this thread now.
    #[inline]
    pub fn current() -> Self {
        Self(Origin::current())
    }

    /// Puts this thread's work under these spans until the guard is dropped.
    #[inline]
    pub fn enter(&self) -> Entered {
        Entered { frame: self.0.enter(), thread: PhantomData }
    }

    /// Runs a job of a thread pool under these spans. If the thread took the job while it was
    /// waiting inside other spans, as rayon's do, those pause meanwhile and are not charged for it.
    ///
    /// ```
    /// # fn left() {} fn right() {}
    /// # mod rayon { pub fn join(a: impl FnOnce(), b: impl FnOnce()) { a(); b() } }
    /// let context = rocinstr::Context::current();
    /// rayon::join(|| context.run(left), || context.run(right));
    /// ```
    #[inline]
    pub fn run<T>(&self, job: impl FnOnce() -> T) -> T {
        let _entered = self.take_over();
        job()
    }

    #[inline]
    pub(crate) fn take_over(&self) -> Entered {
        Entered { frame: self.0.take_over(), thread: PhantomData }
    }

    /// Enters the context at every poll of `future`, so that a spawned task belongs to the function
    /// that spawned it.
    #[inline]
    pub fn wrap<F: IntoFuture>(self, future: F) -> impl Future<Output = F::Output> {
        recording::in_context(self.0, future.into_future())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Context").finish_non_exhaustive()
    }
}

/// A [`Context`] that is entered until this is dropped. It cannot be sent to another thread.
#[derive(Debug)]
#[must_use = "the context is left when this is dropped: bind it with `let _entered = …`"]
pub struct Entered {
    frame: Option<Frame>,
    thread: ThisThread,
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if let Some(frame) = self.frame {
            recording::leave(frame);
        }
    }
}
