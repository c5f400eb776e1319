//! The HSA runtime's exported functions, for a replay. Capture runs inside the program's calls,
//! and uses the unhooked ones of `trace::original`.

pub(super) use crate::amd::sys::signatures::Runtime;
use crate::amd::sys::{self, Pointer, STATUS_SUCCESS, Status, Times};
use crate::gpu::capture::descriptor::Chip;
use crate::gpu::capture::error::{Error, Result};
use crate::process;
use crate::process::library::Library;
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::time::Duration;

pub(super) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<Result<Runtime, process::Error>> =
        LazyLock::new(|| Runtime::load(&Library::open_rocm(crate::amd::trace::RUNTIME)?));
    let missing = |cause| Error::Driver(format!("the capture needs an AMD GPU and ROCm ({cause})"));
    RUNTIME.as_ref().map_err(missing)
}

/// Calls a function of the runtime, and turns its failure into an error that names it. Needs an
/// `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::amd::replay::runtime::runtime().and_then(|runtime| {
            $crate::amd::replay::runtime::check(stringify!($function), (runtime.$function)($($argument),*))
        })
    };
}
pub(super) use call;

pub(super) fn check(function: &str, status: Status) -> Result<()> {
    match status {
        STATUS_SUCCESS => Ok(()),
        _ => Err(Error::Driver(format!("{function} failed with {}", status_name(status)))),
    }
}

pub(super) fn status_name(status: Status) -> String {
    let mut text = std::ptr::null::<c_char>();
    // SAFETY: the runtime stores a static string, or nothing for a code it does not know.
    let text = unsafe {
        let _ = runtime().map(|runtime| (runtime.hsa_status_string)(status, sys::out(&mut text)));
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
    };
    let name = text.as_deref().and_then(|text| text.split(':').next());
    name.map_or_else(|| format!("status {status:#x}"), str::to_owned)
}

/// Describes the agent whose attributes `get` reads.
pub(super) fn chip(get: impl Fn(u32, Pointer) -> Status) -> Chip {
    let text = |attribute| sys::query_text(64, |out| get(attribute, out));
    let (architecture, name) = (text(sys::AGENT_INFO_NAME), text(sys::AMD_AGENT_INFO_PRODUCT_NAME));
    let compute_units = sys::query(|out| get(sys::AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, out));
    Chip {
        backend: crate::amd::FEATURE.into(),
        name,
        architecture,
        compute_units: compute_units.unwrap_or(0),
    }
}

/// The length of an interval of the system clock, whose attributes `get` reads.
pub(super) fn duration(times: Times, get: impl Fn(u32, Pointer) -> Status) -> Option<Duration> {
    let hertz: u64 = sys::query(|out| get(sys::SYSTEM_INFO_TIMESTAMP_FREQUENCY, out))?;
    let ticks = u128::from(times.end.checked_sub(times.start)?);
    Some(Duration::from_nanos((ticks * 1_000_000_000).checked_div(hertz.into())? as u64))
}
