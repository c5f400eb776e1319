//! What NVTX version 3 passes between a program and a tool, from `nvtxTypes.h` and `nvToolsExt.h`.
//!
//! There is no NVTX library. Each module that includes the header opens the file that
//! [`VARIABLE`] names and calls its [`ENTRY`], which fills the module's tables of functions.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::process::declare::{constants, structs};

pub const VARIABLE: &str = "NVTX_INJECTION64_PATH";
pub const ENTRY: &str = "InitializeInjectionNvtx2";

/// The entry for extensions, such as payloads.
pub const EXTENSION_ENTRY: &str = "InitializeInjectionNvtxExtension";
/// The value of [`VARIABLE`] that asks for no tool at all.
pub const NO_TOOL: &str = "./.";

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

    EXT_PAYLOAD_MODULEID: u16 = 2;
    PAYLOAD_TYPE_EXT: i32 = 0xDFBD_0009_u32 as i32;
    REGISTER_SCHEMA: usize = 0 => "NVTX3EXT_CBID_nvtxPayloadSchemaRegister";
    REGISTER_ENUM: usize = 1 => "NVTX3EXT_CBID_nvtxPayloadEnumRegister";
    MARK_PAYLOAD: usize = 2 => "NVTX3EXT_CBID_nvtxMarkPayload";
    PUSH_PAYLOAD: usize = 3 => "NVTX3EXT_CBID_nvtxRangePushPayload";
    POP_PAYLOAD: usize = 4 => "NVTX3EXT_CBID_nvtxRangePopPayload";
    START_PAYLOAD: usize = 5 => "NVTX3EXT_CBID_nvtxRangeStartPayload";
    END_PAYLOAD: usize = 6 => "NVTX3EXT_CBID_nvtxRangeEndPayload";
    DOMAIN_IS_ENABLED: usize = 7 => "NVTX3EXT_CBID_nvtxDomainIsEnabled";

    TYPE_PAYLOAD_SCHEMA_REFERENCED: u64 = 1022;
    TYPE_PAYLOAD_SCHEMA_RAW: u64 = 1023;
    FIRST_DYNAMIC_ID: u64 = 1 << 32 => "NVTX_PAYLOAD_SCHEMA_ID_DYNAMIC_START";
    SCHEMA_TYPE_DYNAMIC: u64 = 2 => "NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC";
    SCHEMA_HAS_SIZE: u64 = 1 << 6 => "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_STATIC_SIZE";
    SCHEMA_HAS_ALIGNMENT: u64 = 1 << 7 => "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ALIGNMENT";
    SCHEMA_HAS_ID: u64 = 1 << 8 => "NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID";
    ENUM_HAS_ID: u64 = 1 << 5 => "NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID";

    ENTRY_IS_POINTER: u64 = 1 << 1 => "NVTX_PAYLOAD_ENTRY_FLAG_POINTER";
    ENTRY_IS_OFFSET: u64 = 3 << 2
        => "NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_BASE|NVTX_PAYLOAD_ENTRY_FLAG_OFFSET_FROM_HERE";
    ENTRY_HIDDEN: u64 = 1 << 9 => "NVTX_PAYLOAD_ENTRY_FLAG_HIDE";
    ENTRY_IS_MESSAGE: u64 = 1 << 10 => "NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE";
    ENTRY_IS_TIME: u64 = 2 << 10 => "NVTX_PAYLOAD_ENTRY_FLAG_TIMESTAMP";
    ARRAY_FIXED_SIZE: u64 = 1 << 4 => "NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_FIXED_SIZE";
    ARRAY_ZERO_TERMINATED: u64 = 2 << 4 => "NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED";
    ARRAY_LENGTH_INDEX: u64 = 3 << 4 => "NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX";
    ARRAY_KINDS: u64 = 7 << 4
        => "NVTX_PAYLOAD_ENTRY_FLAG_IS_ARRAY|NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_PAYLOAD_INDEX";
}

/// Payloads whose bytes have no stated meaning.
pub const OPAQUE_SCHEMAS: [u64; 2] = [TYPE_PAYLOAD_SCHEMA_REFERENCED, TYPE_PAYLOAD_SCHEMA_RAW];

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
        pub payload_count: i32 = "reserved0",
        pub payload: Payload,
        pub message_type: i32,
        pub message: *const c_void,
    }

    pub struct Extension starts "nvtxExtModuleInfo_t" {
        pub nvtx_ver: u16,
        pub struct_size: u16,
        pub module_id: u16,
        pub compat_id: u16,
        pub segments_count: usize,
        pub segments: *const Segment,
    }

    pub struct Segment is "nvtxExtModuleSegment_t" {
        pub segment_id: usize,
        pub slot_count: usize,
        pub function_slots: *mut Pointer,
    }

    pub struct PayloadData is "nvtxPayloadData_t" {
        pub schema_id: u64,
        pub size: usize,
        pub payload: *const c_void,
    }

    pub struct SchemaAttributes starts "nvtxPayloadSchemaAttr_t" {
        pub field_mask: u64,
        pub name: *const c_char,
        pub r#type: u64 = "type",
        pub flags: u64,
        pub entries: *const SchemaEntry,
        pub num_entries: usize,
        pub payload_static_size: usize,
        pub pack_align: usize,
        pub schema_id: u64,
    }

    pub struct SchemaEntry is "nvtxPayloadSchemaEntry_t" {
        pub flags: u64,
        pub r#type: u64 = "type",
        pub name: *const c_char,
        pub description: *const c_char,
        pub array_or_union_detail: u64,
        pub offset: u64,
        pub semantics: *const c_void,
        pub reserved: *const c_void,
    }

    pub struct EnumAttributes starts "nvtxPayloadEnumAttr_t" {
        pub field_mask: u64,
        pub name: *const c_char,
        pub entries: *const EnumEntry,
        pub num_entries: usize,
        pub size_of_enum: usize,
        pub schema_id: u64,
    }

    pub struct EnumEntry is "nvtxPayloadEnum_t" {
        pub name: *const c_char,
        pub value: u64,
        pub is_flag: i8,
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
        (vec![tool("nvtx/nvidia/cu13/include")], includes(&["nvtx3/nvToolsExtPayload"]));
    Headers { library: "NVTX", folders, source, spelling: camel_case }.check(&[]);
}
