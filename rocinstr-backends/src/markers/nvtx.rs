//! What NVTX version 3 passes between a program and a tool, from `nvtxTypes.h` and `nvToolsExt.h`.
//!
//! There is no NVTX library. Each module that includes the header opens the file that
//! [`VARIABLE`] names and calls its [`ENTRY`], which fills the module's tables of functions.

use std::ffi::{c_int, c_uint, c_void};

pub const VARIABLE: &str = "NVTX_INJECTION64_PATH";
pub const ENTRY: &str = "InitializeInjectionNvtx2";

pub type Pointer = *mut c_void;
/// Gives zero on failure.
pub type Entry = unsafe extern "C" fn(GetExportTable) -> c_int;
pub type GetExportTable = unsafe extern "C" fn(u32) -> *const c_void;
/// The addresses of a module's function pointers, by callback id.
pub type FunctionTable = *const *mut Pointer;

pub const EXPORT_CALLBACKS: u32 = 1;
pub const EXPORT_VERSION: u32 = 3;

pub const MODULE_CORE: c_int = 1;
pub const MODULE_DOMAINS: c_int = 5;
pub const RANGE_PUSH_A: usize = 9;
pub const RANGE_POP: usize = 11;

#[repr(C)]
pub struct Callbacks {
    pub size: usize,
    /// Gives a module's table and its length, or zero.
    pub table: unsafe extern "C" fn(c_int, *mut FunctionTable, *mut c_uint) -> c_int,
}

#[repr(C)]
pub struct Version {
    pub size: usize,
    pub version: u32,
    pub reserved: u32,
    pub set_tool_version: extern "C" fn(u32),
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
pub struct Attributes {
    pub version: u16,
    pub size: u16,
    pub category_and_color: [u32; 3],
    pub payload_type: i32,
    pub reserved: i32,
    pub payload: Payload,
    pub message_type: i32,
    pub message: *const c_void,
}

#[repr(C)]
pub union Payload {
    pub long: u64,
    pub short: u32,
}
