//! What is known of each of HSA's functions, and a way to call it past our wrapper.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;

use rocinstr_core::{Site, SiteInfo, SiteKind};

use crate::amd::sys::api::with_functions;
use crate::amd::sys::{Agent, FabricHandle, Handle, Pointer, Signal, Status};

/// A group of operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Domain {
    /// The functions of `hsa.h`.
    Core,
    /// The functions of `hsa_ext_amd.h`.
    Amd,
    /// The functions of `hsa_ext_image.h`.
    Image,
    /// What calls bring about: allocations, copies, packets, and code that loads and unloads.
    Event,
}

/// One function of the API.
pub(super) struct Function {
    pub site: Site,
    pub domain: Domain,
    pub class: Class,
    /// What goes in the function's slot; null until `wrappers::publish`.
    pub wrapper: AtomicPtr<c_void>,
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
    const fn new(
        name: &'static str,
        fields: &'static [&'static str],
        domain: Domain,
        class: Class,
    ) -> Self {
        let kind = if matches!(class, Class::Wait) { SiteKind::Wait } else { SiteKind::Api };
        let site = Site::new(SiteInfo { category: "hsa", fields, ..SiteInfo::new(kind, name) });
        Self {
            site,
            domain,
            class,
            wrapper: AtomicPtr::new(null_mut()),
            next: AtomicPtr::new(null_mut()),
        }
    }
}

macro_rules! result_name {
    ($type:ty) => {
        "result"
    };
}

macro_rules! table {
    ($($domain:ident {$(
        $class:ident $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?
            $(=> $($hook:ident)::+($($pass:expr),*))?;
    )*})*) => {
        #[allow(non_camel_case_types)]
        pub(super) enum Index {
            $($($name,)*)*
        }

        pub(super) const COUNT: usize = [$($(Index::$name,)*)*].len();

        pub(super) static FUNCTIONS: [Function; COUNT] = [$($(
            Function::new(
                stringify!($name),
                &[$(stringify!($argument),)* $(result_name!($result))?],
                Domain::$domain,
                Class::$class,
            ),
        )*)*];

        /// HSA's functions as they were before we wrapped them, so calls to them leave no trace.
        /// Call only while the runtime is up, and only functions that its release has.
        #[allow(clippy::too_many_arguments)]
        pub(crate) mod original {
            use super::*;
            $($(
                #[inline]
                pub(crate) unsafe fn $name($($argument: $type),*) $(-> $result)? {
                    type Next = crate::amd::sys::signatures::$name;
                    let next = &FUNCTIONS[Index::$name as usize].next;
                    let next = next.load(std::sync::atomic::Ordering::Acquire);
                    // SAFETY: the address comes from this function's slot, and the caller keeps
                    // the function's contract.
                    unsafe { std::mem::transmute::<Pointer, Next>(next)($($argument),*) }
                }
            )*)*
        }
    };
}

with_functions!(table);
