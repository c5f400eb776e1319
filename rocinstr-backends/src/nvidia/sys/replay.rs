//! What capture and replay use of the CUDA driver (12.4 or newer), beyond what tracing and `light` do.

use std::ffi::{c_char, c_void};

use super::launch::LaunchConfig;
use super::{Handle, Status};
use crate::process::declare::{check, constants, structs};
use crate::process::library::functions;

constants! {
    "CU_":
    LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
    LAUNCH_PARAM_BUFFER_SIZE: usize = 2;
    LIMIT_STACK_SIZE: u32 = 0;
    MEM_ALLOCATION_TYPE_PINNED: u32 = 1;
    MEM_LOCATION_TYPE_DEVICE: u32 = 1;
    MEM_ACCESS_FLAGS_PROT_READWRITE: u32 = 3;
    POINTER_ATTRIBUTE_MEMORY_TYPE: u32 = 2;
    POINTER_ATTRIBUTE_IS_MANAGED: u32 = 8;
    POINTER_ATTRIBUTE_ACCESS_FLAGS: u32 = 16;
    MAX_DYNAMIC_SHARED_SIZE: u32 = 8 => "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES";
}

/// `CUlaunchAttributeID`, its name in a capture, and the 32-bit words of the value.
pub(crate) const OF_LAUNCH: [(u32, &str, usize); 13] = [
    (1, "access_policy_window", 7),
    (2, "cooperative", 1),
    (4, "cluster_dimension", 3),
    (5, "cluster_scheduling_policy_preference", 1),
    (6, "programmatic_stream_serialization", 1),
    (8, "priority", 1),
    (9, "mem_sync_domain_map", 1),
    (10, "mem_sync_domain", 1),
    (11, "preferred_cluster_dimension", 3),
    (14, "preferred_shared_memory_carveout", 1),
    (16, "nvlink_util_centric_scheduling", 1),
    (17, "portable_cluster_size_mode", 1),
    (18, "shared_memory_mode", 1),
];

constants! {
    "CU_LAUNCH_ATTRIBUTE_" if "CUDA_VERSION >= 12040":
    IGNORE: u32 = 0;
    SYNCHRONIZATION_POLICY: u32 = 3;
    PROGRAMMATIC_EVENT: u32 = 7;
    LAUNCH_COMPLETION_EVENT: u32 = 12;
    DEVICE_UPDATABLE_KERNEL_NODE: u32 = 13;
}

/// These concern the stream, events or a graph, none of which a replay has.
pub(crate) const UNRELATED: [u32; 5] = [
    IGNORE,
    SYNCHRONIZATION_POLICY,
    PROGRAMMATIC_EVENT,
    LAUNCH_COMPLETION_EVENT,
    DEVICE_UPDATABLE_KERNEL_NODE,
];

/// The `CUfunction_attribute`s that a program can set.
pub(crate) const OF_FUNCTION: [(u32, &str); 8] = [
    (MAX_DYNAMIC_SHARED_SIZE, "function.max_dynamic_shared_size_bytes"),
    (9, "function.preferred_shared_memory_carveout"),
    (11, "function.required_cluster_width"),
    (12, "function.required_cluster_height"),
    (13, "function.required_cluster_depth"),
    (14, "function.non_portable_cluster_size_allowed"),
    (15, "function.cluster_scheduling_policy_preference"),
    (17, "function.shared_memory_mode"),
];

// A capture's names are the header's, in lower case.
check!(if "CUDA_VERSION >= 13050": |_| {
    let of_launch = OF_LAUNCH.map(|(id, name, _)| (id, format!("CU_LAUNCH_ATTRIBUTE_{name}")));
    let of_function =
        OF_FUNCTION.map(|(id, name)| (id, name.replace("function.", "CU_FUNC_ATTRIBUTE_")));
    let all = of_launch.into_iter().chain(of_function);
    all.map(|(id, name)| crate::process::headers::constant(&name.to_uppercase(), id.into())).collect()
});

structs! {
    #[derive(Clone, Copy)]
    pub(crate) struct Location is "CUmemLocation" {
        pub kind: u32 = "type",
        pub id: i32,
    }

    pub(crate) struct AllocationProperties is "CUmemAllocationProp" {
        pub kind: u32 = "type",
        pub handle_types: u32 = "requestedHandleTypes",
        pub location: Location,
        pub rest: [u64; 2] = "",
    }

    pub(crate) struct Access is "CUmemAccessDesc" {
        pub location: Location,
        pub flags: u32,
    }
}

functions! {
    pub(crate) struct Driver if "CUDA_VERSION >= 12040" {
        fn cuGetErrorName(status: Status, name: *mut *const c_char) -> Status;
        fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status;
        fn cuCtxGetLimit(value: *mut usize, limit: u32) -> Status;
        fn cuCtxSetLimit(limit: u32, value: usize) -> Status;
        fn cuStreamSynchronize(stream: Handle) -> Status;
        fn cuModuleUnload(module: Handle) -> Status;
        fn cuModuleGetGlobal_v2(at: *mut u64, size: *mut u64, of: Handle, name: *const c_char) -> Status;
        fn cuLibraryGetModule(module: *mut Handle, library: Handle) -> Status;
        fn cuFuncGetModule(module: *mut Handle, function: Handle) -> Status;
        fn cuFuncGetParamInfo(of: Handle, index: usize, offset: *mut usize, size: *mut usize) -> Status;
        fn cuFuncGetAttribute(value: *mut u32, attribute: u32, function: Handle) -> Status;
        fn cuFuncSetAttribute(function: Handle, attribute: u32, value: u32) -> Status;
        fn cuLaunchKernelEx(
            config: *const LaunchConfig,
            function: Handle,
            parameters: *const *const u8,
            extra: *const *const u8,
        ) -> Status;
        fn cuPointerGetAttributes(count: u32, of: *const u32, values: *const *mut u64, at: u64) -> Status;
        fn cuMemGetAddressRange_v2(base: *mut u64, size: *mut u64, address: u64) -> Status;
        fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64) -> Status;
        fn cuMemHostAlloc(memory: *mut *mut u8, size: usize, flags: u32) -> Status;
        fn cuMemFreeHost(memory: *mut c_void) -> Status;
        fn cuMemcpyAsync(to: u64, from: u64, size: u64, stream: Handle) -> Status;
        fn cuMemGetAllocationGranularity(size: *mut u64, of: *const AllocationProperties, option: u32) -> Status;
        fn cuMemAddressReserve(at: *mut u64, size: u64, alignment: u64, hint: u64, flags: u64) -> Status;
        fn cuMemAddressFree(address: u64, size: u64) -> Status;
        fn cuMemCreate(handle: *mut u64, size: u64, of: *const AllocationProperties, flags: u64) -> Status;
        fn cuMemRelease(handle: u64) -> Status;
        fn cuMemMap(address: u64, size: u64, offset: u64, handle: u64, flags: u64) -> Status;
        fn cuMemUnmap(address: u64, size: u64) -> Status;
        fn cuMemSetAccess(address: u64, size: u64, access: *const Access, count: usize) -> Status;
    }
}
