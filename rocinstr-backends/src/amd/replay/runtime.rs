//! The HSA runtime's exported functions, for a replay. Capture runs inside the program's calls,
//! and uses the unhooked ones of `hsa::original`.

use crate::amd::sys::{self, Agent, Handle, Pointer, Queue, STATUS_SUCCESS, Signal, Status, Times};
use crate::gpu::capture::descriptor::Chip;
use crate::gpu::capture::error::{Error, Result};
use crate::process;
use crate::process::library::{Library, functions};
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;
use std::time::Duration;

functions! {
    pub(super) struct Runtime {
        fn hsa_init() -> Status;
        fn hsa_status_string(status: Status, text: *mut *const c_char) -> Status;
        fn hsa_system_get_info(attribute: u32, value: Pointer) -> Status;
        fn hsa_iterate_agents(each: Pointer, data: Pointer) -> Status;
        fn hsa_agent_get_info(agent: Agent, attribute: u32, value: Pointer) -> Status;
        fn hsa_amd_register_system_event_handler(handler: Pointer, data: Pointer) -> Status;
        fn hsa_amd_agent_iterate_memory_pools(agent: Agent, each: Pointer, data: Pointer) -> Status;
        fn hsa_amd_memory_pool_get_info(pool: Handle, attribute: u32, value: Pointer) -> Status;
        fn hsa_amd_memory_pool_allocate(pool: Handle, size: u64, flags: u32, at: *mut u64) -> Status;
        fn hsa_amd_memory_pool_free(address: u64) -> Status;
        fn hsa_amd_agents_allow_access(count: u32, of: *const Agent, flags: Pointer, at: u64) -> Status;
        fn hsa_memory_copy(to: Pointer, from: Pointer, size: usize) -> Status;
        fn hsa_code_object_reader_create_from_memory(at: *const u8, size: usize, reader: *mut Handle) -> Status;
        fn hsa_code_object_reader_destroy(reader: Handle) -> Status;
        fn hsa_executable_create_alt(profile: u32, rounding: u32, options: Pointer, made: *mut Handle) -> Status;
        fn hsa_executable_load_agent_code_object(
            executable: Handle,
            agent: Agent,
            reader: Handle,
            options: Pointer,
            loaded: Pointer,
        ) -> Status;
        fn hsa_executable_freeze(executable: Handle, options: Pointer) -> Status;
        fn hsa_executable_destroy(executable: Handle) -> Status;
        fn hsa_executable_get_symbol_by_name(
            executable: Handle,
            name: *const c_char,
            agent: *const Agent,
            symbol: *mut Handle,
        ) -> Status;
        fn hsa_executable_symbol_get_info(symbol: Handle, attribute: u32, value: Pointer) -> Status;
        fn hsa_queue_create(
            agent: Agent,
            size: u32,
            kind: u32,
            on_error: Pointer,
            data: Pointer,
            scratch: u32,
            lds: u32,
            queue: *mut *mut Queue,
        ) -> Status;
        fn hsa_queue_destroy(queue: *mut Queue) -> Status;
        fn hsa_queue_add_write_index_relaxed(queue: *mut Queue, count: u64) -> u64;
        fn hsa_amd_profiling_set_profiler_enabled(queue: *mut Queue, on: i32) -> Status;
        fn hsa_amd_profiling_get_dispatch_time(agent: Agent, of: Signal, times: *mut Times) -> Status;
        fn hsa_signal_create(value: i64, consumers: u32, list: Pointer, signal: *mut Signal) -> Status;
        fn hsa_signal_destroy(signal: Signal) -> Status;
        fn hsa_signal_store_screlease(signal: Signal, value: i64);
        fn hsa_signal_load_scacquire(signal: Signal) -> i64;
    }
}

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
            $crate::amd::replay::runtime::check(stringify!($function), runtime.$function($($argument),*))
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
    let mut text = std::ptr::null();
    // SAFETY: the runtime stores a static string, or nothing for a code it does not know.
    let text = unsafe {
        let _ = runtime().map(|runtime| runtime.hsa_status_string(status, &mut text));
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
