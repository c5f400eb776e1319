//! Lets a body that has moved into a block or a closure infer its types as it did in its function.

use std::marker::PhantomData;

/// Stands for a return type that cannot be named.
pub struct Output<T>(pub PhantomData<fn(T) -> T>);

impl<T> Output<T> {
    /// Something to `return` in a branch that never runs.
    #[inline(always)]
    pub fn none(self) -> Option<T> {
        None
    }
}

impl<T> Clone for Output<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Output<T> {}

/// Runs a body in a closure, which catches its `return`s.
#[inline(always)]
pub fn run<T, F: FnOnce() -> T>(body: F) -> T {
    body()
}

/// Puts `closure` in `slot`. Where the result is taken as a `&dyn Fn(…)`, the closure learns its
/// signature from that, and yet keeps its own type.
#[inline(always)]
pub fn lend<'a, F, S: Into<&'a mut Option<F>>>(closure: F, slot: S) -> &'a F {
    slot.into().insert(closure)
}
