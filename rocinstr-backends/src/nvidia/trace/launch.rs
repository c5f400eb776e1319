//! The arguments of the driver calls that launch one kernel.

use std::ffi::{CStr, c_void};

use super::subscriber::Call;
use crate::nvidia::sys::launch::{self, Extended, LaunchAttribute, LaunchConfig, Plain};
use crate::nvidia::sys::{SUCCESS, Status};

const COOPERATIVE: LaunchAttribute = {
    let mut value = [0; 16];
    value[0] = 1;
    LaunchAttribute { id: launch::LAUNCH_ATTRIBUTE_COOPERATIVE, padding: 0, value }
};

/// A launch, whichever call made it.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "replay"), allow(dead_code, reason = "only capture reads the arguments"))]
pub(crate) struct KernelLaunch<'a> {
    /// A `CUfunction` or a `CUkernel`.
    pub function: *mut c_void,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    pub stream: *mut c_void,
    /// Whether the null stream means this thread's, not the legacy one.
    pub per_thread_stream: bool,
    pub attributes: &'a [LaunchAttribute],
    pub parameters: *const *const u8,
    pub extra: *const *const u8,
}

impl<'a> KernelLaunch<'a> {
    pub fn is_made_by(name: &str) -> bool {
        matches!(name, "cuLaunchKernel" | "cuLaunchKernelEx" | "cuLaunchCooperativeKernel")
    }

    pub fn of(call: &Call<'a>) -> Option<Self> {
        let given = Self::is_made_by(call.name).then_some(call.data.function_params)?;
        let per_thread_stream = call.uses_per_thread_stream();
        if call.name == "cuLaunchKernelEx" {
            // SAFETY: these are the call's parameters, which outlive the callback.
            return unsafe {
                let Extended { config, function, parameters, extra } =
                    given.cast::<Extended>().read();
                let LaunchConfig { grid, block, shared_bytes, stream, attributes, attribute_count } =
                    *config.as_ref()?;
                let attributes = match attributes.is_null() {
                    true => &[],
                    false => std::slice::from_raw_parts(attributes, attribute_count as usize),
                };
                Some(Self {
                    function,
                    grid,
                    block,
                    shared_bytes,
                    stream,
                    per_thread_stream,
                    attributes,
                    parameters,
                    extra,
                })
            };
        }
        let (given, cooperative) = (given.cast::<Plain>(), call.name != "cuLaunchKernel");
        // SAFETY: as above; `extra` is read only from the call that has it.
        unsafe {
            Some(Self {
                function: (*given).function,
                grid: (*given).grid,
                block: (*given).block,
                shared_bytes: (*given).shared_bytes,
                stream: (*given).stream,
                per_thread_stream,
                attributes: if cooperative { &[COOPERATIVE] } else { &[] },
                parameters: (*given).parameters,
                extra: if cooperative { std::ptr::null() } else { (*given).extra },
            })
        }
    }
}

impl<'a> Call<'a> {
    /// The name of a launch's kernel; empty where CUPTI gives none.
    pub(crate) fn symbol(&self) -> &'a CStr {
        let name = self.data.symbol_name;
        // SAFETY: a launch's symbol is null, or a C string that outlives the callback.
        if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } }
    }

    /// Whether this is a `_ptsz` variant, for which the null stream is the thread's own.
    pub(crate) fn uses_per_thread_stream(&self) -> bool {
        let name = self.data.function_name;
        // SAFETY: CUPTI's names are static strings.
        !name.is_null() && unsafe { CStr::from_ptr(name) }.to_bytes().ends_with(b"_ptsz")
    }

    /// What the call returned. For `Listener::exit` only.
    pub(crate) fn status(&self) -> Status {
        // SAFETY: on exit this points at the call's `CUresult`.
        unsafe { self.data.function_return_value.cast::<Status>().as_ref() }
            .map_or(!SUCCESS, |s| *s)
    }

    /// A parameter, by its position.
    ///
    /// # Safety
    /// The function has that parameter, and it and all before it are 8 bytes wide.
    pub(crate) unsafe fn parameter(&self, index: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { self.data.function_params.cast::<u64>().add(index).read() }
    }
}
