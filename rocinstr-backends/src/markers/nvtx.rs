//! What NVTX version 3 passes between a program and a tool, from `nvtxTypes.h` and `nvToolsExt.h`.
//!
//! There is no NVTX library. Each module that includes the header opens the file that
//! [`VARIABLE`] names and calls its [`ENTRY`], which fills the module's tables of functions.

use std::ffi::{c_int, c_uint, c_void};

use crate::process::declare::{constants, structs};

pub const VARIABLE: &str = "NVTX_INJECTION64_PATH";
pub const ENTRY: &str = "InitializeInjectionNvtx2";

pub type Pointer = *mut c_void;
/// Gives zero on failure.
pub type Entry = unsafe extern "C" fn(GetExportTable) -> c_int;
pub type GetExportTable = unsafe extern "C" fn(u32) -> *const c_void;
/// The addresses of a module's function pointers, by callback id.
pub type FunctionTable = *const *mut Pointer;

constants! {
    "NVTX_":
    EXPORT_CALLBACKS: u32 = 1 => "NVTX_ETID_CALLBACKS";
    EXPORT_VERSION: u32 = 3 => "NVTX_ETID_VERSIONINFO";

    MODULE_CORE: c_int = 1 => "NVTX_CB_MODULE_CORE";
    MODULE_DOMAINS: c_int = 5 => "NVTX_CB_MODULE_CORE2";
    RANGE_PUSH_A: usize = 9 => "NVTX_CBID_CORE_RangePushA";
    RANGE_POP: usize = 11 => "NVTX_CBID_CORE_RangePop";
}

structs! {
    pub struct Callbacks is "NvtxExportTableCallbacks" {
        pub size: usize = "struct_size",
        /// Gives a module's table and its length, or zero.
        pub table: unsafe extern "C" fn(c_int, *mut FunctionTable, *mut c_uint) -> c_int = "GetModuleFunctionTable",
    }

    pub struct Version is "NvtxExportTableVersionInfo" {
        pub size: usize = "struct_size",
        pub version: u32,
        pub reserved: u32 = "reserved0",
        pub set_tool_version: extern "C" fn(u32) = "SetInjectionNvtxVersion",
    }

    pub struct Attributes is "nvtxEventAttributes_t" {
        pub version: u16,
        pub size: u16,
        pub category_and_color: [u32; 3] = "category",
        pub payload_type: i32,
        pub reserved: i32 = "reserved0",
        pub payload: Payload,
        pub message_type: i32,
        pub message: *const c_void,
    }
}

#[repr(C)]
pub union Payload {
    pub long: u64,
    pub short: u32,
}

#[cfg(all(test, not(loom)))]
#[test]
fn declarations_match_the_headers() {
    use crate::process::headers::{Headers, camel_case, includes, tool};
    let (folders, source) =
        (vec![tool("nvtx/nvidia/cu13/include")], includes(&["nvtx3/nvToolsExt"]));
    Headers { library: "NVTX", folders, source, spelling: camel_case }.check(&[]);
}
