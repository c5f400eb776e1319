//! The arguments of the driver's calls that launch a kernel.

use std::ffi::c_void;

use crate::process::declare::{check, constants, structs};

constants! {
    "CU_":
    LAUNCH_ATTRIBUTE_COOPERATIVE: u32 = 2;
}

structs! {
    #[derive(Clone, Copy)]
    #[repr(align(8))]
    pub(crate) struct LaunchAttribute is "CUlaunchAttribute" {
        pub id: u32,
        pub padding: u32 = "",
        pub value: [u32; 16],
    }

    #[derive(Clone, Copy)]
    pub(crate) struct LaunchConfig is "CUlaunchConfig" {
        pub grid: [u32; 3] = "gridDimX",
        pub block: [u32; 3] = "blockDimX",
        pub shared_bytes: u32 = "sharedMemBytes",
        pub stream: *mut c_void = "hStream",
        pub attributes: *const LaunchAttribute = "attrs",
        pub attribute_count: u32 = "numAttrs",
    }

    /// `cuLaunchCooperativeKernel_params` ends before `extra`.
    pub(crate) struct Plain is "cuLaunchKernel_params" {
        pub function: *mut c_void = "f",
        pub grid: [u32; 3] = "gridDimX",
        pub block: [u32; 3] = "blockDimX",
        pub shared_bytes: u32 = "sharedMemBytes",
        pub stream: *mut c_void = "hStream",
        pub parameters: *const *const u8 = "kernelParams",
        pub extra: *const *const u8,
    }

    pub(crate) struct Extended is "cuLaunchKernelEx_params" {
        pub config: *const LaunchConfig,
        pub function: *mut c_void = "f",
        pub parameters: *const *const u8 = "kernelParams",
        pub extra: *const *const u8,
    }
}

check!(|_| {
    crate::process::headers::offsets!(
        Plain,
        "cuLaunchCooperativeKernel_params",
        function = "f",
        grid = "gridDimX",
        block = "blockDimX",
        shared_bytes = "sharedMemBytes",
        stream = "hStream",
        parameters = "kernelParams"
    )
});
