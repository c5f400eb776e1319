//! ROCTx, which is two libraries with the same functions. The older, of roctracer, calls one
//! tracer back; the newer, of rocprofiler-sdk, calls through a table that the SDK's tools may change.

use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicPtr;

use rocinstr_core::recorder::{self, Fields, c_name, guard};

use super::inward::Domain;
use super::outward::Tool;
use crate::process::Error;
use crate::process::library::{Library, functions};

const OLDER: &str = "libroctx64.so.4";
const NEWER: [&str; 2] = ["librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0"];

static ROCTX: Domain = Domain::new("roctx");

/// Whether one of AMD's profilers started this program. Each has its library loaded by one of
/// these variables.
pub(super) fn has_tool() -> bool {
    let lists = ["ROCP_TOOL_LIBRARIES", "HSA_TOOLS_LIB", "LD_PRELOAD"].map(std::env::var_os);
    let is_tool = |name: &str| {
        ["librocprof", "libroctracer", "libomnitrace"].iter().any(|it| name.contains(it))
    };
    lists.iter().flatten().any(|list| is_tool(&list.to_string_lossy()))
}

/// `rocprofv3 --marker-trace` preloads the newer library. The tools before it watch the older.
pub(super) fn connect() -> Result<Tool, Error> {
    let loaded = NEWER.into_iter().chain([OLDER]).find_map(Library::loaded);
    let is_sdk_tool = std::env::var_os("ROCP_TOOL_LIBRARIES").is_some();
    let newer = || NEWER.into_iter().find_map(|name| Library::open_rocm(name).ok());
    let library = loaded
        .or_else(|| is_sdk_tool.then(newer)?)
        .map_or_else(|| Library::open_rocm(OLDER), Ok)?;
    let slot =
        |name| library.symbol(name).map(|function| &*Box::leak(Box::new(AtomicPtr::new(function))));
    Ok(Tool { push: slot("roctxRangePushA")?, pop: slot("roctxRangePop")? })
}

/// `roctx_api_data_t`.
#[repr(C)]
struct Arguments {
    message: *const c_char,
    id: u64,
}

type Tracer = unsafe extern "C" fn(u32, u32, &Arguments) -> c_int;

functions! {
    struct Older {
        fn roctxRegisterTracerCallback(tracer: Tracer);
    }
}

/// Becomes the older library's tracer. Opening it now serves the libraries that load it later too.
pub(super) fn offer() -> Result<(), Error> {
    match Library::open_rocm(OLDER).and_then(|library| Older::load(&library)) {
        Ok(older) => {
            recorder::stay_loaded();
            // SAFETY: the function has the type that the library calls, and stays loaded.
            unsafe { older.roctxRegisterTracerCallback(trace) };
        }
        // Most machines have no ROCm.
        Err(cause) if Library::loaded(OLDER).is_none() => {
            recorder::debug(format_args!("markers: {cause}"))
        }
        Err(cause) => return Err(cause),
    }
    if !cfg!(feature = "hsa") && newer_is_loaded() {
        return Err(Error::Missing("those of rocprofiler-sdk-roctx need the feature `hsa`".into()));
    }
    Ok(())
}

pub(super) fn newer_is_loaded() -> bool {
    NEWER.into_iter().any(|name| Library::loaded(name).is_some())
}

/// The operations are `roctx_api_id_t`.
unsafe extern "C" fn trace(_domain: u32, operation: u32, arguments: &Arguments) -> c_int {
    // SAFETY: the message is the caller's C string, or null where there is none.
    let name = || unsafe { c_name(arguments.message) };
    guard(|| match operation {
        0 => ROCTX.mark(&name(), Fields::default()),
        1 => ROCTX.push(&name(), Fields::default()),
        2 => ROCTX.pop(|_| ()),
        3 => ROCTX.start(arguments.id, &name(), Fields::default()),
        4 => ROCTX.stop(arguments.id, |_| ()),
        _ => {}
    });
    0
}
