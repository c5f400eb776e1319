//! The parts of the CUDA driver's and CUPTI's C interfaces that tracing uses.
//!
//! Each activity record is the prefix that CUDA 12 and 13 share: newer versions only append
//! fields. The tests in `layout.rs` check every offset and constant against NVIDIA's headers.

#[cfg(test)]
mod layout;
pub(crate) mod profiler;

use std::ffi::{CStr, c_char, c_void};

use crate::process::library::functions;

/// `CUresult` or `CUptiResult`.
pub(crate) type Status = u32;
pub(crate) type Context = *mut c_void;

pub(crate) const SUCCESS: Status = 0;
pub(crate) const ERROR_MAX_LIMIT_REACHED: Status = 12;
pub(crate) const ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: Status = 39;

pub(crate) const CB_DOMAIN_DRIVER_API: u32 = 1;
pub(crate) const CB_DOMAIN_RESOURCE: u32 = 3;
pub(crate) const API_ENTER: u32 = 0;
pub(crate) const CBID_RESOURCE_CONTEXT_CREATED: u32 = 1;
pub(crate) const CBID_RESOURCE_CONTEXT_DESTROY_STARTING: u32 = 2;
pub(crate) const CBID_RESOURCE_CU_INIT_FINISHED: u32 = 5;
pub(crate) const CBID_RESOURCE_MODULE_LOADED: u32 = 6;
pub(crate) const CBID_RESOURCE_MODULE_UNLOAD_STARTING: u32 = 7;

pub(crate) const ACTIVITY_KIND_MEMCPY: u32 = 1;
pub(crate) const ACTIVITY_KIND_MEMSET: u32 = 2;
pub(crate) const ACTIVITY_KIND_CONCURRENT_KERNEL: u32 = 10;
pub(crate) const ACTIVITY_KIND_MEMCPY2: u32 = 22;
pub(crate) const ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER: u32 = 5;
pub(crate) const ACTIVITY_FLAG_FLUSH_FORCED: u32 = 1;
pub(crate) const ACTIVITY_MEMCPY_KIND_HTOD: u8 = 1;
pub(crate) const ACTIVITY_MEMCPY_KIND_DTOH: u8 = 2;
pub(crate) const ACTIVITY_MEMCPY_KIND_HTOA: u8 = 3;
pub(crate) const ACTIVITY_MEMCPY_KIND_ATOH: u8 = 4;
pub(crate) const ACTIVITY_MEMCPY_KIND_HTOH: u8 = 9;
pub(crate) const ACTIVITY_MEMCPY_KIND_PTOP: u8 = 10;

pub(crate) const POINTER_ATTRIBUTE_DEVICE_ORDINAL: u32 = 9;
pub(crate) const DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: u32 = 16;
pub(crate) const DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: u32 = 75;
pub(crate) const DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: u32 = 76;

/// `CUpti_CallbackData`: one driver call, on entry or exit.
#[repr(C)]
pub(crate) struct CallbackData {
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

/// `CUpti_ResourceData`.
#[repr(C)]
pub(crate) struct ResourceData {
    pub context: Context,
    pub resource_handle: *mut c_void,
    pub resource_descriptor: *mut c_void,
}

/// The start of `CUpti_ActivityKernel9` and its successors.
#[repr(C)]
pub(crate) struct Kernel {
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
}

/// The start of `CUpti_ActivityMemcpy5`, `CUpti_ActivityMemset4` and their successors.
#[repr(C)]
pub(crate) struct Transfer {
    pub kind: u32,
    /// For copies only.
    pub copy_kind: u8,
    pub bytes: u64,
    pub start: u64,
    pub end: u64,
    pub device_id: u32,
    pub context_id: u32,
    pub stream_id: u32,
    /// Elsewhere in a [`PeerCopy`].
    pub correlation_id: u32,
}

/// The start of `CUpti_ActivityMemcpyPtoP4` and its successors.
#[repr(C)]
pub(crate) struct PeerCopy {
    _transfer: [u64; 7],
    _destination_context: u32,
    pub correlation_id: u32,
}

/// An activity record, by kind.
pub(crate) enum Record<'a> {
    /// With its name.
    Kernel(&'a Kernel, &'a CStr),
    /// With its correlation id.
    Transfer(&'a Transfer, u32),
    Other,
}

impl Record<'_> {
    /// # Safety
    /// `kind` comes from `cuptiActivityGetNextRecord`, and its buffer outlives the result.
    pub(crate) unsafe fn at(kind: *const u32) -> Self {
        // SAFETY: records are aligned to 8 bytes and start with the kind that gives their layout.
        // A kernel's name is null or a C string that CUPTI keeps.
        unsafe {
            match *kind {
                ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    let kernel = &*kind.cast::<Kernel>();
                    let name = kernel.name;
                    Self::Kernel(kernel, if name.is_null() { c"?" } else { CStr::from_ptr(name) })
                }
                ACTIVITY_KIND_MEMCPY | ACTIVITY_KIND_MEMSET => {
                    Self::Transfer(&*kind.cast(), (*kind.cast::<Transfer>()).correlation_id)
                }
                ACTIVITY_KIND_MEMCPY2 => {
                    Self::Transfer(&*kind.cast(), (*kind.cast::<PeerCopy>()).correlation_id)
                }
                _ => Self::Other,
            }
        }
    }
}

pub(crate) type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);
pub(crate) type BufferRequested = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub(crate) type BufferCompleted = unsafe extern "C" fn(Context, u32, *mut u8, usize, usize);

functions! {
    /// Functions of `libcuda`.
    pub(crate) struct Driver {
        fn cuDriverGetVersion(version: *mut i32) -> Status;
        fn cuCtxGetDevice(ordinal: *mut i32) -> Status;
        fn cuPointerGetAttribute(value: *mut c_void, attribute: u32, address: u64) -> Status;
        fn cuDeviceGetCount(count: *mut i32) -> Status;
        fn cuDeviceGetName(name: *mut c_char, length: i32, device: i32) -> Status;
        fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) -> Status;
    }
}

functions! {
    /// Functions of `libcupti`.
    pub(crate) struct Cupti {
        fn cuptiGetVersion(version: *mut u32) -> Status;
        fn cuptiGetResultString(status: Status, text: *mut *const c_char) -> Status;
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
