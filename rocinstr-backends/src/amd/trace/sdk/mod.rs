//! rocprofiler-sdk, which reads counters, hands out ROCTx's table, and knows runtimes that are
//! newer than we are.
//!
//! Given the runtime's own table, the SDK takes over every queue, which makes each launch ten times
//! dearer. So it is loaded only when something needs it, and counting gives it a copy of the table:
//! it then sees no queue but the one that we make through the copy. Where it has the runtime's own
//! table all the same, we make the program's queues past it, unless another tool needs them.

pub(crate) mod gpus;
mod shared;
mod tables;
mod tracing;

use std::ffi::{c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use rocinstr_core::hooks::Role;
use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder;

use super::state::STATE;
use super::{RUNTIME, original, table};
use crate::amd::sys::sdk_tracing::{Api, HSA_TABLE, Tool};
use crate::amd::sys::{Pointer, Status};
use crate::process::Error;
use crate::process::library::{Library, file_of};
use shared::{API, HAS_PROGRAMS_QUEUES};
pub(crate) use shared::{CLIENT, HAS_TIMED_A_KERNEL, is_our_thread};
#[cfg(feature = "rocprofiler")]
pub(crate) use shared::{Client, claim_thread};
pub(crate) use tables::QueueFunctions;

const NAMES: [&str; 3] =
    ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"];
/// Unless this is on, a runtime that gives the SDK its table does not call `OnLoad`.
const KEEP_ON_LOAD: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
/// The SDK sets this when it is configured, so that each runtime that starts gives it its table.
const FORCE_LOAD: &std::ffi::CStr = c"ROCPROFILER_REGISTER_FORCE_LOAD";

/// What wants a table of the SDK's besides the runtime's.
pub(crate) struct TableUser {
    /// A `rocprofiler_intercept_table_t`.
    pub kind: c_int,
    /// Whether the SDK is worth loading for this table alone.
    pub is_wanted: fn() -> bool,
    /// Takes a table of that kind.
    pub wrap: unsafe fn(Pointer),
}

/// It must be given before [`offer`].
pub(crate) static TABLE_USER: Role<TableUser> = Role::new();

/// As they were once the SDK had wrapped them, in the runtime's table or in our copy.
static SDKS_QUEUES: OnceLock<QueueFunctions> = OnceLock::new();
/// As they were before, if we saw that.
static RUNTIMES_QUEUES: OnceLock<QueueFunctions> = OnceLock::new();

/// Keeps our way into the runtime open, and registers with the SDK if that cannot wait: once
/// another tool has started it, it takes no more.
pub(super) fn offer() {
    // The SDK turns it off where it is unset, and children inherit that.
    recorder::set_variable(KEEP_ON_LOAD, "1");
    let is_loaded = || NAMES.into_iter().any(|name| Library::loaded(name).is_some());
    if table_user().is_some() || CLIENT.get().is_some_and(|it| (it.has_asked)() || is_loaded()) {
        // Whoever needs it later says why it is missing.
        let _ = configured();
    }
}

pub(super) fn has_client() -> bool {
    CLIENT.get().is_some()
}

fn table_user() -> Option<&'static TableUser> {
    TABLE_USER.get().filter(|user| (user.is_wanted)())
}

/// As rocprofiler-register decides it.
fn has_other_tools() -> bool {
    // SAFETY: the name is a C string.
    let configure = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"rocprofiler_configure".as_ptr()) };
    !configure.is_null() || std::env::var_os("ROCP_TOOL_LIBRARIES").is_some_and(|it| !it.is_empty())
}

/// The SDK that is loaded, or else the one of the same ROCm as the runtime.
pub(crate) fn open() -> Option<Library> {
    let runtime = Library::loaded(RUNTIME).and_then(|it| file_of(it.symbol("hsa_init").ok()?));
    let beside_runtime =
        |name| Library::open(Path::new(runtime.as_ref()?).with_file_name(name)).ok();
    let in_rocm = |name| Library::open_rocm(name).ok();
    let find = |open: &dyn Fn(&'static str) -> _| NAMES.into_iter().find_map(open);
    find(&Library::loaded).or_else(|| find(&beside_runtime)).or_else(|| find(&in_rocm))
}

/// The SDK, with us as one of its tools.
fn configured() -> Result<&'static Api, Error> {
    static OUTCOME: OnceLock<Result<&'static Api, Error>> = OnceLock::new();
    // It starts threads.
    OUTCOME.get_or_init(|| signal_mask::blocked(configure)).clone()
}

fn configure() -> Result<&'static Api, Error> {
    let absent = Error::Missing(
        "librocprofiler-sdk was not found; install ROCm 6.2 or newer, or set ROCM_PATH".into(),
    );
    let api = Api::load(open().ok_or(absent)?)
        .map_err(Error::context("this rocprofiler-sdk is not one of 0.4 to 1.x"))?;
    let api = API.get_or_init(|| api);
    // SAFETY: the name is a C string, and only whether it has a value is used.
    let was_forced = unsafe { !libc::getenv(FORCE_LOAD.as_ptr()).is_null() };
    // SAFETY: `on_configure` has the type that the SDK expects.
    let status = unsafe { api.functions.rocprofiler_force_configure(on_configure) };
    recorder::debug(format_args!("hsa: configured rocprofiler-sdk {:?}: {status}", api.release));
    if !was_forced && table_user().is_none() {
        // SAFETY: the name is a C string. Removing a variable frees nothing.
        unsafe { libc::unsetenv(FORCE_LOAD.as_ptr()) };
    }
    api.check(status).map(|()| api).map_err(|_| {
        Error::Taken(
            "another tool, such as rocprofv3 or PyTorch's profiler, has started rocprofiler-sdk"
                .into(),
        )
    })
}

extern "C" fn on_configure(_: u32, _: *const c_char, _: u32, _client: Pointer) -> *const Tool {
    static TOOL: Tool =
        Tool { size: size_of::<Tool>(), initialize, finalize: Some(finalize), data: 0 };
    if let Some(api) = API.get() {
        let kinds = HSA_TABLE | TABLE_USER.get().map_or(0, |user| user.kind);
        // SAFETY: the SDK takes this call while it configures its tools.
        unsafe {
            api.functions.rocprofiler_at_intercept_table_registration(on_table, kinds, null_mut())
        };
    }
    &TOOL
}

extern "C" fn initialize(_finalizer: Pointer, _data: Pointer) -> c_int {
    recorder::guard(|| {
        let Some(api) = API.get() else { return };
        api.start_clock();
        tracing::prepare(api);
        if let Some(client) = CLIENT.get() {
            (client.initialize)(api);
        }
    });
    0
}

extern "C" fn finalize(_data: Pointer) {
    recorder::guard(tracing::finish);
}

unsafe extern "C" fn on_table(
    kind: c_int,
    _: u64,
    _: u64,
    tables: *const Pointer,
    count: u64,
    _: Pointer,
) {
    recorder::guard(|| {
        if kind == HSA_TABLE && count > 0 {
            // SAFETY: the first table is an `HsaApiTable`.
            let (table, queues) = unsafe { (*tables, QueueFunctions::of(*tables)) };
            SDKS_QUEUES.get_or_init(|| queues);
            // An SDK of 2026 that is configured late wraps the table of the running runtime.
            if STATE.is_hooked() && table::root() == Some(table) {
                table::rehook();
            }
        } else if let Some(user) = TABLE_USER.get().filter(|user| kind == user.kind && count > 0) {
            // SAFETY: the first table is the one of that kind.
            unsafe { (user.wrap)(*tables) };
        }
    });
}

/// Gives the SDK a table, as rocprofiler-register would, unless it has one.
///
/// # Safety
/// `table` gives an `HsaApiTable` that is never freed, of a runtime that is up.
unsafe fn give_table(api: &Api, table: impl FnOnce() -> Pointer) -> Option<QueueFunctions> {
    static GIVEN: OnceLock<()> = OnceLock::new();
    GIVEN.get_or_init(|| {
        if SDKS_QUEUES.get().is_none() {
            let (name, mut tables) = (c"hsa".as_ptr(), [table()]);
            // SAFETY: as the caller says.
            signal_mask::blocked(|| unsafe {
                api.functions.rocprofiler_set_api_table(name, 0, 0, tables.as_mut_ptr(), 1)
            });
        }
    });
    SDKS_QUEUES.get().copied()
}

/// The SDK, ready to count on the queues that the functions make. The runtime must be hooked.
#[cfg(feature = "rocprofiler")]
pub(crate) fn for_counting() -> Result<(&'static Api, QueueFunctions), Error> {
    static KEPT_UP: OnceLock<Status> = OnceLock::new();
    let api = configured()?;
    let too_late = Error::Refused(
        "the HSA runtime started before rocinstr could hook it; with recording off, \
                    open the device before the first HIP call"
            .into(),
    );
    let live = table::root().ok_or(too_late)?;
    // SAFETY: the runtime is up. The SDK uses it until the process ends, so this keeps it up.
    KEPT_UP.get_or_init(|| unsafe { original::hsa_init() });
    // SAFETY: it is the runtime's table, and the copy is never freed.
    let queues = unsafe { give_table(api, || tables::copy(live, table::without_hooks)) };
    Ok((
        api,
        queues.ok_or(Error::Missing("rocprofiler-sdk refuses the HSA runtime's table".into()))?,
    ))
}

/// Has the SDK time the kernels on queues that are made in ways that we do not know. False if it
/// cannot. `table` is the runtime's, which is starting and has no queue yet.
pub(super) fn trace_unknown_queues(table: Pointer) -> bool {
    if SDKS_QUEUES.get().is_none() {
        // SAFETY: the core table starts the same in every release.
        RUNTIMES_QUEUES.get_or_init(|| unsafe { QueueFunctions::of(table) });
    }
    let Ok(api) = configured() else { return false };
    // SAFETY: the table is a static of the runtime.
    unsafe { give_table(api, || table) }.is_some() && tracing::start(api)
}

/// Whether the SDK's wrapper is the one below ours, and the next queue should be made past it.
pub(super) fn may_bypass_queues() -> bool {
    let Some(queues) = SDKS_QUEUES.get() else { return false };
    if table::below("hsa_queue_create") != Some(queues.create as Pointer) {
        // A tool between us and the SDK passes the queue on to it.
        HAS_PROGRAMS_QUEUES.fetch_or(has_other_tools(), Relaxed);
        return false;
    }
    if !has_other_tools() {
        return true;
    }
    // Counting runs every kernel that the SDK sees alone.
    let is_counting = CLIENT.get().is_some_and(|client| (client.has_asked)());
    if is_counting {
        let text = "counters were asked for, so other tools of rocprofiler-sdk see only the \
                    kernels that are counted";
        recorder::note("counters", text);
    } else {
        HAS_PROGRAMS_QUEUES.store(true, Relaxed);
    }
    is_counting
}

/// Destroys a queue that was made past the tool below us. The SDK's wrapper would ignore it.
///
/// # Safety
/// `queue` is valid, and is not used again.
pub(super) unsafe fn destroy_bypassed(queue: Pointer) -> Status {
    let sdks = SDKS_QUEUES.get().map(|functions| functions.destroy as Pointer);
    // SAFETY: as the caller says.
    unsafe {
        match RUNTIMES_QUEUES.get() {
            _ if table::below("hsa_queue_destroy") != sdks => original::hsa_queue_destroy(queue),
            Some(functions) => (functions.destroy)(queue),
            // This frees the hardware's queue, though not the ring's memory.
            None => original::hsa_queue_inactivate(queue),
        }
    }
}

/// Whether any of the program's queues passes through the SDK.
#[cfg(feature = "rocprofiler")]
pub(crate) fn has_programs_queues() -> bool {
    HAS_PROGRAMS_QUEUES.load(Relaxed)
}
