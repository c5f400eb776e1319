//! Futures that do something around each poll.

use super::OpenSpan;
use rocinstr_core::recorder::{Frame, Origin, Task, leave};
use rocinstr_core::{Component, Site};
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{self, Poll};

/// What is entered for the length of each poll.
trait Scope {
    fn around<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T>;
}

struct Scoped<F, S> {
    /// First, so that a cancelled future's inner calls end before its own.
    future: F,
    scope: S,
}

impl<F: Future, S: Scope> Future for Scoped<F, S> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        // SAFETY: `future` is never moved out, and the type has no `Drop` or `Unpin` of its own.
        let (future, scope) = unsafe {
            let Self { future, scope } = self.get_unchecked_mut();
            (Pin::new_unchecked(future), scope)
        };
        scope.around(|| future.poll(context))
    }
}

/// Leaves an origin, even if the poll panics.
struct Leave(Frame);

impl Drop for Leave {
    #[inline]
    fn drop(&mut self) {
        leave(self.0);
    }
}

impl Scope for Origin {
    #[inline]
    fn around<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let _leave = self.enter().map(Leave);
        poll()
    }
}

pub fn in_context<F: Future>(origin: Origin, future: F) -> impl Future<Output = F::Output> {
    Scoped { future, scope: origin }
}

/// One call of an async function, from its first poll until it ends or is dropped.
struct Call<B> {
    site: &'static Site,
    task: Task,
    bundle: PhantomData<fn() -> B>,
}

impl<B: Component> Call<B> {
    #[inline]
    fn new(site: &'static Site) -> Self {
        Self { site, task: Task::new(), bundle: PhantomData }
    }

    fn resume(&mut self) -> Option<OpenSpan<B>> {
        Some(OpenSpan::start(self.site, self.task.resume(self.site)?))
    }

    fn pause(&mut self, open: OpenSpan<B>) {
        self.task.pause(open.stop());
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
    #[inline]
    fn around<T>(&mut self, poll: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let polling = Polling { open: self.resume(), call: self };
        let result = poll();
        drop(polling);
        if result.is_ready() && self.task.is_running() {
            self.task.complete();
        }
        result
    }
}

/// The future of a traced `async fn`.
#[inline]
pub fn traced<B: Component, F: Future>(
    site: &'static Site,
    future: F,
) -> impl Future<Output = F::Output> {
    Scoped { future, scope: Call::<B>::new(site) }
}

/// The call of `future!`, open while its expression is evaluated: that may already launch kernels.
pub struct Starting<B: Component> {
    open: Option<OpenSpan<B>>,
    call: Call<B>,
}

impl<B: Component> Starting<B> {
    pub fn is_recording(&self) -> bool {
        self.open.is_some()
    }

    fn pause(&mut self) {
        drop(Polling { open: self.open.take(), call: &mut self.call });
    }
}

impl<B: Component> Drop for Starting<B> {
    fn drop(&mut self) {
        self.pause();
    }
}

/// Begins the call of `future!`.
pub fn open_task<B: Component>(site: &'static Site) -> Starting<B> {
    let mut call = Call::new(site);
    Starting { open: call.resume(), call }
}

/// Leaves the rest of the call to `future`.
pub fn hand_over<B: Component, F: IntoFuture>(
    mut starting: Starting<B>,
    future: F,
) -> impl Future<Output = F::Output> {
    let future = future.into_future();
    starting.pause();
    let spent = Call::new(starting.call.site);
    Scoped { future, scope: std::mem::replace(&mut starting.call, spent) }
}
