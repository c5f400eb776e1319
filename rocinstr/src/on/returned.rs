//! Carries the call of a plain `fn` on into the future that it returns.

use super::OpenSpan;
use super::future::{Call, OpenCall, Scoped, open_task};
use rocinstr_core::{Component, Site};
use std::marker::PhantomData;
use std::pin::Pin;

impl<B: Component> OpenCall<B> {
    /// For `Result<impl Future, E>`.
    pub fn wrap_ok<F, E>(self, result: Result<F, E>) -> Result<Scoped<F, Call<B>>, E> {
        self.wrap_result(result, Self::wrap)
    }

    /// For `Option<impl Future>`.
    pub fn wrap_some<F>(self, option: Option<F>) -> Option<Scoped<F, Call<B>>> {
        self.wrap_ok(option.ok_or(())).ok()
    }

    /// For a type that [`Returns`] has found to be a boxed future.
    pub fn give<T: Boxed>(self, future: T) -> T {
        if self.is_recording() { future.traced(self) } else { future }
    }

    fn wrap_result<F, G, E>(self, result: Result<F, E>, wrap: fn(Self, F) -> G) -> Result<G, E> {
        match result {
            Ok(future) => Ok(wrap(self, future)),
            Err(error) => {
                self.complete();
                Err(error)
            }
        }
    }
}

/// A future that keeps its type when it is wrapped and boxed again.
pub trait Boxed {
    fn traced<B: Component>(self, call: OpenCall<B>) -> Self;
}

macro_rules! boxed {
    ($([$($bound:tt)*])*) => {$(
        impl<T> Boxed for Pin<Box<dyn Future<Output = T> $($bound)* + '_>> {
            fn traced<B: Component>(self, call: OpenCall<B>) -> Self {
                let traced: Pin<Box<dyn Future<Output = T> $($bound)*>> = Box::pin(call.wrap(self));
                // SAFETY: only the lifetime changes, back to that of the future inside. The compiler
                // shortened it to that of `T`, but the wrapper holds no `T`.
                unsafe { std::mem::transmute(traced) }
            }
        }
    )*};
}

boxed!([] [+ Send] [+ Sync] [+ Send + Sync]);

impl<T: Boxed, E> Boxed for Result<T, E> {
    fn traced<B: Component>(self, call: OpenCall<B>) -> Self {
        call.wrap_result(self, OpenCall::give)
    }
}

impl<T: Boxed> Boxed for Option<T> {
    fn traced<B: Component>(self, call: OpenCall<B>) -> Self {
        self.ok_or(()).traced(call).ok()
    }
}

/// Tells whether the return type `T` is a boxed future, which an alias hides from a macro. The
/// compiler takes this type's own `open` if it applies, and else that of [`NoFuture`].
pub struct Returns<T>(pub PhantomData<T>);

impl<T: Boxed> Returns<T> {
    /// Begins a call that goes on in the future.
    pub fn open<B: Component>(self, site: &'static Site) -> OpenCall<B> {
        open_task(site)
    }
}

/// For every other return type.
pub trait NoFuture: Sized {
    /// Begins an ordinary call.
    #[inline(always)]
    fn open<B: Component>(self, site: &'static Site) -> Plain<B> {
        Plain(OpenSpan::open(site))
    }
}

impl<T> NoFuture for Returns<T> {}

/// A call that ends when its function returns.
pub struct Plain<B: Component>(Option<OpenSpan<B>>);

impl<B: Component> Plain<B> {
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        self.0.is_some()
    }

    #[inline(always)]
    pub fn give<T>(self, value: T) -> T {
        value
    }
}

impl<B: Component> Drop for Plain<B> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(open) = &mut self.0 {
            open.close();
        }
    }
}
