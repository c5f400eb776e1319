//! The parts of rocprofiler-sdk's C interface that registration and kernel tracing use, for
//! releases 0.4 to 1.x. `sdk_counting.rs` has those of counting.
//!
//! | release | ROCm | what changed |
//! |---|---|---|
//! | 0.5 | 6.3 | the counting service's name and data; the status codes |
//! | 1.0 | 7.0 | `profile_config` became `counter_config`; an ancestor in [`TracingRecord`] |

use std::ffi::{c_char, c_int, c_void};

use crate::process::Error;
use crate::process::declare::{callbacks, constants, structs};
use crate::process::library::{Library, functions, text};

pub type Status = u32;
/// Each `…_id_t`: a struct of one 64-bit word.
pub type Handle = u64;

constants! {
    "ROCPROFILER_":
    SUCCESS: Status = 0 => "ROCPROFILER_STATUS_SUCCESS";
    HSA_TABLE: c_int = 1;
    AGENT_INFO_VERSION_0: u32 = 1;
    AGENT_TYPE_GPU: u32 = 2;
    CALLBACK_TRACING_CODE_OBJECT: u32 = 10;
    CALLBACK_TRACING_KERNEL_DISPATCH: u32 = 12;
    CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER: u32 = 2;
    KERNEL_DISPATCH_ENQUEUE: u32 = 1;
    KERNEL_DISPATCH_COMPLETE: u32 = 2;
    /// Also `…_LOAD`.
    CALLBACK_PHASE_ENTER: u32 = 1;
}

structs! {
    pub struct Tool is "rocprofiler_tool_configure_result_t" {
        pub size: usize,
        pub initialize: extern "C" fn(Data, Data) -> c_int,
        pub finalize: Option<extern "C" fn(Data)>,
        pub data: usize = "tool_data",
    }

    /// What every release shares.
    pub struct Agent starts "rocprofiler_agent_v0_t" {
        _size: u64,
        pub id: Handle,
        pub r#type: u32,
        _topology: [u32; 22],
        /// The PCI bus, device and function in 8, 5 and 3 bits.
        pub location_id: u32,
        pub domain: u32,
        _engines: [u32; 15],
        _memory: [u64; 9],
        /// The architecture, as `gfx942`.
        pub name: *const c_char,
        _vendor_name: *const c_char,
        pub product_name: *const c_char,
    }

    pub struct DispatchInfo is "rocprofiler_kernel_dispatch_info_t" {
        _size: u64,
        pub agent_id: Handle,
        pub queue_id: Handle,
        pub kernel_id: u64,
        pub dispatch_id: u64,
        pub private_segment_size: u32,
        pub group_segment_size: u32,
        pub workgroup_size: [u32; 3],
        /// In threads.
        pub grid_size: [u32; 3],
        _reserved: [u8; 56],
    }

    pub struct DispatchData is "rocprofiler_callback_tracing_kernel_dispatch_data_t" {
        _size: u64,
        pub start_timestamp: u64,
        pub end_timestamp: u64,
        pub dispatch_info: DispatchInfo,
    }

    pub struct KernelSymbol
        starts "rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t" {
        _size: u64,
        pub kernel_id: u64,
        _code_object_id: u64,
        pub kernel_name: *const c_char,
    }

    /// With a correlation id of that many words.
    pub struct TracingRecord<const CORRELATION: usize> is "rocprofiler_callback_tracing_record_t"
        [2 if "ROCPROFILER_VERSION < 10000", 3 if "ROCPROFILER_VERSION >= 10000"] {
        _context_and_thread: [u64; 2],
        _correlation_id: [u64; CORRELATION],
        pub kind: u32,
        pub operation: u32,
        pub phase: u32,
        pub payload: *const c_void,
    }
}

/// A callback whose type depends on the release.
pub type Callback = *const ();
pub type Data = *mut c_void;
pub type Listed<Key, Item> = unsafe extern "C" fn(Key, *const Item, usize, Data) -> Status;
type Configure = extern "C" fn(u32, *const c_char, u32, Data) -> *const Tool;

callbacks! {
    type OnTable is "rocprofiler_intercept_library_cb_t" = fn(c_int, u64, u64, *const Data, u64, Data);
}

functions! {
    /// The functions that have kept their names.
    pub struct Functions {
        fn rocprofiler_force_configure(configure: Configure) -> Status;
        fn rocprofiler_at_intercept_table_registration(callback: OnTable, tables: c_int, data: Data) -> Status;
        fn rocprofiler_set_api_table(name: *const c_char, version: u64, instance: u64, tables: *mut Data, count: u64) -> c_int;
        fn rocprofiler_get_status_name(status: Status) -> *const c_char;
        fn rocprofiler_get_timestamp(now: *mut u64) -> Status;
        fn rocprofiler_create_context(context: *mut Handle) -> Status;
        fn rocprofiler_start_context(context: Handle) -> Status;
        fn rocprofiler_configure_callback_tracing_service(
            context: Handle, kind: u32, operations: *const u32, count: usize, callback: Callback, data: Data,
        ) -> Status;
        fn rocprofiler_query_available_agents(
            version: u32, callback: Listed<u32, *const Agent>, agent_size: usize, data: Data,
        ) -> Status;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    V0_4,
    V0_5,
    V1,
}

pub struct Api {
    #[cfg_attr(not(feature = "rocprofiler"), allow(dead_code))]
    pub library: Library,
    pub release: Release,
    pub functions: Functions,
}

impl Api {
    pub fn load(library: Library) -> Result<Self, Error> {
        let has = |name| library.symbol(name).is_ok();
        let release = if has("rocprofiler_create_counter_config") {
            Release::V1
        } else if has("rocprofiler_configure_callback_dispatch_counting_service") {
            Release::V0_5
        } else {
            Release::V0_4
        };
        Ok(Self { release, functions: Functions::load(&library)?, library })
    }

    /// A status as its name, such as `ERROR_EXCEEDS_HW_LIMIT`: the numbers differ between releases.
    pub fn check(&self, status: Status) -> Result<(), Error> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: the result is a static string, or null for an unknown status.
        let name = unsafe { text(self.functions.rocprofiler_get_status_name(status)) };
        let status =
            name.strip_prefix("ROCPROFILER_STATUS_").map_or(format!("status {status}"), Into::into);
        Err(Error::Call { function: "rocprofiler-sdk", status })
    }
}

/// Runs a function that lends a list to a callback, and keeps what `keep` makes of each item.
///
/// # Safety
/// `list` passes both its arguments to one of the SDK's listing functions.
pub unsafe fn collect<Key, Item, Kept>(
    list: impl FnOnce(Listed<Key, Item>, Data) -> Status,
    keep: fn(&Item) -> Kept,
) -> (Status, Vec<Kept>) {
    type Collector<Item, Kept> = (fn(&Item) -> Kept, Vec<Kept>);
    unsafe extern "C" fn callback<Key, Item, Kept>(
        _: Key,
        items: *const Item,
        count: usize,
        data: Data,
    ) -> Status {
        // SAFETY: `data` is the collector below, and the SDK lends `count` items.
        rocinstr_core::recorder::guard(|| unsafe {
            let (keep, kept) = &mut *data.cast::<Collector<Item, Kept>>();
            kept.extend((0..count).map(|index| keep(&*items.add(index))));
        });
        SUCCESS
    }
    let mut collector: Collector<Item, Kept> = (keep, Vec::new());
    (list(callback::<Key, Item, Kept>, (&raw mut collector).cast()), collector.1)
}
