//! The part of the CUDA driver's interface that capture and replay use (CUDA 12.4 or newer).

use crate::gpu::capture::descriptor::Chip;
use crate::gpu::capture::error::{Error, Result};
use crate::nvidia::device::{Description, describe};
use crate::nvidia::libraries;
pub(super) use crate::nvidia::sys::launch::{LaunchAttribute, LaunchConfig};
use crate::nvidia::sys::light::Timing;
pub(super) use crate::nvidia::sys::light::{MEMORYTYPE_HOST, NOT_READY, STREAM_NON_BLOCKING};
pub(super) use crate::nvidia::sys::replay::*;
use crate::nvidia::sys::{self, STREAM_PER_THREAD, SUCCESS, Status};
pub(super) use crate::nvidia::sys::{Handle, POINTER_ATTRIBUTE_DEVICE_ORDINAL};
use crate::process;
use std::ffi::CStr;
use std::sync::LazyLock;

static TABLES: LazyLock<Result<(Driver, Timing), process::Error>> = LazyLock::new(|| {
    let library = &libraries::driver()?.library;
    Driver::load(library).and_then(|own| Ok((own, Timing::load(library)?))).map_err(|cause| {
        process::Error::Missing(format!("a driver for CUDA 12.4 or newer is needed ({cause})"))
    })
});

/// Adds the functions that `light` uses too.
impl std::ops::Deref for Driver {
    type Target = Timing;

    fn deref(&self) -> &Timing {
        &TABLES.as_ref().expect("`self` is the other table").1
    }
}

/// Adds the functions that every driver has.
impl std::ops::Deref for Timing {
    type Target = sys::Driver;

    fn deref(&self) -> &sys::Driver {
        // The library was opened before `self` was made.
        &libraries::driver().expect("the driver is open").functions
    }
}

pub(super) fn driver() -> Result<&'static Driver> {
    TABLES.as_ref().map(|(driver, _)| driver).map_err(|cause| cause.clone().into())
}

/// Calls a driver function, unheard by tracing, and turns its failure into an error that names
/// it. Needs an `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::nvidia::replay::driver::driver().and_then(|driver| {
            let status = $crate::nvidia::trace::subscriber::quiet(|| driver.$function($($argument),*));
            driver.check(stringify!($function), status)
        })
    };
}
pub(super) use call;

impl Driver {
    pub fn check(&self, function: &str, status: Status) -> Result<()> {
        match status {
            SUCCESS => Ok(()),
            _ => Err(Error::Driver(format!("{function} failed with {}", self.error_name(status)))),
        }
    }

    pub fn error_name(&self, status: Status) -> String {
        let mut name = std::ptr::null();
        // SAFETY: the driver stores a static string, or null for a code it does not know.
        unsafe {
            self.cuGetErrorName(status, &mut name);
            if name.is_null() {
                format!("error {status}")
            } else {
                CStr::from_ptr(name).to_string_lossy().into()
            }
        }
    }
}

/// A context, current on this thread until dropped.
pub(super) struct Current(std::marker::PhantomData<*mut ()>);

impl Current {
    pub fn push(context: Handle) -> Result<Self> {
        // SAFETY: callers hold the context alive.
        unsafe { call!(cuCtxPushCurrent_v2(context)) }.map(|()| Self(Default::default()))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: pops what `push` pushed, on the same thread.
        drop(unsafe { call!(cuCtxPopCurrent_v2(&mut 0)) });
    }
}

pub(super) fn chip(device: i32) -> Result<Chip> {
    let Description { name, architecture, multiprocessors } = describe(device)?;
    Ok(Chip {
        backend: crate::nvidia::FEATURE.into(),
        name,
        architecture,
        compute_units: multiprocessors,
    })
}

/// The offset and size of each of a function's parameters.
pub(super) fn parameters(function: Handle) -> Vec<(usize, usize)> {
    let parameter = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the pointers are valid. An index past the last parameter gives an error.
        let found = unsafe { call!(cuFuncGetParamInfo(function, index, &mut offset, &mut size)) };
        found.ok().map(|()| (offset, size))
    };
    (0..).map_while(parameter).collect()
}

/// A variable of a module of the current context.
pub(super) fn global(
    module: Handle,
    name: &str,
) -> Option<crate::gpu::capture::address_range::AddressRange> {
    let (name, mut address, mut size) = (std::ffi::CString::new(name).ok()?, 0, 0);
    // SAFETY: the pointers are valid, and the name ends in a zero.
    unsafe { call!(cuModuleGetGlobal_v2(&mut address, &mut size, module, name.as_ptr())) }.ok()?;
    Some(crate::gpu::capture::address_range::AddressRange { address, size })
}

/// A stream as a call meant it, for use with the functions here, whose null stream is the legacy one.
pub(super) fn explicit_stream(stream: Handle, per_thread: bool) -> Handle {
    if stream == 0 && per_thread { STREAM_PER_THREAD as Handle } else { stream }
}
