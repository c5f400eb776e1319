//! HIP's functions. A test of the HIP example also checks them against `hip-sys`.

use std::ffi::{c_char, c_int, c_void};

type Pointer = *mut c_void;

crate::process::declare::constants! {
    "":
    HOST_TO_DEVICE: c_int = 1 => "hipMemcpyHostToDevice";
    DEVICE_TO_HOST: c_int = 2 => "hipMemcpyDeviceToHost";
    NON_BLOCKING: u32 = 1 => "hipStreamNonBlocking";
}

crate::process::library::functions! {
    pub(crate) struct Functions {
        fn hipGetErrorName(error: c_int) -> *const c_char;
        fn hipGetDeviceCount(count: *mut c_int) -> c_int;
        fn hipDeviceGetPCIBusId(text: *mut c_char, length: c_int, device: c_int) -> c_int;
        fn hipSetDevice(device: c_int) -> c_int;
        fn hipModuleLoadData(module: *mut Pointer, image: *const u8) -> c_int;
        fn hipModuleGetFunction(function: *mut Pointer, module: Pointer, name: *const c_char) -> c_int;
        fn hipModuleLaunchKernel(
            function: Pointer, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
            block_z: u32, shared_bytes: u32, stream: Pointer, arguments: *mut Pointer,
            extra: *mut Pointer,
        ) -> c_int;
        fn hipStreamCreateWithFlags(stream: *mut Pointer, flags: u32) -> c_int;
        fn hipStreamSynchronize(stream: Pointer) -> c_int;
        fn hipMalloc(address: *mut Pointer, bytes: usize) -> c_int;
        fn hipFree(address: Pointer) -> c_int;
        fn hipMemcpy(to: Pointer, from: Pointer, bytes: usize, direction: c_int) -> c_int;
        fn hipEventCreate(event: *mut Pointer) -> c_int;
        fn hipEventRecord(event: Pointer, stream: Pointer) -> c_int;
        fn hipEventElapsedTime(milliseconds: *mut f32, start: Pointer, end: Pointer) -> c_int;
    }
}
