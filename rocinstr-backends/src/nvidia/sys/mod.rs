//! All that we declare of the CUDA driver and CUPTI. This file has what tracing uses.
//!
//! Each activity record is the prefix that CUDA 12 and 13 share: newer versions only append
//! fields. The tests in `layout.rs` check every declaration against NVIDIA's headers.
#![cfg_attr(not(all(feature = "doctor", feature = "replay")), allow(dead_code))]

pub(crate) mod launch;
#[cfg(all(test, not(loom)))]
mod layout;
pub(crate) mod light;
pub(crate) mod nvml;
pub(crate) mod profiler;
mod record;
#[cfg(feature = "replay")]
pub(crate) mod replay;

use std::ffi::{c_char, c_void};

pub(crate) use record::{Record, Source};

use crate::process::declare::{callbacks, check, constants, structs};
use crate::process::library::functions;

/// `CUresult` or `CUptiResult`.
pub(crate) type Status = u32;
pub(crate) type Context = *mut c_void;
/// A `CUcontext`, `CUmodule`, `CUlibrary`, `CUfunction`, `CUkernel` or `CUstream`.
pub(crate) type Handle = usize;

constants! {
    "CUPTI_":
    SUCCESS: Status = 0;
    ERROR_INVALID_PARAMETER: Status = 1;
    ERROR_MAX_LIMIT_REACHED: Status = 12;
    ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: Status = 39;

    CB_DOMAIN_DRIVER_API: u32 = 1;
    CB_DOMAIN_RESOURCE: u32 = 3;
    API_ENTER: u32 = 0;
    CBID_RESOURCE_CONTEXT_CREATED: u32 = 1;
    CBID_RESOURCE_CONTEXT_DESTROY_STARTING: u32 = 2;
    CBID_RESOURCE_CU_INIT_FINISHED: u32 = 5;
    CBID_RESOURCE_MODULE_LOADED: u32 = 6;
    CBID_RESOURCE_MODULE_UNLOAD_STARTING: u32 = 7;
    CBID_RESOURCE_GRAPHNODE_CREATED: u32 = 13;
    CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING: u32 = 14;
    CBID_RESOURCE_GRAPHNODE_CLONED: u32 = 20;

    ACTIVITY_KIND_MEMCPY: u32 = 1;
    ACTIVITY_KIND_MEMSET: u32 = 2;
    ACTIVITY_KIND_CONCURRENT_KERNEL: u32 = 10;
    ACTIVITY_KIND_MEMCPY2: u32 = 22;
    ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER: u32 = 5;
    ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED: u32 = 8;
    ACTIVITY_FLAG_FLUSH_FORCED: u32 = 1;
    ACTIVITY_MEMCPY_KIND_HTOD: u8 = 1;
    ACTIVITY_MEMCPY_KIND_DTOH: u8 = 2;
    ACTIVITY_MEMCPY_KIND_HTOA: u8 = 3;
    ACTIVITY_MEMCPY_KIND_ATOH: u8 = 4;
    ACTIVITY_MEMCPY_KIND_DTOD: u8 = 8;
    ACTIVITY_MEMCPY_KIND_HTOH: u8 = 9;
    ACTIVITY_MEMCPY_KIND_PTOP: u8 = 10;
}

constants! {
    "CUPTI_" if "CUDA_VERSION >= 13000":
    CB_DOMAIN_STATE: u32 = 6;
    CBID_STATE_FATAL_ERROR: u32 = 1;
    CBID_STATE_ERROR: u32 = 2;
    CBID_STATE_WARNING: u32 = 3;
    CBID_RESOURCE_GRAPH_NODE_UPDATED: u32 = 22;
}

pub(crate) const GRAPH_NODE_EVENTS: [u32; 4] = [
    CBID_RESOURCE_GRAPHNODE_CREATED,
    CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING,
    CBID_RESOURCE_GRAPHNODE_CLONED,
    CBID_RESOURCE_GRAPH_NODE_UPDATED,
];

/// Declares the errors after which a context can do no more work.
macro_rules! faults {
    ($($name:ident = $status:literal,)*) => {
        constants! { "CUDA_ERROR_" if "CUDA_VERSION >= 13000": $($name: Status = $status;)* }
        pub(crate) const FAULTS: &[Status] = &[$($name),*];
    };
}

faults! {
    ECC_UNCORRECTABLE = 214,
    NVLINK_UNCORRECTABLE = 220,
    CONTAINED = 226,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_TIMEOUT = 702,
    ASSERT = 710,
    HARDWARE_STACK_ERROR = 714,
    ILLEGAL_INSTRUCTION = 715,
    MISALIGNED_ADDRESS = 716,
    INVALID_ADDRESS_SPACE = 717,
    INVALID_PC = 718,
    LAUNCH_FAILED = 719,
    TENSOR_MEMORY_LEAK = 721,
}

constants! {
    "CU_":
    GRAPH_NODE_TYPE_KERNEL: u32 = 0;
    GRAPH_NODE_TYPE_MEMCPY: u32 = 1;
    GRAPH_NODE_TYPE_MEMSET: u32 = 2;
    POINTER_ATTRIBUTE_DEVICE_ORDINAL: u32 = 9;
    DEVICE_ATTRIBUTE_CLOCK_RATE: u32 = 13;
    DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: u32 = 16;
    DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: u32 = 36;
    DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: u32 = 37;
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: u32 = 75;
    DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: u32 = 76;
    STREAM_PER_THREAD: u64 = 2;
    POINTER_ATTRIBUTE_CONTEXT: u32 = 1;
    GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH: u64 = 4 => "CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH";
}

constants! {
    "CU_" if "CUDA_VERSION >= 12030":
    DEVICE_ATTRIBUTE_MPS_ENABLED: u32 = 133;
}

structs! {
    /// One driver call, on entry or exit.
    pub(crate) struct CallbackData is "CUpti_CallbackData" {
        pub callback_site: u32,
        pub function_name: *const c_char,
        /// The call's `…_params` struct from `generated_cuda_meta.h`.
        pub function_params: *const c_void,
        /// A [`Status`], on exit only.
        pub function_return_value: *mut c_void,
        /// The kernel's name, for launches only.
        pub symbol_name: *const c_char,
        pub context: Context,
        pub context_uid: u32,
        pub correlation_data: *mut u64,
        pub correlation_id: u32,
    }

    pub(crate) struct ResourceData is "CUpti_ResourceData" {
        pub context: Context,
        pub resource_handle: *mut c_void,
        pub resource_descriptor: *mut c_void,
    }

    pub(crate) struct ModuleData is "CUpti_ModuleResourceData" {
        pub id: u32 = "moduleId",
        pub size: usize = "cubinSize",
        pub cubin: *const u8 = "pCubin",
    }

    pub(crate) struct GraphData starts "CUpti_GraphData" {
        _graphs: [Handle; 2],
        pub node: Handle,
        pub original_node: Handle,
    }

    pub(crate) struct StateData is "CUpti_StateData" if "CUDA_VERSION >= 13000" {
        _result: Status,
        pub message: *const c_char = "notification.message",
    }

    pub(crate) struct Kernel starts "CUpti_ActivityKernelN" {
        pub kind: u32,
        _cache_config: [u8; 2],
        pub registers_per_thread: u16,
        _partitioned_cache: [u32; 2],
        pub start: u64,
        pub end: u64,
        _completed: u64,
        pub device_id: u32,
        pub context_id: u32,
        pub stream_id: u32,
        pub grid_x: u32,
        pub grid_y: u32,
        pub grid_z: u32,
        pub block_x: u32,
        pub block_y: u32,
        pub block_z: u32,
        pub static_shared_memory: u32,
        pub dynamic_shared_memory: u32,
        pub local_memory_per_thread: u32,
        _local_memory_total: u32,
        pub correlation_id: u32,
        _grid_id: i64,
        pub name: *const c_char,
        _queueing_and_shared_memory: [u64; 4],
        pub graph_node_id: u64,
    }

    /// A copy or a fill.
    pub(crate) struct Transfer starts "CUpti_ActivityMemcpyN" {
        pub kind: u32,
        /// For copies only.
        pub copy_kind: u8,
        pub bytes: u64,
        pub start: u64,
        pub end: u64,
        pub device_id: u32,
        pub context_id: u32,
        pub stream_id: u32,
        /// This and the node are elsewhere in a [`PeerCopy`].
        pub correlation_id: u32,
        _reserved: [u64; 2],
        pub graph_node_id: u64,
    }

    pub(crate) struct PeerCopy starts "CUpti_ActivityMemcpyPtoPN" {
        _transfer: [u64; 7],
        _destination_context: u32,
        pub correlation_id: u32,
        _reserved: u64,
        pub graph_node_id: u64,
    }
}

check!(|_| {
    use crate::process::headers::offsets;
    [
        offsets!(
            Transfer,
            "CUpti_ActivityMemsetN",
            kind = "kind",
            bytes = "bytes",
            start = "start",
            end = "end",
            device_id = "deviceId",
            context_id = "contextId",
            stream_id = "streamId",
            correlation_id = "correlationId",
            graph_node_id = "graphNodeId"
        ),
        offsets!(
            Transfer,
            "CUpti_ActivityMemcpyPtoPN",
            kind = "kind",
            copy_kind = "copyKind",
            bytes = "bytes",
            start = "start",
            end = "end",
            device_id = "deviceId",
            context_id = "contextId",
            stream_id = "streamId"
        ),
    ]
    .concat()
});

callbacks! {
    pub(crate) type Callback is "CUpti_CallbackFunc" = fn(*mut c_void, u32, u32, *const c_void);
    pub(crate) type BufferRequested is "CUpti_BuffersCallbackRequestFunc"
        = fn(*mut *mut u8, *mut usize, *mut usize);
    pub(crate) type BufferCompleted is "CUpti_BuffersCallbackCompleteFunc"
        = fn(Context, u32, *mut u8, usize, usize);
}

functions! {
    /// Functions that the `libcuda` of every CUDA 12 has.
    pub(crate) struct Driver {
        fn cuInit(flags: u32) -> Status;
        fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) -> Status;
        fn cuCtxSetCurrent(context: Handle) -> Status;
        fn cuCtxPushCurrent_v2(context: Handle) -> Status;
        fn cuCtxPopCurrent_v2(context: *mut Handle) -> Status;
        fn cuCtxSynchronize() -> Status;
        fn cuModuleLoadData(module: *mut Handle, image: *const u8) -> Status;
        fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) -> Status;
        fn cuLaunchKernel(
            function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
            block_z: u32, shared_bytes: u32, stream: Handle, arguments: *mut *mut c_void,
            extra: *mut *mut c_void,
        ) -> Status;
        fn cuMemAlloc_v2(address: *mut u64, bytes: usize) -> Status;
        fn cuMemFree_v2(address: u64) -> Status;
        fn cuMemcpyHtoD_v2(to: u64, from: *const u8, bytes: usize) -> Status;
        fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize) -> Status;
        fn cuGetErrorName(status: Status, name: *mut *const c_char) -> Status;
        fn cuGetErrorString(status: Status, meaning: *mut *const c_char) -> Status;
        fn cuGraphNodeGetType(node: Handle, kind: *mut u32) -> Status;
        fn cuDriverGetVersion(version: *mut i32) -> Status;
        fn cuCtxGetDevice(ordinal: *mut i32) -> Status;
        fn cuPointerGetAttribute(value: *mut c_void, attribute: u32, address: u64) -> Status;
        fn cuDeviceGetCount(count: *mut i32) -> Status;
        fn cuDeviceGetName(name: *mut c_char, length: i32, device: i32) -> Status;
        fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) -> Status;
    }
}

functions! {
    /// The functions of `libcuda` that say which card a device is.
    pub(crate) struct Identity {
        fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: i32) -> Status;
        fn cuDeviceGetPCIBusId(bus_id: *mut c_char, length: i32, device: i32) -> Status;
    }
}

functions! {
    /// Functions of `libcupti`.
    pub(crate) struct Cupti {
        fn cuptiGetVersion(version: *mut u32) -> Status;
        fn cuptiGetResultString(status: Status, text: *mut *const c_char) -> Status;
        fn cuptiDeviceSupported(device: i32, is_supported: *mut i32) -> Status;
        fn cuptiGetDeviceId(context: Context, device: *mut u32) -> Status;
        fn cuptiGetStreamIdEx(of: Context, stream: *mut c_void, per_thread: u8, id: *mut u32) -> Status;
        fn cuptiGetGraphNodeId(node: Handle, id: *mut u64) -> Status;
        fn cuptiSubscribe(handle: *mut usize, callback: Callback, user: *mut c_void) -> Status;
        fn cuptiGetCallbackName(domain: u32, id: u32, name: *mut *const c_char) -> Status;
        fn cuptiEnableCallback(enable: u32, handle: usize, domain: u32, id: u32) -> Status;
        fn cuptiActivitySetAttribute(key: u32, size: *mut usize, value: *mut c_void) -> Status;
        fn cuptiActivityRegisterTimestampCallback(now: extern "C" fn() -> u64) -> Status;
        fn cuptiActivityRegisterCallbacks(take: BufferRequested, give: BufferCompleted) -> Status;
        fn cuptiActivityEnable(kind: u32) -> Status;
        fn cuptiActivityDisable(kind: u32) -> Status;
        fn cuptiActivityFlushPeriod(milliseconds: u32) -> Status;
        fn cuptiActivityFlushAll(flags: u32) -> Status;
        fn cuptiActivityGetNextRecord(buffer: *mut u8, used: usize, next: *mut *mut u32) -> Status;
        fn cuptiActivityGetNumDroppedRecords(of: Context, stream: u32, count: *mut usize) -> Status;
    }
}
