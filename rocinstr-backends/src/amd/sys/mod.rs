//! All that we declare of AMD's libraries. This file has HSA's types and constants, and `api.rs`
//! its functions. The tests in `layout.rs` check every declaration against AMD's headers.
#![cfg_attr(not(all(feature = "doctor", feature = "replay")), allow(dead_code))]

pub(crate) mod api;
pub(crate) mod hip;
pub(crate) mod hip_graphs;
#[cfg(feature = "doctor")]
pub(crate) mod hiprtc;
#[cfg(all(test, not(loom)))]
mod layout;
pub(crate) mod metrics;
#[cfg(feature = "markers")]
pub(crate) mod roctx;
#[cfg(feature = "rocprofiler")]
pub(crate) mod sdk_counting;
pub(crate) mod sdk_tracing;
pub(crate) mod signatures;

use std::ffi::c_void;

use crate::process::declare::{callbacks, check, constants, structs};

/// `hsa_status_t`.
pub(crate) type Status = u32;
/// Any of the structs that hold one `handle`.
pub(crate) type Handle = u64;
/// Any pointer, to data or to a function.
pub(crate) type Pointer = *mut c_void;

/// `hsa_agent_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Agent(pub u64);

/// `hsa_signal_t`; zero for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct Signal(pub u64);

constants! {
    "HSA_":
    STATUS_SUCCESS: Status = 0;
    STATUS_INFO_BREAK: Status = 1;
    STATUS_ERROR: Status = 0x1000;
    STATUS_ERROR_MEMORY_FAULT: Status = 43;
    SYSTEM_INFO_TIMESTAMP: u32 = 2;
    SYSTEM_INFO_TIMESTAMP_FREQUENCY: u32 = 3;
    AGENT_INFO_NAME: u32 = 0;
    AGENT_INFO_WAVEFRONT_SIZE: u32 = 6;
    AGENT_INFO_WORKGROUP_MAX_SIZE: u32 = 8;
    AGENT_INFO_NODE: u32 = 16;
    AGENT_INFO_DEVICE: u32 = 17;
    AMD_AGENT_INFO_CHIP_ID: u32 = 0xa000;
    AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: u32 = 0xa002;
    AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY: u32 = 0xa003;
    AMD_AGENT_INFO_BDFID: u32 = 0xa006;
    AMD_AGENT_INFO_MEMORY_WIDTH: u32 = 0xa007;
    AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY: u32 = 0xa008;
    AMD_AGENT_INFO_PRODUCT_NAME: u32 = 0xa009;
    AMD_AGENT_INFO_MAX_WAVES_PER_CU: u32 = 0xa00a;
    AMD_AGENT_INFO_NUM_SIMDS_PER_CU: u32 = 0xa00b;
    AMD_AGENT_INFO_NUM_SHADER_ENGINES: u32 = 0xa00c;
    AMD_AGENT_INFO_DOMAIN: u32 = 0xa00f;
    AMD_AGENT_INFO_UUID: u32 = 0xa011;
    AMD_GPU_MEMORY_FAULT_EVENT: u32 = 0;
    AMD_MEMORY_FAULT_PAGE_NOT_PRESENT: u32 = 1;
    AMD_MEMORY_FAULT_READ_ONLY: u32 = 1 << 1;
    AMD_MEMORY_FAULT_NX: u32 = 1 << 2;
    AMD_MEMORY_FAULT_HOST_ONLY: u32 = 1 << 3;
    AMD_MEMORY_FAULT_DRAMECC: u32 = 1 << 4;
    AMD_MEMORY_FAULT_IMPRECISE: u32 = 1 << 5;
    AMD_MEMORY_FAULT_SRAMECC: u32 = 1 << 6;
    AMD_MEMORY_FAULT_HANG: u32 = 1 << 31 => "(unsigned)HSA_AMD_MEMORY_FAULT_HANG";
    DEVICE_TYPE_GPU: u32 = 1;
    AMD_MEMORY_POOL_INFO_SEGMENT: u32 = 0;
    AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: u32 = 1;
    AMD_MEMORY_POOL_INFO_SIZE: u32 = 2;
    AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT: u32 = 1;
    AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED: u32 = 4;
    AMD_SEGMENT_GLOBAL: u32 = 0;
    AMD_SEGMENT_READONLY: u32 = 1;
    AMD_SEGMENT_PRIVATE: u32 = 2;
    AMD_SEGMENT_GROUP: u32 = 3;
    AMD_SIGNAL_AMD_GPU_ONLY: u64 = 1;
    AMD_SVM_ATTRIB_AGENT_ACCESSIBLE: u64 = 0x200;
    AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE: u64 = 0x201;
    AMD_SVM_ATTRIB_AGENT_NO_ACCESS: u64 = 0x202;
    AMD_SVM_ATTRIB_ACCESS_QUERY: u64 = 0x203;
    EXT_POINTER_TYPE_UNKNOWN: u32 = 0;
    EXT_POINTER_TYPE_HSA: u32 = 1;
    EXT_POINTER_TYPE_LOCKED: u32 = 2;
    EXT_POINTER_TYPE_GRAPHICS: u32 = 3;
    EXT_POINTER_TYPE_IPC: u32 = 4;
    QUEUE_TYPE_MULTI: u32 = 0;
    QUEUE_TYPE_COOPERATIVE: u32 = 2;
    QUEUE_FEATURE_KERNEL_DISPATCH: u32 = 1;
    PACKET_TYPE_VENDOR_SPECIFIC: u16 = 0;
    PACKET_TYPE_INVALID: u16 = 1;
    PACKET_TYPE_KERNEL_DISPATCH: u16 = 2;
    PACKET_TYPE_BARRIER_AND: u16 = 3;
    PACKET_TYPE_BARRIER_OR: u16 = 5;
    AMD_PACKET_TYPE_BARRIER_VALUE: u16 = 2;
    PACKET_HEADER_BARRIER: u16 = 8;
    PACKET_HEADER_SCACQUIRE_FENCE_SCOPE: u16 = 9;
    PACKET_HEADER_SCRELEASE_FENCE_SCOPE: u16 = 11;
    FENCE_SCOPE_SYSTEM: u16 = 2;
    SYMBOL_KIND_KERNEL: u32 = 1;
    EXECUTABLE_SYMBOL_INFO_TYPE: u32 = 0;
    EXECUTABLE_SYMBOL_INFO_NAME_LENGTH: u32 = 1;
    EXECUTABLE_SYMBOL_INFO_NAME: u32 = 2;
    EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE: u32 = 11;
    EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: u32 = 22;
    EXTENSION_AMD_LOADER: u16 = 0x201;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT: u32 = 3;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA: u32 = 8;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE: u32 = 9;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE: u32 = 10;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH: u32 = 11;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI: u32 = 12;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE: u32 = 5;
    VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE: u32 = 6;
    HOST_TO_DEVICE: u32 = 1 => "hsaHostToDevice";
    DEVICE_TO_HOST: u32 = 2 => "hsaDeviceToHost";
    /// Where `read_dispatch_id` is in `amd_queue_t`, which starts with the `hsa_queue_t`.
    READ_INDEX_OFFSET: usize = 128 => "offsetof(amd_queue_t, read_dispatch_id)";
}

constants! {
    "HSA_" if "ROCM >= 6":
    AMD_GPU_HW_EXCEPTION_EVENT: u32 = 1;
    /// The format of a [`Marker`].
    AMD_AQL_FORMAT_INTERCEPT_MARKER: u8 = 0xfe => "AMD_AQL_FORMAT_INTERCEPT_MARKER";
}

constants! {
    "HSA_" if "ROCM >= 10":
    /// New in ROCm 6.4; earlier releases refuse the bit.
    AMD_MEMORY_POOL_EXECUTABLE_FLAG: u32 = 1 << 2;
    /// The format of a vendor packet that dispatches clusters of workgroups.
    AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH: u16 = 3;
}

// One struct of ours serves for several of HSA's.
check!(|_| {
    use crate::process::headers::{is, offset, offsets};
    [
        offsets!(
            Packet,
            "hsa_barrier_and_packet_t",
            header = "header",
            completion_signal = "completion_signal"
        ),
        offsets!(Times, "hsa_amd_profiling_async_copy_time_t", start = "start", end = "end"),
        vec![is("hsa_amd_profiling_async_copy_time_t", size_of::<Times>())],
        vec![is("hsa_dim3_t", size_of::<[u32; 3]>()), offset("hsa_pitched_ptr_t", "base", 0)],
    ]
    .concat()
});

check!(if "ROCM >= 10": |_| {
    use crate::process::headers::{constant, offsets};
    let constants = [
        ("QUEUE_CREATE_DESC_VERSION", QueueDescriptor::VERSION),
        ("QUEUE_ENGINE_COMPUTE", QueueDescriptor::COMPUTE.into()),
        ("MEMORY_COPY_OP_VERSION", CopyOperation::VERSION),
        ("MEMORY_COPY_OP_LINEAR_BROADCAST", CopyOperation::BROADCAST),
        ("MEMORY_COPY_OP_LINEAR_SWAP", CopyOperation::SWAP),
        ("MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST", CopyOperation::LAST_KIND),
    ];
    [
        constants.map(|(name, value)| constant(&format!("HSA_AMD_{name}"), value.into())).into(),
        offsets!(Packet, "hsa_amd_ext_kernel_dispatch_packet_t", header = "header",
            setup = "amd_format", workgroup_size = "workgroup_size_x",
            grid_size = "cluster_count_x", private_segment_size = "private_segment_size",
            group_segment_size = "group_segment_size", kernel_object = "kernel_object",
            kernarg_address = "kernarg_address", completion_signal = "completion_signal"),
    ]
    .concat()
});

structs! {
    /// What starts every table.
    #[derive(Clone, Copy)]
    pub(crate) struct TableVersion is "ApiTableVersion" {
        pub major_id: u32,
        /// The table's size in bytes.
        pub minor_id: u32,
        pub step_id: u32,
        pub reserved: u32,
    }

    pub(crate) struct ApiTable starts "HsaApiTable" {
        pub version: TableVersion,
        pub core_: *mut TableVersion,
        pub amd_ext_: *mut TableVersion,
        pub finalizer_ext_: *mut TableVersion,
        pub image_ext_: *mut TableVersion,
    }

    pub(crate) struct Queue is "hsa_queue_t" {
        pub kind: u32 = "type",
        pub features: u32,
        pub base_address: Pointer,
        pub doorbell_signal: Signal,
        pub size: u32,
        pub reserved1: u32,
        pub id: u64,
    }

    /// Other packets share its size, header and signal.
    #[derive(Clone, Copy, Debug, Default)]
    pub(crate) struct Packet is "hsa_kernel_dispatch_packet_t" {
        pub header: u16,
        pub setup: u16,
        pub workgroup_size: [u16; 3] = "workgroup_size_x",
        pub reserved0: u16,
        /// In work-items.
        pub grid_size: [u32; 3] = "grid_size_x",
        pub private_segment_size: u32,
        pub group_segment_size: u32,
        pub kernel_object: u64,
        pub kernarg_address: u64,
        pub reserved2: u64,
        pub completion_signal: Signal,
    }
}

/// A dispatch's size in workgroups, and the size of each. HSA gives the first in work-items.
pub(crate) fn geometry(work_items: [u32; 3], workgroup: [u32; 3]) -> ([u32; 3], [u32; 3]) {
    let block = workgroup.map(|size| size.max(1));
    ([0, 1, 2].map(|axis| work_items[axis].div_ceil(block[axis])), block)
}

impl Packet {
    /// The header bit that holds a packet back until all before it have finished.
    pub const IN_ORDER: u16 = 1 << PACKET_HEADER_BARRIER;
    /// The header bits that say who sees the packet's writes when it finishes.
    pub const RELEASE: u16 = 3 << PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    /// In order, and making memory agree with other queues before and after the packet.
    pub const FENCED: u16 = Self::IN_ORDER
        | FENCE_SCOPE_SYSTEM << PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
        | FENCE_SCOPE_SYSTEM << PACKET_HEADER_SCRELEASE_FENCE_SCOPE;

    pub fn kind(&self) -> u16 {
        self.header & 0xff
    }

    pub fn is_kernel(&self) -> bool {
        self.kind() == PACKET_TYPE_KERNEL_DISPATCH || self.is_extended()
    }

    /// Whether it is an `hsa_amd_ext_kernel_dispatch_packet_t`, which differs in its grid alone.
    pub fn is_extended(&self) -> bool {
        self.kind() == PACKET_TYPE_VENDOR_SPECIFIC
            && self.setup & 0xff == AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH
    }

    /// Whether it is a barrier that waits for a signal.
    pub fn is_gate(&self) -> bool {
        // SAFETY: a packet is eight words.
        let words = unsafe { std::mem::transmute::<Packet, [u64; 8]>(*self) };
        match self.kind() {
            PACKET_TYPE_BARRIER_AND | PACKET_TYPE_BARRIER_OR => words[1..6] != [0; 5],
            PACKET_TYPE_VENDOR_SPECIFIC => {
                self.setup & 0xff == AMD_PACKET_TYPE_BARRIER_VALUE && words[1] != 0
            }
            _ => false,
        }
    }

    /// As [`geometry`].
    pub fn geometry(&self) -> ([u32; 3], [u32; 3]) {
        let block = self.workgroup_size.map(u32::from);
        if !self.is_extended() {
            return geometry(self.grid_size, block);
        }
        let [x, y_and_z, cluster] = self.grid_size;
        let (clusters, cluster) = ([x, y_and_z & 0xffff, y_and_z >> 16], cluster.to_le_bytes());
        ([0, 1, 2].map(|axis| clusters[axis].saturating_mul(cluster[axis].into())), block)
    }

    /// A barrier packet that depends on no signal.
    pub fn barrier(header_bits: u16, completion_signal: Signal) -> Self {
        Self { header: PACKET_TYPE_BARRIER_AND | header_bits, completion_signal, ..Self::default() }
    }

    /// Writes the packet to its slot, with the header last: that is what makes it valid.
    ///
    /// # Safety
    /// The slot for `index` is reserved and free.
    #[cfg(any(feature = "rocprofiler", feature = "replay"))]
    pub unsafe fn publish(&self, queue: &Queue, index: u64) {
        use std::sync::atomic::{AtomicU32, Ordering};
        // SAFETY: as the caller says. A packet is sixteen 32-bit words.
        unsafe {
            let words = std::mem::transmute::<Packet, [u32; 16]>(*self);
            let slot = (index % u64::from(queue.size)) as usize;
            let slot = queue.base_address.cast::<[u32; 16]>().add(slot).cast::<u32>();
            slot.add(1).copy_from_nonoverlapping(words[1..].as_ptr(), 15);
            AtomicU32::from_ptr(slot).store(words[0], Ordering::Release);
        }
    }
}

structs! {
    /// The runtime calls it back in place of writing it to the device.
    pub(crate) struct Marker is "amd_aql_intercept_marker_t" if "ROCM >= 6" {
        pub header: u16,
        pub format: u8,
        pub reserved: [u8; 5],
        /// Given the marker, the device's own queue, and the next index there.
        pub callback: unsafe extern "C" fn(*const Marker, *const Queue, u64),
        pub user_data: [usize; 6],
    }

    /// With the parameters of a compute queue in its union.
    pub(crate) struct QueueDescriptor is "hsa_amd_queue_create_desc_t" if "ROCM >= 10" {
        pub version: u16,
        /// Which parts of the queue are in device memory.
        pub flags: u16,
        pub engine_type: u8,
        pub reserved_header: [u8; 3],
        pub queue_size_bytes: u32,
        pub priority: u32,
        pub callback: Pointer,
        pub callback_data: Pointer,
        pub queue: *mut Queue,
        pub cu_mask: Pointer = "engine.compute.cu_mask",
        pub kind: u32 = "engine.compute.type",
        pub private_segment_size: u32 = "engine.compute.private_segment_size",
        pub cu_mask_count: u32 = "engine.compute.cu_mask_count",
        pub reserved: [u32; 9] = "engine.compute.reserved",
    }
}

impl QueueDescriptor {
    pub const VERSION: u16 = 1;
    pub const COMPUTE: u8 = 0;
}

structs! {
    pub(crate) struct CopyOperation is "hsa_amd_memory_copy_op_t" if "ROCM >= 10" {
        pub version: u16,
        pub kind: u16 = "type",
        /// Unless it is zero, `dst` and `dst_agent` point to lists of that length. So do `src` and
        /// `size`, but for a broadcast.
        pub num_entries: u16,
        pub traffic_class: u16,
        pub completion_signal: Signal,
        pub src: u64,
        pub src_agent: Agent,
        pub dst_agent: u64,
        pub dst: u64,
        pub size: u64,
        pub rest: [u64; 9] = "",
    }
}

impl CopyOperation {
    pub const VERSION: u16 = 1;
    pub const BROADCAST: u16 = 1;
    pub const SWAP: u16 = 2;
    pub const LAST_KIND: u16 = 5;
}

structs! {
    #[derive(Clone, Copy)]
    pub(crate) struct FabricHandle is "hsa_fabric_handle_t" if "ROCM >= 10" {
        pub handle: [u8; 16],
    }

    #[derive(Default)]
    pub(crate) struct PointerInfo starts "hsa_amd_pointer_info_t" {
        pub size: u32,
        pub kind: u32 = "type",
        pub agent_address: u64 = "agentBaseAddress",
        pub host_address: u64 = "hostBaseAddress",
        pub bytes: u64 = "sizeInBytes",
        pub user_data: u64 = "userData",
        pub owner: Agent = "agentOwner",
    }
}

callbacks! {
    pub(crate) type PacketWriter is "hsa_amd_queue_intercept_packet_writer" = fn(*const Packet, u64);
}

structs! {
    /// With a memory fault in its union. A reset also starts with the agent.
    pub(crate) struct SystemEvent starts "hsa_amd_event_t" {
        pub event_type: u32,
        pub agent: Agent = "memory_fault.agent",
        pub address: u64 = "memory_fault.virtual_address",
        pub reasons: u32 = "memory_fault.fault_reason_mask",
    }

    /// Of a dispatch or a copy.
    #[derive(Clone, Copy, Default)]
    pub(crate) struct Times is "hsa_amd_profiling_dispatch_time_t" {
        pub start: u64,
        pub end: u64,
    }

    #[derive(Clone, Copy, Default)]
    pub(crate) struct LoaderTable is "hsa_ven_amd_loader_1_01_pfn_t" {
        pub query_host_address:
            Option<unsafe extern "C" fn(u64, Pointer) -> Status> = "hsa_ven_amd_loader_query_host_address",
        pub queries: [usize; 2] = "hsa_ven_amd_loader_query_segment_descriptors",
        pub iterate_loaded_code_objects:
            Option<unsafe extern "C" fn(Handle, Pointer, Pointer) -> Status> = "hsa_ven_amd_loader_executable_iterate_loaded_code_objects",
        pub loaded_code_object_get_info: Option<unsafe extern "C" fn(Handle, u32, Pointer) -> Status> = "hsa_ven_amd_loader_loaded_code_object_get_info",
    }
}

/// Where a function is to write its result.
pub(crate) fn out<T>(value: &mut T) -> Pointer {
    std::ptr::from_mut(value).cast()
}

/// The value that a `get_info` function writes.
pub(crate) fn query<T: Default>(get: impl FnOnce(Pointer) -> Status) -> Option<T> {
    let mut value = T::default();
    (get((&raw mut value).cast()) == STATUS_SUCCESS).then_some(value)
}

/// The text, of at most `length` bytes, that a `get_info` function writes.
pub(crate) fn query_text(length: usize, get: impl FnOnce(Pointer) -> Status) -> String {
    let mut bytes = vec![0u8; length + 1];
    get(bytes.as_mut_ptr().cast());
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// The handles that an `iterate` function passes to a callback of the form `(handle, data)`.
pub(crate) fn list(iterate: impl FnOnce(Pointer, Pointer) -> Status) -> Vec<Handle> {
    extern "C" fn push(handle: Handle, all: &mut Vec<Handle>) -> Status {
        all.push(handle);
        STATUS_SUCCESS
    }
    let mut all = Vec::new();
    iterate(push as Pointer, (&raw mut all).cast());
    all
}

/// As [`list`], for a callback of the form `(executable, handle, data)`.
pub(crate) fn list_parts(iterate: impl FnOnce(Pointer, Pointer) -> Status) -> Vec<Handle> {
    extern "C" fn push(_: Handle, handle: Handle, all: &mut Vec<Handle>) -> Status {
        all.push(handle);
        STATUS_SUCCESS
    }
    list(|_, all| iterate(push as Pointer, all))
}
