//! What mode `light` uses of the driver.

use std::ffi::c_char;

use super::{Handle, Status};
use crate::process::declare::{constants, structs};
use crate::process::library::functions;

constants! {
    "CU_":
    STREAM_LEGACY: u64 = 1;
    STREAM_NON_BLOCKING: u32 = 1;
    STREAM_CAPTURE_MODE_RELAXED: u32 = 2;
    MEMHOSTREGISTER_DEVICEMAP: u32 = 2;
    MEMORYTYPE_HOST: u32 = 1;
    MEMORYTYPE_UNIFIED: u32 = 4;
    NOT_INITIALIZED: Status = 3 => "CUDA_ERROR_NOT_INITIALIZED";
    NOT_READY: Status = 600 => "CUDA_ERROR_NOT_READY";
}

structs! {
    pub(crate) struct PlaneCopy is "CUDA_MEMCPY2D" {
        _source_corner: [usize; 2],
        pub source_type: u32 = "srcMemoryType",
        _source_and_destination_corner: [usize; 6],
        pub destination_type: u32 = "dstMemoryType",
        _destination: [usize; 4],
        pub size: [u64; 2] = "WidthInBytes",
    }

    pub(crate) struct VolumeCopy is "CUDA_MEMCPY3D" {
        _source_corner: [usize; 4],
        pub source_type: u32 = "srcMemoryType",
        _source_and_destination_corner: [usize; 10],
        pub destination_type: u32 = "dstMemoryType",
        _destination: [usize; 6],
        pub size: [u64; 3] = "WidthInBytes",
    }

    pub(crate) struct PeerVolumeCopy is "CUDA_MEMCPY3D_PEER" {
        _places: [usize; 22],
        pub size: [u64; 3] = "WidthInBytes",
    }
}

functions! {
    /// Functions that `libcuda` has from CUDA 12.4.
    pub(crate) struct Timing if "CUDA_VERSION >= 12040" {
        fn cuCtxGetCurrent(context: *mut Handle) -> Status;
        fn cuCtxFromGreenCtx(context: *mut Handle, green: Handle) -> Status;
        fn cuDevicePrimaryCtxGetState(device: i32, flags: *mut u32, is_active: *mut i32) -> Status;
        fn cuThreadExchangeStreamCaptureMode(mode: *mut u32) -> Status;
        fn cuStreamCreate(stream: *mut Handle, flags: u32) -> Status;
        fn cuStreamDestroy_v2(stream: Handle) -> Status;
        fn cuStreamGetCtx(stream: Handle, context: *mut Handle) -> Status;
        fn cuStreamGetId(stream: Handle, id: *mut u64) -> Status;
        fn cuStreamIsCapturing(stream: Handle, capturing: *mut u32) -> Status;
        fn cuStreamQuery(stream: Handle) -> Status;
        fn cuEventCreate(event: *mut Handle, flags: u32) -> Status;
        fn cuEventRecord(event: Handle, stream: Handle) -> Status;
        fn cuEventQuery(event: Handle) -> Status;
        fn cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle) -> Status;
        fn cuFuncGetName(name: *mut *const c_char, function: Handle) -> Status;
        fn cuFuncLoad(function: Handle) -> Status;
        fn cuKernelGetName(name: *mut *const c_char, kernel: Handle) -> Status;
        fn cuKernelGetFunction(function: *mut Handle, kernel: Handle) -> Status;
        fn cuMemHostRegister_v2(memory: *mut u8, bytes: usize, flags: u32) -> Status;
        fn cuMemHostGetDevicePointer_v2(address: *mut u64, memory: *mut u8, flags: u32) -> Status;
    }
}
