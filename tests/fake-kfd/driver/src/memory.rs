//! Device and pinned memory. All of it is plain host memory.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::RwLock;

use crate::ioctl::{DOORBELL_PAGE, Outcome};

const DEVICE: u32 = 1;
const PINNED: u32 = 1 << 2;
const REGISTERS: u32 = 1 << 4;

#[derive(Clone, Copy)]
struct Allocation {
    size: usize,
    flags: u32,
    /// Where the CPU has it. ROCm 5 gives the program's pinned memory another address on the GPU.
    on_host: usize,
}

/// By the GPU's address, which is also the handle.
static ALLOCATIONS: RwLock<BTreeMap<usize, Allocation>> = RwLock::new(BTreeMap::new());

fn find(address: usize) -> Option<(usize, Allocation)> {
    let allocations = ALLOCATIONS.read().unwrap();
    let (&start, &allocation) = allocations.range(..=address).next_back()?;
    (address < start + allocation.size).then_some((start, allocation))
}

/// Where the allocation that holds `address` starts.
pub fn start_of(address: usize) -> Option<usize> {
    find(address).map(|(start, _)| start)
}

/// Where the rig finds what a GPU would find at `address`.
pub fn on_host<T>(address: usize) -> *mut T {
    find(address).map_or(address, |(start, it)| it.on_host + (address - start)) as *mut T
}

#[repr(C)]
pub struct Allocate {
    address: usize,
    size: usize,
    handle: usize,
    /// In: the address of memory to pin. Out: where in the driver's file to map from.
    offset: usize,
    gpu_id: u32,
    flags: u32,
}

/// The runtime has chosen the address, and maps the memory there itself.
pub fn allocate(request: &mut Allocate) -> Outcome {
    let Allocate { address, size, flags, .. } = *request;
    if address == 0 {
        return Err(libc::EINVAL);
    }
    let on_host = if flags & PINNED == 0 { address } else { request.offset };
    ALLOCATIONS.write().unwrap().insert(address, Allocation { size, flags, on_host });
    request.handle = address;
    request.offset = if flags & REGISTERS == 0 { 0 } else { DOORBELL_PAGE };
    Ok(())
}

pub fn free(handle: &mut usize) -> Outcome {
    ALLOCATIONS.write().unwrap().remove(handle).map(drop).ok_or(libc::EINVAL)
}

#[repr(C)]
pub struct Mapping {
    handle: usize,
    gpu_ids: *const u32,
    gpus: u32,
    done: u32,
}

pub fn map(request: &mut Mapping) -> Outcome {
    let (start, allocation) = find(request.handle).ok_or(libc::EINVAL)?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the range is the allocation's, and gains access only.
    let open = || unsafe { libc::mprotect(start as *mut c_void, allocation.size, access) };
    // The runtime denies the CPU access to device memory, but here the CPU does the GPU's work.
    if allocation.flags & DEVICE != 0 && open() != 0 {
        return Err(libc::ENOMEM);
    }
    request.done = request.gpus;
    Ok(())
}

pub fn unmap(request: &mut Mapping) -> Outcome {
    request.done = request.gpus;
    Ok(())
}
