//! Our wrapper of each of HSA's functions.

use std::cell::Cell;
use std::sync::atomic::Ordering::Release;

use rocinstr_core::recorder;

use super::events::Operation;
use super::field::Field;
use super::functions::{Class, FUNCTIONS, Index, original};
use super::state::STATE;
use super::{
    borrowed_signals, code, copy, create, managed, memory, observe, places, pooled_queues, queues,
};
use crate::amd::sys::api::with_functions;
use crate::amd::sys::{Agent, FabricHandle, Handle, Pointer, Signal, Status};

/// The program's call, and its result once it has been made.
pub(super) struct Made<F, R> {
    call: F,
    result: Cell<Option<R>>,
}

impl<F: Fn() -> R, R: Copy> Made<F, R> {
    #[inline(always)]
    pub fn new(call: F) -> Self {
        Self { call, result: Cell::new(None) }
    }

    #[inline(always)]
    pub fn call(&self) -> R {
        let result = (self.call)();
        self.result.set(Some(result));
        result
    }

    /// Runs our work around the call. Wherever that panics, the call is still made, and once.
    #[inline(always)]
    pub fn guard(&self, around: impl FnOnce() -> R) -> R {
        recorder::guard(around).or_else(|| self.result.get()).unwrap_or_else(&self.call)
    }
}

macro_rules! through {
    ($next:ident) => {
        $next()
    };
    ($next:ident, $($hook:ident)::+($($pass:expr),*)) => {{
        // SAFETY: hooks ask of their arguments only what HSA asks of the program.
        #[allow(unused_unsafe)]
        unsafe {
            $($hook)::+($($pass,)* $next)
        }
    }};
}

macro_rules! wrappers {
    ($($domain:ident {$(
        $class:ident $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?
            $(=> $($hook:ident)::+($($pass:expr),*))?;
    )*})*) => {
        /// Gives each function the address of its wrapper, for `table` to put in its slot.
        pub(super) fn publish() {
            $($(FUNCTIONS[Index::$name as usize].wrapper.store($name as Pointer, Release);)*)*
        }

        $($(
            unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
                // SAFETY: the program's own call, passed on unchanged.
                let next = || unsafe { original::$name($($argument),*) };
                let class = Class::$class;
                if !(STATE.is_hooked() || class == Class::Release && STATE.has_lent_queues()) {
                    return next();
                }
                let made = Made::new(next);
                let next = || made.call();
                let call = || through!(next $(, $($hook)::+($($pass),*))?);
                let operation = Operation(Index::$name as u16);
                let values = |result| [$($argument.field(),)* result];
                made.guard(|| observe::call(operation, class, values, call))
            }
        )*)*
    };
}

with_functions!(wrappers);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_before_or_after_the_call_leaves_it_made_once() {
        for is_made_first in [false, true] {
            let calls = Cell::new(0);
            let made = Made::new(|| calls.replace(calls.get() + 1) + 7);
            let result = made.guard(|| {
                if is_made_first {
                    made.call();
                }
                panic!("on purpose")
            });
            assert_eq!((result, calls.get()), (7, 1));
        }
    }
}
