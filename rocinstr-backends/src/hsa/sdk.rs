//! The second way in: rocprofiler-sdk hands its tools the runtime's table.
//!
//! Once the SDK has a tool, the runtime skips `OnLoad`. So we become a tool of the SDK whenever
//! it is in the process: because a profiler brought it, or because counters are wanted.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use rocinstr_core::recorder;

use super::sys::{Pointer, STATUS_SUCCESS, Status};
use crate::library::{Library, functions};

pub(crate) const NAMES: [&str; 3] =
    ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"];
/// `ROCPROFILER_HSA_TABLE`.
const HSA_TABLE: c_int = 1;

type Configure = extern "C" fn(u32, *const c_char, u32, Pointer) -> *const Tool;
type OnTable = unsafe extern "C" fn(c_int, u64, u64, *const Pointer, u64, Pointer);

functions! {
    struct Registration {
        fn rocprofiler_force_configure(configure: Configure) -> u32;
        fn rocprofiler_at_intercept_table_registration(callback: OnTable, tables: c_int, data: Pointer) -> u32;
    }
}

/// `rocprofiler_tool_configure_result_t`.
#[repr(C)]
struct Tool {
    size: usize,
    initialize: extern "C" fn(Pointer, Pointer) -> c_int,
    finalize: extern "C" fn(Pointer),
    data: usize,
}

/// What uses the SDK besides its tables.
pub(crate) struct Client {
    /// Called while the SDK initialises its tools.
    pub initialize: fn(&Library),
    pub finalize: fn(),
    /// Whether it times the kernels, so that we must leave the queues alone.
    pub owns_queues: fn() -> bool,
}

/// What wants a table of the SDK's besides the runtime's.
pub(crate) struct TableUser {
    /// A `rocprofiler_intercept_table_t`.
    pub kind: c_int,
    /// Whether the SDK is worth loading for this table alone.
    pub is_wanted: fn() -> bool,
    /// Takes a table of that kind.
    pub wrap: unsafe fn(Pointer),
}

/// Each is set by its back end, before [`offer`] or [`configure_with`].
pub(crate) static CLIENT: OnceLock<Client> = OnceLock::new();
pub(crate) static TABLE_USER: OnceLock<TableUser> = OnceLock::new();

static TOOL: Tool = Tool { size: size_of::<Tool>(), initialize, finalize, data: 0 };
static WANTS_TABLE: AtomicBool = AtomicBool::new(false);
static SDK: OnceLock<(Library, Registration)> = OnceLock::new();
/// The `hsa_init` calls not yet matched by `hsa_shut_down`; zero unless we came in this way.
static STARTS: AtomicU32 = AtomicU32::new(0);

/// Registers with the SDK, if there is a reason to. It must come before the runtime starts.
pub(super) fn offer() -> Result<(), String> {
    let loaded = NAMES.into_iter().find_map(Library::loaded);
    let is_wanted =
        || CLIENT.get().is_some() || TABLE_USER.get().is_some_and(|it| (it.is_wanted)());
    let Some(library) = loaded.or_else(|| is_wanted().then(open).flatten()) else {
        return Ok(());
    };
    WANTS_TABLE.store(true, Ordering::Relaxed);
    configure_with(library)
}

/// Makes us a tool of the SDK. A process that records no journal calls this for the client alone.
pub(crate) fn configure_with(library: Library) -> Result<(), String> {
    let registration = Registration::load(&library)?;
    let (_, registration) = SDK.get_or_init(|| (library, registration));
    // SAFETY: `configure` has the type that the SDK expects.
    match unsafe { registration.rocprofiler_force_configure(configure) } {
        0 => Ok(()),
        status => Err(format!("another profiler has already configured it (status {status})")),
    }
}

/// The SDK from the loader's search path, or else from the ROCm installation.
pub(crate) fn open() -> Option<Library> {
    NAMES.into_iter().find_map(|name| Library::open_rocm(name).ok())
}

extern "C" fn configure(_: u32, _: *const c_char, _: u32, _client: Pointer) -> *const Tool {
    if let Some((_, registration)) = SDK.get().filter(|_| WANTS_TABLE.load(Ordering::Relaxed)) {
        let no_data = std::ptr::null_mut();
        // SAFETY: the SDK takes this call while it configures its tools.
        let status = unsafe {
            registration.rocprofiler_at_intercept_table_registration(
                on_table,
                HSA_TABLE | TABLE_USER.get().map_or(0, |user| user.kind),
                no_data,
            )
        };
        recorder::debug(format_args!("hsa: asked rocprofiler-sdk for the table: status {status}"));
    }
    &TOOL
}

extern "C" fn initialize(_finalizer: Pointer, _data: Pointer) -> c_int {
    if let (Some((library, _)), Some(client)) = (SDK.get(), CLIENT.get()) {
        (client.initialize)(library);
    }
    0
}

extern "C" fn finalize(_data: Pointer) {
    if let Some(client) = CLIENT.get() {
        (client.finalize)();
    }
}

/// See [`Client::owns_queues`].
#[allow(dead_code, reason = "only replay asks")]
pub(crate) fn client_owns_queues() -> bool {
    CLIENT.get().is_some_and(|client| (client.owns_queues)())
}

/// Whether counters need the hooks though nothing is recorded.
pub(super) fn has_client() -> bool {
    false
}

/// Whether the tool below us is the SDK, and need not see the program's queues.
pub(super) fn may_bypass_queues() -> bool {
    false
}

/// Destroys a queue that we made though a tool is below us, and that the tool does not know.
pub(super) unsafe fn destroy_bypassed(handle: Pointer) -> Status {
    // SAFETY: the caller passes a queue that is to be destroyed.
    unsafe { super::original::hsa_queue_destroy(handle) }
}

/// Whether this thread is making a queue for counting.
pub(super) fn is_our_thread() -> bool {
    false
}

/// Has the SDK time the kernels on queues that we do not follow, and says whether it does.
pub(super) fn trace_unknown_queues(_table: Pointer) -> bool {
    false
}

unsafe extern "C" fn on_table(
    kind: c_int,
    _: u64,
    _: u64,
    tables: *const Pointer,
    count: u64,
    _: Pointer,
) {
    if kind == HSA_TABLE && count > 0 {
        STARTS.store(1, Ordering::Relaxed);
        // SAFETY: the first table is the runtime's `HsaApiTable`.
        unsafe { super::install(*tables, "rocprofiler-sdk") };
    } else if let Some(user) = TABLE_USER.get().filter(|user| kind == user.kind && count > 0) {
        // SAFETY: the first table is the one of that kind.
        unsafe { (user.wrap)(*tables) };
    }
}

/// Nothing like `OnUnload` comes this way, so we follow the runtime's count of its users.
pub(super) fn count_start(start: impl FnOnce() -> Status) -> Status {
    let status = start();
    if status == STATUS_SUCCESS && STARTS.load(Ordering::Relaxed) > 0 {
        STARTS.fetch_add(1, Ordering::Relaxed);
    }
    status
}

pub(super) fn count_stop(stop: impl FnOnce() -> Status) -> Status {
    if STARTS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| it.checked_sub(1)) == Ok(1) {
        super::uninstall();
    }
    stop()
}
