//! The part of the CUDA driver's interface that capture and replay use (CUDA 12.4 or newer).

use crate::gpu::capture::descriptor::Chip;
use crate::gpu::capture::error::{Error, Result};
use crate::nvidia::device::{Description, describe};
use crate::nvidia::libraries;
pub(super) use crate::nvidia::sys::POINTER_ATTRIBUTE_DEVICE_ORDINAL;
use crate::nvidia::sys::{SUCCESS, Status};
pub(super) use crate::nvidia::trace::launch::{LaunchAttribute, LaunchConfig};
use crate::process;
use crate::process::library::functions;
use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

/// A `CUcontext`, `CUmodule`, `CUlibrary`, `CUfunction`, `CUkernel` or `CUstream`.
pub(super) type Handle = usize;

pub(super) const ERROR_NOT_READY: Status = 600;
pub(super) const STREAM_NON_BLOCKING: u32 = 1;
const STREAM_PER_THREAD: Handle = 2;
pub(super) const LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
pub(super) const LAUNCH_PARAM_BUFFER_SIZE: usize = 2;
pub(super) const LIMIT_STACK_SIZE: u32 = 0;
pub(super) const MEM_ALLOCATION_TYPE_PINNED: u32 = 1;
pub(super) const MEM_LOCATION_TYPE_DEVICE: u32 = 1;
pub(super) const MEM_ACCESS_FLAGS_PROT_READWRITE: u32 = 3;
pub(super) const MEMORYTYPE_HOST: u64 = 1;
pub(super) const POINTER_ATTRIBUTE_CONTEXT: u32 = 1;
pub(super) const POINTER_ATTRIBUTE_MEMORY_TYPE: u32 = 2;
pub(super) const POINTER_ATTRIBUTE_IS_MANAGED: u32 = 8;
pub(super) const POINTER_ATTRIBUTE_ACCESS_FLAGS: u32 = 16;

/// `CUmemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Location {
    pub kind: u32,
    pub id: i32,
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub(super) struct AllocationProperties {
    pub kind: u32,
    pub handle_types: u32,
    pub location: Location,
    pub rest: [u64; 2],
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub(super) struct Access {
    pub location: Location,
    pub flags: u32,
}

const _: () = assert!(size_of::<AllocationProperties>() == 32 && size_of::<Access>() == 12);

functions! {
    pub(super) struct Driver {
        fn cuInit(flags: u32) -> Status;
        fn cuGetErrorName(status: Status, name: *mut *const c_char) -> Status;
        fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32) -> Status;
        fn cuDevicePrimaryCtxRelease_v2(device: i32) -> Status;
        fn cuCtxPushCurrent_v2(context: Handle) -> Status;
        fn cuCtxPopCurrent_v2(context: *mut Handle) -> Status;
        fn cuCtxGetDevice(device: *mut i32) -> Status;
        fn cuCtxGetLimit(value: *mut usize, limit: u32) -> Status;
        fn cuCtxSetLimit(limit: u32, value: usize) -> Status;
        fn cuCtxSynchronize() -> Status;
        fn cuStreamCreate(stream: *mut Handle, flags: u32) -> Status;
        fn cuStreamDestroy_v2(stream: Handle) -> Status;
        fn cuStreamSynchronize(stream: Handle) -> Status;
        fn cuStreamQuery(stream: Handle) -> Status;
        fn cuStreamGetCtx(stream: Handle, context: *mut Handle) -> Status;
        fn cuStreamIsCapturing(stream: Handle, capturing: *mut u32) -> Status;
        fn cuModuleLoadData(module: *mut Handle, image: *const u8) -> Status;
        fn cuModuleUnload(module: Handle) -> Status;
        fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char) -> Status;
        fn cuModuleGetGlobal_v2(at: *mut u64, size: *mut u64, of: Handle, name: *const c_char) -> Status;
        fn cuKernelGetFunction(function: *mut Handle, kernel: Handle) -> Status;
        fn cuLibraryGetModule(module: *mut Handle, library: Handle) -> Status;
        fn cuFuncLoad(function: Handle) -> Status;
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

pub(super) fn driver() -> Result<&'static Driver> {
    static DRIVER: LazyLock<Result<Driver, process::Error>> = LazyLock::new(|| {
        Driver::load(&libraries::driver()?.library).map_err(|cause| {
            process::Error::Missing(format!("a driver for CUDA 12.4 or newer is needed ({cause})"))
        })
    });
    DRIVER.as_ref().map_err(|cause| cause.clone().into())
}

/// Calls a driver function, unheard by tracing, and turns its failure into an error that names
/// it. Needs an `unsafe` block.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        $crate::nvidia::replay::driver::driver().and_then(|driver| {
            let status = $crate::nvidia::trace::subscriber::quiet(|| driver.$function($($argument),*));
            driver.check(stringify!($function), status)
        })
    };
}
pub(super) use call;

impl Driver {
    pub fn check(&self, function: &str, status: Status) -> Result<()> {
        match status {
            SUCCESS => Ok(()),
            _ => Err(Error::Driver(format!("{function} failed with {}", self.error_name(status)))),
        }
    }

    pub fn error_name(&self, status: Status) -> String {
        let mut name = std::ptr::null();
        // SAFETY: the driver stores a static string, or null for a code it does not know.
        unsafe {
            self.cuGetErrorName(status, &mut name);
            if name.is_null() {
                format!("error {status}")
            } else {
                CStr::from_ptr(name).to_string_lossy().into()
            }
        }
    }
}

/// A context, current on this thread until dropped.
pub(super) struct Current(std::marker::PhantomData<*mut ()>);

impl Current {
    pub fn push(context: Handle) -> Result<Self> {
        // SAFETY: callers hold the context alive.
        unsafe { call!(cuCtxPushCurrent_v2(context)) }.map(|()| Self(Default::default()))
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: pops what `push` pushed, on the same thread.
        drop(unsafe { call!(cuCtxPopCurrent_v2(&mut 0)) });
    }
}

pub(super) fn chip(device: i32) -> Result<Chip> {
    let Description { name, architecture, multiprocessors } = describe(device)?;
    Ok(Chip {
        backend: crate::nvidia::FEATURE.into(),
        name,
        architecture,
        compute_units: multiprocessors,
    })
}

/// The offset and size of each of a function's parameters.
pub(super) fn parameters(function: Handle) -> Vec<(usize, usize)> {
    let parameter = |index| {
        let (mut offset, mut size) = (0, 0);
        // SAFETY: the pointers are valid. An index past the last parameter gives an error.
        let found = unsafe { call!(cuFuncGetParamInfo(function, index, &mut offset, &mut size)) };
        found.ok().map(|()| (offset, size))
    };
    (0..).map_while(parameter).collect()
}

/// A variable of a module of the current context.
pub(super) fn global(
    module: Handle,
    name: &str,
) -> Option<crate::gpu::capture::address_range::AddressRange> {
    let (name, mut address, mut size) = (std::ffi::CString::new(name).ok()?, 0, 0);
    // SAFETY: the pointers are valid, and the name ends in a zero.
    unsafe { call!(cuModuleGetGlobal_v2(&mut address, &mut size, module, name.as_ptr())) }.ok()?;
    Some(crate::gpu::capture::address_range::AddressRange { address, size })
}

/// A stream as a call meant it, for use with the functions here, whose null stream is the legacy one.
pub(super) fn explicit_stream(stream: Handle, per_thread: bool) -> Handle {
    if stream == 0 && per_thread { STREAM_PER_THREAD } else { stream }
}
