//! Turns the list of HSA's functions into wrappers, and into a way to call past them.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;

use rocinstr_core::{Site, SiteInfo, SiteKind, Value, recorder};

use super::callback::Domain;
use crate::amd::sys::{Agent, FabricHandle, Pointer, Signal};

/// One function of the API.
pub(super) struct Function {
    pub site: Site,
    pub domain: Domain,
    pub class: Class,
    /// What goes in the function's slot.
    pub wrapper: fn() -> *mut c_void,
    /// What was in the slot: the runtime's function, or another tool's wrapper.
    pub next: AtomicPtr<c_void>,
}

/// What a call does with its time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// Next to nothing: it polls, or looks something up.
    Fast,
    /// It allocates, copies or loads.
    Slow,
    /// It gives back a queue that may be ours. Later exit handlers than ours do that too.
    Release,
    /// It blocks until the device catches up.
    Wait,
}

impl Function {
    pub const fn new(
        name: &'static str,
        fields: &'static [&'static str],
        domain: Domain,
        class: Class,
        wrapper: fn() -> *mut c_void,
    ) -> Self {
        let kind = if matches!(class, Class::Wait) { SiteKind::Wait } else { SiteKind::Api };
        let site = Site::new(SiteInfo { category: "hsa", fields, ..SiteInfo::new(kind, name) });
        Self { site, domain, class, wrapper, next: AtomicPtr::new(std::ptr::null_mut()) }
    }
}

/// An argument or a result, as a field.
pub(super) trait Field {
    fn field(self) -> Value<'static>;
}

macro_rules! fields {
    ($($($type:ty),+ => |$it:ident| $value:expr;)*) => {$($(
        impl Field for $type {
            #[inline]
            fn field(self) -> Value<'static> {
                let $it = self;
                $value
            }
        }
    )+)*};
}

fields! {
    u16, u32 => |it| Value::Uint(it.into());
    u64 => |it| Value::Uint(it);
    usize => |it| Value::Uint(it as u64);
    i32 => |it| Value::Int(it.into());
    i64 => |it| Value::Int(it);
    bool => |it| Value::Bool(it);
    Pointer => |it| Value::Address(it as u64);
    Agent, Signal => |it| Value::Address(it.0);
    FabricHandle => |it| Value::Address(u128::from_le_bytes(it.0) as u64);
    () => |_it| Value::Bool(true);
}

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

macro_rules! declare {
    ($($domain:ident {$(
        $class:ident $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?
            $(=> $($hook:ident)::+($($pass:expr),*))?;
    )*})*) => {
        #[allow(non_camel_case_types)]
        enum Index {
            $($($name,)*)*
        }

        pub(super) const COUNT: usize = [$($(Index::$name,)*)*].len();

        pub(super) static FUNCTIONS: [super::wrap::Function; COUNT] = [$($(
            super::wrap::Function::new(
                stringify!($name),
                &[$(stringify!($argument),)* $(super::wrap::result_name!($result))?],
                super::callback::Domain::$domain,
                super::wrap::Class::$class,
                || $name as *mut std::ffi::c_void,
            ),
        )*)*];

        /// Each function's name, result and arguments, for checks against the headers.
        #[cfg(all(test, not(loom)))]
        pub(super) const SIGNATURES: [(&str, &str, &[&str]); COUNT] = [$($(
            (stringify!($name), stringify!($($result)?), &[$(stringify!($type)),*]),
        )*)*];

        /// HSA's functions as they were before we wrapped them, so calls to them leave no trace.
        /// Call only while the runtime is up, and only functions that its release has.
        #[allow(clippy::too_many_arguments)]
        pub(crate) mod original {
            use super::*;
            $($(
                #[inline]
                pub(crate) unsafe fn $name($($argument: $type),*) $(-> $result)? {
                    type Next = unsafe extern "C" fn($($type),*) $(-> $result)?;
                    let next = &FUNCTIONS[Index::$name as usize].next;
                    let next = next.load(std::sync::atomic::Ordering::Acquire);
                    // SAFETY: the address comes from this function's slot, and the caller keeps
                    // the function's contract.
                    unsafe { std::mem::transmute::<Pointer, Next>(next)($($argument),*) }
                }
            )*)*
        }

        $($(
            unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
                #[allow(unused_imports, reason = "some functions have no argument")]
                use super::wrap::Field;
                // SAFETY: the program's own call, passed on unchanged.
                let next = || unsafe { original::$name($($argument),*) };
                let class = super::wrap::Class::$class;
                if !(super::is_hooked() || class == super::wrap::Class::Release && super::is_exiting()) {
                    return next();
                }
                let made = super::wrap::Made::new(next);
                let next = || made.call();
                let call = || super::wrap::through!(next $(, $($hook)::+($($pass),*))?);
                let operation = super::callback::Operation(Index::$name as u16);
                let values = |result| [$($argument.field(),)* result];
                made.guard(|| super::observe::call(operation, class, values, call))
            }
        )*)*
    };
}

macro_rules! result_name {
    ($type:ty) => {
        "result"
    };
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

pub(super) use {declare, result_name, through};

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
