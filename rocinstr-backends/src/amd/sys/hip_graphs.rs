//! HIP's graphs, and the callback through which it tells of their nodes.

use std::ffi::{c_char, c_int, c_void};

type Pointer = *mut c_void;

crate::process::declare::constants! {
    "":
    CAPTURE_ACTIVE: c_int = 1 => "hipStreamCaptureStatusActive";
    UPDATE_SUCCESS: u32 = 0 => "hipGraphExecUpdateSuccess";
}

/// Where a node's own parameters start in `hipGraphNodeParams`, behind its kind.
pub(crate) const NODE_PARAMETERS: usize = 16;

crate::process::library::functions! {
    pub(crate) struct Graphs {
        fn hipApiName(id: u32) -> *const c_char;
        fn hipPeekAtLastError() -> c_int;
        fn hipGetLastError() -> c_int;
        fn hipKernelNameRef(function: Pointer) -> *const c_char;
        fn hipKernelNameRefByPtr(stub: Pointer, stream: Pointer) -> *const c_char;
        fn hipStreamGetCaptureInfo_v2(
            stream: Pointer, status: *mut c_int, id: *mut u64, graph: *mut Pointer,
            last: *mut *const Pointer, count: *mut usize,
        ) -> c_int;
        fn hipGraphGetNodes(graph: Pointer, nodes: *mut Pointer, count: *mut usize) -> c_int;
        fn hipGraphGetEdges(graph: Pointer, from: *mut Pointer, to: *mut Pointer, count: *mut usize) -> c_int;
        fn hipGraphNodeGetType(node: Pointer, kind: *mut c_int) -> c_int;
        fn hipGraphChildGraphNodeGetGraph(node: Pointer, graph: *mut Pointer) -> c_int;
        fn hipGraphKernelNodeGetParams(node: Pointer, parameters: Pointer) -> c_int;
        fn hipGraphMemcpyNodeGetParams(node: Pointer, parameters: Pointer) -> c_int;
        fn hipGraphMemsetNodeGetParams(node: Pointer, parameters: Pointer) -> c_int;
    }
}

crate::process::library::functions! {
    pub(crate) struct Tracing {
        fn hipRegisterTracerCallback(callback: Pointer);
    }
}

crate::process::library::functions! {
    /// ROCm 5.2's.
    pub(crate) struct OldestTracing {
        fn hipRegisterApiCallback(id: u32, callback: Pointer, data: Pointer) -> c_int;
        fn hipRegisterActivityCallback(id: u32, callback: Pointer, data: Pointer) -> c_int;
    }
}

crate::process::declare::structs! {
    #[derive(Default)]
    pub(crate) struct KernelNode is "hipKernelNodeParams" {
        pub block: [u32; 3] = "blockDim",
        pub extra: usize,
        pub function: usize = "func",
        pub grid: [u32; 3] = "gridDim",
        pub arguments: usize = "kernelParams",
        pub shared_bytes: u32 = "sharedMemBytes",
    }

    #[derive(Default)]
    pub(crate) struct FillNode is "hipMemsetParams" {
        pub dst: usize,
        pub element_bytes: u32 = "elementSize",
        pub height: u64,
        pub pitch: u64,
        pub value: u32,
        pub width: u64,
    }

    #[derive(Default)]
    pub(crate) struct CopyNode is "hipMemcpy3DParms" {
        pub from_array: usize = "srcArray",
        pub _from: [usize; 7],
        pub to_array: usize = "dstArray",
        pub _to: [usize; 7],
        pub extent: [u64; 3],
        pub kind: c_int,
    }

    /// As it is from ROCm 6. ROCm 5.2's is shorter.
    pub(crate) struct CallRecord is "hip_api_data_t" if "HIP_VERSION_MAJOR >= 6" {
        /// HIP reads it before the call's first phase, and never again.
        pub correlation_id: usize,
        pub phase: u32,
        pub arguments: [usize; 187] = "args",
        pub phase_data: usize,
    }

    /// Of `hip_prof_api.h`, which HIP does not install.
    pub(crate) struct TraceRecord is "hip_api_trace_data_t" if "0" {
        pub call: CallRecord,
        pub _tracers_own: [u64; 2],
        /// What HIP calls as the call starts and as it ends.
        pub phases: [Pointer; 2],
    }
}

impl FillNode {
    pub fn bytes(&self) -> Option<u64> {
        self.width.checked_mul(self.height.max(1))?.checked_mul(self.element_bytes.into())
    }
}

impl CopyNode {
    /// `None` with an array, whose extent is in elements.
    pub fn bytes(&self) -> Option<u64> {
        let bytes = self.extent.iter().try_fold(1, |all: u64, it| all.checked_mul(*it));
        bytes.filter(|bytes| *bytes > 0 && self.from_array == 0 && self.to_array == 0)
    }
}

impl CallRecord {
    pub const EMPTY: Self =
        Self { correlation_id: 0, phase: 0, arguments: [0; 187], phase_data: 0 };
}
