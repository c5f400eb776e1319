//! With no back end: the twins of the items in `on`, which compile to nothing.

use crate::c_calls::{Calls, State, Status};
use std::ffi::c_char;
use std::marker::PhantomData;

pub use rocinstr_macros::{profile_kernel_off as profile_kernel, trace_off as trace};

/// There are none, so an `Option` of one takes no room and needs no test.
#[derive(Clone, Copy, Debug)]
pub enum Frame {}

#[inline(always)]
pub fn leave(frame: Frame) {
    match frame {}
}

pub struct OpenSpan<B>(Frame, PhantomData<B>);

impl<B> OpenSpan<B> {
    #[inline(always)]
    pub fn open(_: &'static crate::Site) -> Option<Self> {
        None
    }

    #[inline(always)]
    pub fn close(&mut self) {
        leave(self.0);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Origin;

impl Origin {
    #[inline(always)]
    pub fn current() -> Self {
        Self
    }

    #[inline(always)]
    pub fn enter(self) -> Option<Frame> {
        None
    }

    #[inline(always)]
    pub fn take_over(self) -> Option<Frame> {
        None
    }
}

#[inline(always)]
pub fn in_context<F: Future>(_: Origin, future: F) -> F {
    future
}

pub mod components {
    use crate::{Component, Site};

    macro_rules! never_started {
        ($($component:ident),*) => {$(
            #[derive(Debug)]
            #[non_exhaustive]
            #[allow(missing_docs, reason = "documented in `bundle`")]
            pub struct $component;

            impl Component for $component {
                fn start(_: &'static Site) -> Self {
                    Self
                }

                fn stop(self) {}
            }
        )*};
    }

    never_started!(Allocations, ContextSwitches, CpuClock, CpuUtil, PageFaults, PeakRss, WallClock);

    #[inline(always)]
    pub fn count_allocation(_: usize) {}

    #[inline(always)]
    pub fn count_free(_: usize) {}
}

/// The C library's calls, none of which records.
pub fn c_calls() -> &'static Calls {
    extern "C" fn plain() -> Status {
        Status::NotRecording
    }
    extern "C" fn named(_: *const c_char) -> Status {
        Status::NotRecording
    }
    extern "C" fn set(_: *const c_char, _: *const c_char) -> Status {
        Status::NotRecording
    }
    extern "C" fn state() -> State {
        State::Off
    }
    &Calls { init: plain, finalize: plain, state, push: named, pop: named, set }
}

/// What expansions call. Those without a result stand in dead code, where they check types.
#[allow(missing_docs, reason = "each is documented on its twin")]
pub mod support {
    use crate::{Component, Value};

    pub use rocinstr_macros::{
        __rocinstr_inherited_off as __rocinstr_inherited, expression_off as expression,
    };

    #[inline(always)]
    pub fn hand_over<F: IntoFuture>((): (), future: F) -> impl Future<Output = F::Output> {
        future.into_future()
    }

    #[doc(hidden)]
    #[macro_export]
    macro_rules! __check_choice {
        ($choice:expr) => {
            const _: $crate::__private::Choice = $choice;
        };
    }
    pub use __check_choice as submit;

    pub struct Choice;

    impl Choice {
        pub const fn of<C: Component>(_: &str) -> Self {
            Self
        }
    }

    pub fn is_bundle<B: Component>() {}

    pub fn fields(_: &[Value]) {}

    pub fn bytes(_: f64) {}

    pub fn flops(_: f64) {}
}

if_std!({
    pub fn append(text: &mut String, more: &str) -> bool {
        text.push_str(more);
        true
    }

    #[inline]
    pub fn save_recent(_: std::time::Duration) -> std::io::Result<std::path::PathBuf> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn set(_: &str, _: &std::ffi::OsStr) -> Result<(), String> {
        Ok(())
    }
});

if_std!({
    pub mod device {
        use std::time::Instant;

        #[derive(Clone, Copy, Debug)]
        pub struct Id;

        #[inline(always)]
        pub fn device(_: &str, _: u32, _: &str) -> Id {
            Id
        }

        #[inline(always)]
        pub fn queue(_: Id, _: &str) -> Id {
            Id
        }

        #[inline(always)]
        pub fn kernel(_: &str) -> Id {
            Id
        }

        pub use self::{kernel as copy, kernel as fill};

        #[derive(Debug)]
        pub struct Pending;

        impl Pending {
            #[inline(always)]
            pub fn new(_: Id, _: Id) -> Self {
                Self
            }

            #[inline(always)]
            pub fn shape(&mut self, _: [u32; 3], _: [u32; 3]) {}

            #[inline(always)]
            pub fn bytes(&mut self, _: u64) {}

            #[inline(always)]
            pub fn finish(self, _: Instant, _: Instant) {}
        }
    }
});
