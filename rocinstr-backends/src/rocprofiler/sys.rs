//! The parts of rocprofiler-sdk's C interface that counting uses, for releases 0.4 to 1.x.
//!
//! | release | ROCm | what changed |
//! |---|---|---|
//! | 0.5 | 6.3 | the service's name; times in [`CountingData`]; an agent in [`CounterRecord`]; the status codes |
//! | 1.0 | 7.0 | `profile_config` became `counter_config`; an ancestor in [`TracingRecord`] |

use std::ffi::{c_char, c_void};
use std::mem::{offset_of, transmute};

use crate::library::{Library, functions, text};

pub type Status = u32;
/// Each `…_id_t`: a struct of one 64-bit word.
pub type Handle = u64;

pub const SUCCESS: Status = 0;
pub const AGENT_INFO_VERSION_0: u32 = 1;
pub const AGENT_TYPE_GPU: u32 = 2;
pub const COUNTER_INFO_VERSION_0: u32 = 1;
pub const CALLBACK_TRACING_CODE_OBJECT: u32 = 10;
pub const CALLBACK_TRACING_KERNEL_DISPATCH: u32 = 12;
pub const CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER: u32 = 2;
pub const KERNEL_DISPATCH_ENQUEUE: u32 = 1;
pub const KERNEL_DISPATCH_COMPLETE: u32 = 2;
/// Also `…_LOAD`.
pub const CALLBACK_PHASE_ENTER: u32 = 1;

/// The start of `rocprofiler_agent_v0_t`, which every release shares.
#[repr(C)]
pub struct Agent {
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

/// `rocprofiler_counter_info_v0_t`.
#[repr(C)]
pub struct CounterInfo {
    _id: Handle,
    pub name: *const c_char,
    pub description: *const c_char,
    /// The hardware block; empty for derived counters and constants.
    pub block: *const c_char,
    /// How a derived counter is worked out; else empty.
    pub expression: *const c_char,
    /// Bit 0 is `is_constant`.
    pub flags: u8,
}

/// `rocprofiler_counter_record_dimension_info_t`.
#[repr(C)]
pub struct DimensionInfo {
    pub name: *const c_char,
    pub instance_size: usize,
    pub id: Handle,
}

/// `rocprofiler_kernel_dispatch_info_t`.
#[repr(C)]
pub struct DispatchInfo {
    _size: u64,
    pub agent_id: Handle,
    _queue_id: Handle,
    pub kernel_id: u64,
    pub dispatch_id: u64,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub workgroup_size: [u32; 3],
    /// In threads.
    pub grid_size: [u32; 3],
    _reserved: [u8; 56],
}

/// `rocprofiler_callback_tracing_kernel_dispatch_data_t`.
#[repr(C)]
pub struct DispatchData {
    _size: u64,
    pub start_timestamp: u64,
    pub end_timestamp: u64,
    pub dispatch_info: DispatchInfo,
}

/// The start of `rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t`.
#[repr(C)]
pub struct KernelSymbol {
    _size: u64,
    pub kernel_id: u64,
    _code_object_id: u64,
    pub kernel_name: *const c_char,
}

/// `rocprofiler_callback_tracing_record_t`, with a correlation id of that many words.
#[repr(C)]
pub struct TracingRecord<const CORRELATION: usize> {
    _context_and_thread: [u64; 2],
    _correlation_id: [u64; CORRELATION],
    pub kind: u32,
    pub operation: u32,
    pub phase: u32,
    pub payload: *const c_void,
}

/// `rocprofiler_dispatch_counting_service_data_t`, with that many timestamps.
#[repr(C)]
pub struct CountingData<const TIMES: usize> {
    _size_and_correlation_id: [u64; 3],
    _times: [u64; TIMES],
    pub dispatch_info: DispatchInfo,
}

/// `rocprofiler_counter_record_t`, with that many words after the value.
#[repr(C)]
pub struct CounterRecord<const REST: usize> {
    pub id: Handle,
    pub counter_value: f64,
    _rest: [u64; REST],
}

// As `cc` lays out the headers of 0.4.0, 0.5.0, 0.6.0 and 1.0.0.
static_assertions::const_assert!(
    offset_of!(Agent, location_id) == 108
        && offset_of!(Agent, name) == 248
        && size_of::<CounterInfo>() == 48
        && size_of::<DispatchInfo>() == 128
        && size_of::<TracingRecord<2>>() == 56
        && size_of::<TracingRecord<3>>() == 64
        && size_of::<CountingData<0>>() == 152
        && size_of::<CountingData<2>>() == 168
        && size_of::<CounterRecord<2>>() == 32
        && size_of::<CounterRecord<3>>() == 40
);

/// A callback whose type depends on the release.
pub type Callback = *const ();
pub type Data = *mut c_void;
type Listed<Key, Item> = unsafe extern "C" fn(Key, *const Item, usize, Data) -> Status;
type CreateConfig = unsafe extern "C" fn(Handle, *const Handle, usize, *mut Handle) -> Status;
type DestroyConfig = unsafe extern "C" fn(Handle) -> Status;
type ConfigureCounting = unsafe extern "C" fn(Handle, Callback, Data, Callback, Data) -> Status;

functions! {
    /// The functions that have kept their names.
    pub struct Functions {
        fn rocprofiler_get_status_name(status: Status) -> *const c_char;
        fn rocprofiler_create_context(context: *mut Handle) -> Status;
        fn rocprofiler_start_context(context: Handle) -> Status;
        fn rocprofiler_stop_context(context: Handle) -> Status;
        fn rocprofiler_configure_callback_tracing_service(
            context: Handle, kind: u32, operations: *const u32, count: usize, callback: Callback, data: Data,
        ) -> Status;
        fn rocprofiler_query_available_agents(
            version: u32, callback: Listed<u32, *const Agent>, agent_size: usize, data: Data,
        ) -> Status;
        fn rocprofiler_iterate_agent_supported_counters(
            agent: Handle, callback: Listed<Handle, Handle>, data: Data,
        ) -> Status;
        fn rocprofiler_query_counter_info(counter: Handle, version: u32, info: *mut CounterInfo) -> Status;
        fn rocprofiler_query_record_counter_id(record: Handle, counter: *mut Handle) -> Status;
        fn rocprofiler_query_record_dimension_position(record: Handle, dimension: Handle, at: *mut usize) -> Status;
    }
}

functions! {
    /// Deprecated in 1.0. Without it, a counter's values are one flat list.
    pub struct Dimensions {
        fn rocprofiler_iterate_counter_dimensions(
            counter: Handle, callback: Listed<Handle, DimensionInfo>, data: Data,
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
    pub release: Release,
    pub functions: Functions,
    pub dimensions: Option<Dimensions>,
    pub create_config: CreateConfig,
    pub destroy_config: DestroyConfig,
    pub configure_counting: ConfigureCounting,
}

impl Api {
    pub fn load(library: &Library) -> Result<Self, String> {
        let service =
            |name| library.symbol(&format!("rocprofiler_configure_callback_{name}_service"));
        let config = |verb, name| library.symbol(&format!("rocprofiler_{verb}_{name}_config"));
        let (release, service) = match service("dispatch_counting") {
            Ok(service) if config("create", "counter").is_ok() => (Release::V1, service),
            Ok(service) => (Release::V0_5, service),
            Err(_) => (Release::V0_4, service("dispatch_profile_counting")?),
        };
        let noun = if release == Release::V1 { "counter" } else { "profile" };
        // SAFETY: the addresses are not null, and have these types under either name.
        unsafe {
            Ok(Self {
                release,
                functions: Functions::load(library)?,
                dimensions: Dimensions::load(library).ok(),
                create_config: transmute::<Data, CreateConfig>(config("create", noun)?),
                destroy_config: transmute::<Data, DestroyConfig>(config("destroy", noun)?),
                configure_counting: transmute::<Data, ConfigureCounting>(service),
            })
        }
    }

    /// A status as its name, such as `ERROR_EXCEEDS_HW_LIMIT`: the numbers differ between releases.
    pub fn check(&self, status: Status) -> Result<(), String> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: the result is a static string, or null for an unknown status.
        let name = unsafe { text(self.functions.rocprofiler_get_status_name(status)) };
        Err(name.strip_prefix("ROCPROFILER_STATUS_").map_or(format!("status {status}"), Into::into))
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
        unsafe {
            let (keep, kept) = &mut *data.cast::<Collector<Item, Kept>>();
            kept.extend((0..count).map(|index| keep(&*items.add(index))));
        }
        SUCCESS
    }
    let mut collector: Collector<Item, Kept> = (keep, Vec::new());
    (list(callback::<Key, Item, Kept>, (&raw mut collector).cast()), collector.1)
}
