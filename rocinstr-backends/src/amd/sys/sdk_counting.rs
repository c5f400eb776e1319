//! The parts of rocprofiler-sdk's C interface that counting uses, for releases 0.4 to 1.x.
//! `sdk_tracing.rs` has the rest, and what changed in each release.

use std::ffi::c_char;
use std::mem::transmute;
use std::ops::Deref;

use super::sdk_tracing as base;
use super::sdk_tracing::{Callback, Data, DispatchInfo, Listed, Release, Status};
pub use super::sdk_tracing::{Handle, collect};
use crate::process::Error;
use crate::process::declare::{callbacks, check, constants, structs};
use crate::process::library::functions;

constants! {
    "ROCPROFILER_":
    COUNTER_INFO_VERSION_0: u32 = 1;
}

structs! {
    pub struct CounterInfo is "rocprofiler_counter_info_v0_t" {
        _id: Handle,
        pub name: *const c_char,
        pub description: *const c_char,
        /// The hardware block; empty for derived counters and constants.
        pub block: *const c_char,
        /// How a derived counter is worked out; else empty.
        pub expression: *const c_char,
        /// Bit 0 is `is_constant`.
        pub flags: u8 = "",
    }

    pub struct DimensionInfo is "rocprofiler_record_dimension_info_t" {
        pub name: *const c_char,
        pub instance_size: usize,
        pub id: Handle,
    }

    /// With that many timestamps.
    pub struct CountingData<const TIMES: usize> is "rocprofiler_dispatch_counting_service_data_t"
        [2 if "ROCPROFILER_VERSION >= 500"] {
        _size_and_correlation_id: [u64; 3],
        pub times: [u64; TIMES] = "start_timestamp",
        _dispatch_info: DispatchInfo,
    }

    /// With that many words after the value.
    pub struct CounterRecord<const REST: usize> is "rocprofiler_record_counter_t"
        [3 if "ROCPROFILER_VERSION >= 10000"] {
        pub id: Handle,
        pub counter_value: f64,
        _rest: [u64; REST],
    }
}

// The sizes in the older releases.
static_assertions::const_assert!(
    size_of::<CountingData<0>>() == 152 && size_of::<CounterRecord<2>>() == 32
);

// The field `is_constant` is a bit, which has no offset.
check!(|_| {
    let set = "rocprofiler_counter_info_v0_t info{}; info.is_constant = 1;";
    let at = std::mem::offset_of!(CounterInfo, flags);
    vec![format!("[] {{ {set} return ((char *)&info)[{at}]; }}() == 1")]
});

// Earlier releases have the same functions under other names.
callbacks! {
    type CreateConfig is "decltype(&rocprofiler_create_counter_config)"
        if "ROCPROFILER_VERSION >= 10000" = fn(Handle, *const Handle, usize, *mut Handle) -> Status;
    type DestroyConfig is "decltype(&rocprofiler_destroy_counter_config)"
        if "ROCPROFILER_VERSION >= 10000" = fn(Handle) -> Status;
    type ConfigureCounting is "decltype(&rocprofiler_configure_callback_dispatch_counting_service)"
        if "ROCPROFILER_VERSION >= 500" = fn(Handle, Callback, Data, Callback, Data) -> Status;
}

functions! {
    /// The functions that have kept their names.
    pub struct Counters {
        fn rocprofiler_get_version(major: *mut u32, minor: *mut u32, patch: *mut u32) -> Status;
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

pub struct Api {
    base: &'static base::Api,
    pub counters: Counters,
    pub dimensions: Option<Dimensions>,
    pub create_config: CreateConfig,
    pub destroy_config: DestroyConfig,
    pub configure_counting: ConfigureCounting,
}

impl Api {
    pub fn load(base: &'static base::Api) -> Result<Self, Error> {
        let (service, noun) = match base.release {
            Release::V0_4 => ("dispatch_profile_counting", "profile"),
            Release::V0_5 => ("dispatch_counting", "profile"),
            Release::V1 => ("dispatch_counting", "counter"),
        };
        let library = &base.library;
        let service =
            library.symbol(&format!("rocprofiler_configure_callback_{service}_service"))?;
        let config = |verb| library.symbol(&format!("rocprofiler_{verb}_{noun}_config"));
        // SAFETY: the addresses are not null, and have these types under either name.
        unsafe {
            Ok(Self {
                base,
                counters: Counters::load(library)?,
                dimensions: Dimensions::load(library).ok(),
                create_config: transmute::<Data, CreateConfig>(config("create")?),
                destroy_config: transmute::<Data, DestroyConfig>(config("destroy")?),
                configure_counting: transmute::<Data, ConfigureCounting>(service),
            })
        }
    }

    /// Whether it takes all of this machine's GPUs for the first that it is asked about, though
    /// they differ. Before release 1.1 its library `aqlprofile` may keep only one description.
    pub fn confuses_gpus(&self) -> bool {
        let [mut major, mut minor, mut patch] = [0; 3];
        // SAFETY: the pointers are valid.
        unsafe { self.counters.rocprofiler_get_version(&mut major, &mut minor, &mut patch) };
        (major, minor) < (1, 1) && self.gpus().windows(2).any(|pair| !pair[0].is_like(&pair[1]))
    }
}

impl Deref for Api {
    type Target = base::Api;

    fn deref(&self) -> &base::Api {
        self.base
    }
}
