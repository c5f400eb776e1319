//! The table of rocprofiler-sdk's ROCTx library.

use std::ffi::{c_char, c_int};

use crate::process::declare::{callbacks, constants, structs};

constants! {
    "ROCPROFILER_":
    MARKER_CORE_TABLE: c_int = 1 << 3;
}

callbacks! {
    type Mark is "roctxMarkA_fn_t" = fn(*const c_char);
    type Push is "roctxRangePushA_fn_t" = fn(*const c_char) -> c_int;
    type Pop is "roctxRangePop_fn_t" = fn() -> c_int;
    type Start is "roctxRangeStartA_fn_t" = fn(*const c_char) -> u64;
    type Stop is "roctxRangeStop_fn_t" = fn(u64);
}

structs! {
    #[derive(Clone, Copy)]
    pub(crate) struct Functions starts "roctxCoreApiTable_t" {
        pub size: u64,
        pub mark: Mark = "roctxMarkA_fn",
        pub push: Push = "roctxRangePushA_fn",
        pub pop: Pop = "roctxRangePop_fn",
        pub start: Start = "roctxRangeStartA_fn",
        pub stop: Stop = "roctxRangeStop_fn",
    }
}
