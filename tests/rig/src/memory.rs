//! Device and pinned memory. All of it is plain host memory, at the same address for everyone.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::{Mutex, RwLock};

use crate::topology::NODES;
use crate::{ERROR, NO_MEMORY, SUCCESS, Status};

const FIXED_ADDRESS: u32 = 1 << 15;
const ALLOCATED: u32 = 1;
const REGISTERED: u32 = 2;

#[derive(Clone, Copy)]
struct Range {
    start: usize,
    size: usize,
    kind: u32,
    node: u32,
    flags: u32,
    user_data: usize,
}

static ALLOCATIONS: RwLock<BTreeMap<usize, Range>> = RwLock::new(BTreeMap::new());
/// The program's own memory that the runtime pinned. Ranges may overlap and repeat.
static PINNED: Mutex<Vec<Range>> = Mutex::new(Vec::new());

fn find(address: usize) -> Option<Range> {
    let holds = |range: &Range| (range.start..range.start + range.size).contains(&address);
    let allocation = ALLOCATIONS.read().unwrap().range(..=address).next_back().map(|it| *it.1);
    allocation.filter(holds).or_else(|| PINNED.lock().unwrap().iter().copied().rfind(holds))
}

/// Where the allocation that holds `address` starts.
pub fn start_of(address: usize) -> Option<usize> {
    find(address).map(|range| range.start)
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtAllocMemory(node: u32, size: usize, flags: u32, out: &mut usize) -> Status {
    let (wanted, placement) =
        if flags & FIXED_ADDRESS == 0 { (0, 0) } else { (*out, libc::MAP_FIXED_NOREPLACE) };
    let mapping = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | placement;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new anonymous mapping that replaces nothing.
    let start = unsafe { libc::mmap(wanted as *mut c_void, size, access, mapping, -1, 0) };
    if start == libc::MAP_FAILED {
        return NO_MEMORY;
    }
    *out = start as usize;
    let range = Range { start: *out, size, kind: ALLOCATED, node, flags, user_data: 0 };
    ALLOCATIONS.write().unwrap().insert(range.start, range);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtFreeMemory(start: usize, _size: usize) -> Status {
    let Some(range) = ALLOCATIONS.write().unwrap().remove(&start) else { return ERROR };
    // SAFETY: we mapped this range, and the runtime is done with it.
    unsafe { libc::munmap(start as *mut c_void, range.size) };
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtRegisterMemoryWithFlags(start: usize, size: usize, flags: u32) -> Status {
    let range = Range { start, size, kind: REGISTERED, node: 0, flags, user_data: 0 };
    PINNED.lock().unwrap().push(range);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtDeregisterMemory(start: usize) -> Status {
    let mut pinned = PINNED.lock().unwrap();
    if let Some(index) = pinned.iter().rposition(|range| range.start == start) {
        pinned.remove(index);
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtMapMemoryToGPU(
    start: usize,
    _size: usize,
    on_gpu: Option<&mut usize>,
) -> Status {
    if let Some(address) = on_gpu {
        *address = start;
    }
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtMapMemoryToGPUNodes(
    start: usize,
    size: usize,
    on_gpu: Option<&mut usize>,
) -> Status {
    hsaKmtMapMemoryToGPU(start, size, on_gpu)
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtSetMemoryUserData(start: usize, user_data: usize) -> Status {
    let mut allocations = ALLOCATIONS.write().unwrap();
    allocations.get_mut(&start).map_or(ERROR, |range| {
        range.user_data = user_data;
        SUCCESS
    })
}

/// `HsaPointerInfo`.
#[repr(C, packed(4))]
struct PointerInfo {
    kind: u32,
    node: u32,
    flags: u32,
    on_cpu: usize,
    on_gpu: usize,
    size: usize,
    registered_count: u32,
    mapped_count: u32,
    registered_nodes: *const u32,
    mapped_nodes: *const u32,
    user_data: usize,
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtQueryPointerInfo(address: usize, out: *mut PointerInfo) -> Status {
    // SAFETY: the runtime passes a struct to fill; all zeros means an unknown pointer.
    let out = unsafe {
        out.write_bytes(0, 1);
        &mut *out
    };
    let Some(range) = find(address) else { return ERROR };
    let gpus = &NODES[1..];
    *out = PointerInfo {
        kind: range.kind,
        node: range.node,
        flags: range.flags,
        on_cpu: range.start,
        on_gpu: range.start,
        size: range.size,
        registered_count: 0,
        mapped_count: gpus.len() as u32,
        registered_nodes: ptr::null(),
        mapped_nodes: gpus.as_ptr(),
        user_data: range.user_data,
    };
    SUCCESS
}
