//! A stand-in for `librocprofiler-sdk`, which no package registry has.
//!
//! It sits on the real HSA runtime as the real one does: it owns the queues, moves each kernel's
//! completion signal to a barrier, and calls back from the same threads in the same order. Where the
//! real one would return an error it does, where it would hang it hangs, and where it would crash it
//! aborts with the rule that was broken. It plays a gfx942 and a gfx90a, whose values follow from a launch's shape.
//!
//! Structs are written at the offsets that a compiler gives for AMD's headers, so that they share no
//! declaration with the code under test.

// The exported functions carry the names that the runtime and the tools look for.
#![allow(non_snake_case)]

/// Exports a function under its old and its new name. The tests hide the one that a release lacks.
macro_rules! renamed {
    ($old:ident => $new:ident = $function:ident($($argument:ident: $type:ty),*)) => {
        #[unsafe(no_mangle)]
        extern "C" fn $old($($argument: $type),*) -> Status {
            $function($($argument),*)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $new($($argument: $type),*) -> Status {
            $function($($argument),*)
        }
    };
}

mod counters;
mod queue;
mod runtime;
mod serializer;
mod tool;

use std::sync::{LazyLock, Mutex, MutexGuard};

#[derive(PartialEq)]
enum Release {
    V0_4,
    V0_5,
    V1,
}

static RELEASE: LazyLock<Release> =
    LazyLock::new(|| match &*std::env::var("STAND_IN_SDK_RELEASE").unwrap() {
        "V0_4" => Release::V0_4,
        "V0_5" => Release::V0_5,
        _ => Release::V1,
    });

/// The statuses that it returns, whose numbers moved after 0.4.
#[derive(Clone, Copy)]
enum Error {
    ConfigurationLocked = 16,
    IncompatibleAbi = 18,
    MetricNotValidForAgent = 20,
    HsaNotLoaded = 22,
    ExceedsHwLimit = 38,
}

type Status = u32;

impl Error {
    fn status(self) -> Status {
        self as Status - Status::from(*RELEASE == Release::V0_4)
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_status_name(status: Status) -> *const std::ffi::c_char {
    let names = [
        (Error::ConfigurationLocked, c"ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED"),
        (Error::IncompatibleAbi, c"ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI"),
        (Error::MetricNotValidForAgent, c"ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT"),
        (Error::HsaNotLoaded, c"ROCPROFILER_STATUS_ERROR_HSA_NOT_LOADED"),
        (Error::ExceedsHwLimit, c"ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT"),
    ];
    let found = names.iter().find(|(error, _)| error.status() == status);
    found.map_or(std::ptr::null(), |(_, name)| name.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_version(major: &mut u32, minor: &mut u32, _: &mut u32) -> Status {
    (*major, *minor) = match *RELEASE {
        Release::V0_4 => (0, 4),
        Release::V0_5 => (0, 5),
        Release::V1 => (1, 1),
    };
    0
}

/// A C struct of that many words, filled in by byte offset.
#[derive(Clone, Copy)]
#[repr(C)]
struct Struct<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Struct<WORDS> {
    fn new() -> Self {
        Self([0; WORDS])
    }

    fn with<T: Copy>(mut self, offset: usize, value: T) -> Self {
        assert!(offset + size_of::<T>() <= 8 * WORDS);
        // SAFETY: the field lies inside the words.
        unsafe { self.0.as_mut_ptr().byte_add(offset).cast::<T>().write_unaligned(value) };
        self
    }
}

/// A tool's function, as the type that this release calls it by.
///
/// # Safety
/// `F` is a function pointer type, and `address` is not null.
unsafe fn function<F>(address: usize) -> F {
    // SAFETY: as the caller says.
    unsafe { std::mem::transmute_copy(&address) }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}
