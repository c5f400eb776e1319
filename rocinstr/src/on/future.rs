//! Futures that do something around each poll, and around their clean-up if they are dropped early.

use super::OpenSpan;
use rocinstr_core::recorder::{Frame, Origin, Pushed, Task, leave, unobserved};
use rocinstr_core::{Component, Site};
use std::any::Any;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::task::{self, Poll};

/// What is entered for the length of each poll.
pub trait Scope {
    /// Leaves the scope when it is dropped.
    type Guard;

    fn around<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T>;

    /// Enters the scope for the destructor of a future that has not completed.
    fn begin_clean_up(&mut self) -> Option<Self::Guard>;
}

/// The future is a field as it is. A `ManuallyDrop` would add to the depth of the type, which the
/// compiler limits, at each level of a chain of futures.
pub struct Scoped<F, S: Scope> {
    future: F,
    /// Set just before `future` is dropped, and dropped just after it.
    clean_up: Option<S::Guard>,
    scope: S,
}

impl<F: Future, S: Scope> Future for Scoped<F, S> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        // SAFETY: `future` is never moved out, not by `drop` either, and the type has no `Unpin` of
        // its own.
        let (future, scope) = unsafe {
            let Self { future, scope, .. } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), scope)
        };
        scope.around(|| future.poll(context))
    }
}

impl<F, S: Scope> Drop for Scoped<F, S> {
    #[inline]
    fn drop(&mut self) {
        if let Some(guard) = self.scope.begin_clean_up() {
            self.clean_up = Some(guard);
        }
    }
}

/// Leaves an origin, even if the poll panics.
pub struct Leave(Frame);

impl Drop for Leave {
    #[inline]
    fn drop(&mut self) {
        leave(self.0);
    }
}

impl Scope for Origin {
    type Guard = Leave;

    #[inline]
    fn around<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let _leave = self.enter().map(Leave);
        let result = poll();
        if result.is_ready() {
            // Nothing is left to clean up.
            *self = Self::default();
        }
        result
    }

    #[inline]
    fn begin_clean_up(&mut self) -> Option<Leave> {
        self.enter().map(Leave)
    }
}

pub fn in_context<F: Future>(origin: Origin, future: F) -> impl Future<Output = F::Output> {
    Scoped { future, clean_up: None, scope: origin }
}

/// One call of an async function, from its first slice until it ends or is dropped.
pub struct Call<B> {
    site: &'static Site,
    task: Task,
    bundle: PhantomData<fn() -> B>,
}

impl<B> UnwindSafe for Call<B> {}
impl<B> RefUnwindSafe for Call<B> {}

impl<B: Component> Call<B> {
    /// A call that begins at its first poll.
    #[inline]
    pub fn new(site: &'static Site) -> Self {
        Self { site, task: const { Task::new() }, bundle: PhantomData }
    }

    /// Leaves the rest of the call to `future`.
    #[inline(always)]
    pub fn wrap<F>(self, future: F) -> Scoped<F, Self> {
        Scoped { future, clean_up: None, scope: self }
    }

    /// Moves the call out, under the bundle `C`.
    #[inline]
    fn take<C>(&mut self) -> Call<C> {
        let task = std::mem::replace(&mut self.task, const { Task::new() });
        Call { site: self.site, task, bundle: PhantomData }
    }

    fn resume(&mut self) -> Option<OpenSpan<B>> {
        Some(OpenSpan::start(self.site, self.task.resume(self.site)?))
    }

    fn pause(&mut self, open: OpenSpan<B>) {
        self.task.pause(open.stop());
    }

    /// Ends the call, straight after a pause.
    #[inline]
    fn complete(&mut self) {
        if self.task.is_running() {
            self.task.complete();
        }
    }
}

impl<B> Drop for Call<B> {
    #[inline]
    fn drop(&mut self) {
        self.task.finish(true);
    }
}

/// Pauses a call when dropped, so that a panic in a poll leaves no span open.
struct Polling<'a, B: Component> {
    open: Option<OpenSpan<B>>,
    call: &'a mut Call<B>,
}

impl<B: Component> Drop for Polling<'_, B> {
    #[inline]
    fn drop(&mut self) {
        if let Some(open) = self.open.take() {
            self.call.pause(open);
        }
    }
}

impl<B: Component> Scope for Call<B> {
    type Guard = CleanUp;

    #[inline(always)]
    fn around<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let polling = Polling { open: self.resume(), call: self };
        let result = poll();
        drop(polling);
        if result.is_ready() {
            self.complete();
        }
        result
    }

    #[inline]
    fn begin_clean_up(&mut self) -> Option<CleanUp> {
        if !self.task.is_running() {
            return None;
        }
        self.open_for_clean_up();
        Some(CleanUp)
    }
}

/// A call that is open outside any poll: while its future is made, which may already launch
/// kernels, or is cleaned up. Dropping it cancels the call.
pub struct OpenCall<B: Component> {
    open: Option<OpenSpan<B>>,
    call: Call<B>,
}

impl<B: Component> OpenCall<B> {
    pub fn is_recording(&self) -> bool {
        self.open.is_some()
    }

    /// Gives the call, for a future to go on with.
    #[inline]
    pub fn pause(&mut self) -> Call<B> {
        drop(Polling { open: self.open.take(), call: &mut self.call });
        self.call.take()
    }

    /// Ends a call that turned out to have no future.
    pub(super) fn complete(mut self) {
        self.pause().complete();
    }

    /// Leaves the rest of the call to `future`.
    #[inline(always)]
    pub fn wrap<F>(mut self, future: F) -> Scoped<F, Call<B>> {
        Scoped { future, clean_up: None, scope: self.pause() }
    }
}

impl<B: Component> Drop for OpenCall<B> {
    #[inline]
    fn drop(&mut self) {
        drop(Polling { open: self.open.take(), call: &mut self.call });
    }
}

/// Begins a call before its future exists.
pub fn open_task<B: Component>(site: &'static Site) -> OpenCall<B> {
    let mut call = Call::new(site);
    OpenCall { open: call.resume(), call }
}

/// The future of `future!`.
pub fn hand_over<B: Component, F: IntoFuture>(
    call: OpenCall<B>,
    future: F,
) -> impl Future<Output = F::Output> {
    call.wrap(future.into_future())
}

/// A call whose future is being dropped. It waits here so that no future needs room for it.
#[expect(dead_code, reason = "dropping one ends the call")]
enum Cancelled {
    Unrecorded,
    Plain(OpenCall<()>),
    WithBundle(Box<dyn Any>),
}

thread_local!(static CANCELLED: Pushed<Cancelled> = const { Pushed::new() });

impl<B: Component> Call<B> {
    /// Opens the call until the next [`CleanUp`] is dropped, which then cancels it.
    #[cold]
    pub(super) fn open_for_clean_up(&mut self) {
        let cancelled = if !self.task.is_running() {
            Cancelled::Unrecorded
        } else if B::IS_EMPTY {
            let mut call = self.take();
            Cancelled::Plain(OpenCall { open: call.resume(), call })
        } else {
            // Allocated first, so that the bundle does not measure that.
            let mut boxed =
                unobserved(|| Box::new(OpenCall::<B> { open: None, call: self.take() }));
            boxed.open = boxed.call.resume();
            Cancelled::WithBundle(boxed)
        };
        CANCELLED.with(|stack| stack.push(|| cancelled));
    }
}

/// Ends this thread's innermost clean-up.
pub struct CleanUp;

impl Drop for CleanUp {
    #[cold]
    fn drop(&mut self) {
        if !CANCELLED.with(Pushed::pop_unkept) {
            drop(CANCELLED.with(|stack| stack.with(|calls| calls.pop())));
        }
    }
}
