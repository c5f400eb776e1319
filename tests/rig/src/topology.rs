//! One CPU (node 0) and two gfx906 cards (nodes 1 and 2), all linked by PCIe.
//!
//! The structs are those of `hsakmttypes.h`, which packs to 4 bytes.

use crate::{SUCCESS, Status};

pub static NODES: [u32; 3] = [0, 1, 2];
const GIB: u64 = 1 << 30;

#[repr(C, packed(4))]
struct Node {
    cpu_cores: u32,
    simds: u32,
    memory_banks: u32,
    caches: u32,
    links: u32,
    first_cpu_id: u32,
    first_simd_id: u32,
    capability: u32,
    waves_per_simd: u32,
    lds_kib: u32,
    gds_kib: u32,
    wavefront_size: u32,
    shader_banks: u32,
    arrays: u32,
    cus_per_array: u32,
    simds_per_cu: u32,
    scratch_slots_per_cu: u32,
    engine: u32,
    vendor: u16,
    device: u16,
    pci_location: u32,
    local_memory: u64,
    gpu_mhz: u32,
    cpu_mhz: u32,
    drm_minor: i32,
    marketing_name: [u16; 64],
    amd_name: [u8; 64],
    microcode: u32,
    debug: u64,
    hive: u64,
    sdma_engines: u32,
    xgmi_engines: u32,
    queue_counts: [u8; 4],
    pci_domain: u32,
    unique_id: u64,
    registers_per_cu: [u32; 2],
    /// Reserved in ROCm 5.2, like the next two.
    dies: u32,
    driver_id: u32,
    family: u32,
}

#[repr(C, packed(4))]
struct Bank {
    heap: u32,
    size: u64,
    flags: u32,
    width: u32,
    mhz: u32,
    base: u64,
}

#[repr(C)]
struct Cache {
    first_processor: u32,
    level: u32,
    size: u32,
    line_size: u32,
    lines_per_tag: u32,
    associativity: u32,
    latency: u32,
    kind: u32,
    siblings: [u32; 256],
}

#[repr(C)]
struct Link {
    kind: u32,
    version: [u32; 2],
    from: u32,
    to: u32,
    weight: u32,
    latency_bandwidth_and_flags: [u32; 6],
}

fn describe(node: u32) -> Node {
    // SAFETY: the struct is all integers.
    let mut it: Node = unsafe { std::mem::zeroed() };
    let name = if node == 0 { "Stand-in CPU" } else { "Stand-in GPU" };
    let mut wide = [0; 64];
    wide.iter_mut().zip(name.encode_utf16()).for_each(|(slot, unit)| *slot = unit);
    (it.marketing_name, it.caches, it.links, it.cpu_mhz) = (wide, 1, 2, 3000);
    if node == 0 {
        return Node { cpu_cores: 2, memory_banks: 1, ..it };
    }
    Node {
        simds: 240,
        memory_banks: 3,
        first_simd_id: node << 12,
        // Doorbell type 2: the runtime writes the packet's index to one 64-bit word.
        capability: 2 << 12,
        waves_per_simd: 10,
        lds_kib: 64,
        wavefront_size: 64,
        shader_banks: 4,
        arrays: 1,
        cus_per_array: 15,
        simds_per_cu: 4,
        scratch_slots_per_cu: 32,
        // Microcode 500, gfx 9.0.6.
        engine: 500 | 9 << 10 | 6 << 24,
        vendor: 0x1002,
        device: 0x66a1,
        pci_location: (2 + node) << 8,
        local_memory: 16 * GIB,
        gpu_mhz: 1700,
        sdma_engines: 2,
        queue_counts: [8, 24, 0, 0],
        unique_id: 0x5747_0000 + u64::from(node),
        registers_per_cu: [256 << 10, 12 << 10],
        dies: 1,
        driver_id: node,
        // `AMDGPU_FAMILY_AI`.
        family: 141,
        ..it
    }
}

/// Writes `items` to the array that the runtime passed, which has the length we told it.
fn fill<T>(out: *mut T, items: impl IntoIterator<Item = T>) -> Status {
    for (index, item) in items.into_iter().enumerate() {
        // SAFETY: as above.
        unsafe { out.add(index).write(item) };
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtGetVersion(out: *mut u32) -> Status {
    fill(out, [1, 11])
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtAcquireSystemProperties(out: *mut u32) -> Status {
    fill(out, [NODES.len() as u32, 0, 0, 0])
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtGetNodeProperties(node: u32, out: *mut Node) -> Status {
    fill(out, [describe(node)])
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtGetNodeMemoryProperties(node: u32, _count: u32, out: *mut Bank) -> Status {
    const SYSTEM: u32 = 0;
    const PRIVATE_FRAME_BUFFER: u32 = 2;
    const LDS: u32 = 4;
    const SCRATCH: u32 = 5;
    let bank = |heap, size, base| Bank { heap, size, flags: 0, width: 4096, mhz: 1000, base };
    if node == 0 {
        return fill(out, [bank(SYSTEM, 32 * GIB, 0)]);
    }
    let frame_buffer = bank(PRIVATE_FRAME_BUFFER, 16 * GIB, 0);
    fill(out, [frame_buffer, bank(LDS, 64 << 10, 1 << 48), bank(SCRATCH, 4 * GIB, 2 << 48)])
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtGetNodeCacheProperties(
    node: u32,
    first_processor: u32,
    _count: u32,
    out: *mut Cache,
) -> Status {
    const CPU_DATA: u32 = 0b0101;
    const GPU_DATA: u32 = 0b1001;
    let cache = Cache {
        first_processor,
        level: 1,
        size: 16,
        line_size: 64,
        lines_per_tag: 1,
        associativity: 4,
        latency: 1,
        kind: if node == 0 { CPU_DATA } else { GPU_DATA },
        siblings: [0; 256],
    };
    fill(out, [cache])
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtGetNodeIoLinkProperties(from: u32, _count: u32, out: *mut Link) -> Status {
    const PCIE: u32 = 2;
    let link = |to| Link {
        kind: PCIE,
        version: [0; 2],
        from,
        to,
        weight: 20,
        latency_bandwidth_and_flags: [0; 6],
    };
    fill(out, NODES.into_iter().filter(|&to| to != from).map(link))
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtGetXNACKMode(out: *mut u32) -> Status {
    fill(out, [0])
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtAvailableMemory(_node: u32, out: *mut u64) -> Status {
    fill(out, [16 * GIB])
}
