//! Whose memory an address is in.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{agents, held, managed, memory, original};
use crate::amd::sys::{self, Agent, Handle, Pointer, PointerInfo, STATUS_SUCCESS, Status};

/// The end and the owner of each mapping of virtual memory, which ROCm 6 does not describe.
static MAPPED: Mutex<BTreeMap<u64, (u64, Agent)>> = Mutex::new(BTreeMap::new());

/// What the runtime says of the allocation that holds `address`.
pub(crate) fn describe(address: u64) -> PointerInfo {
    let mut info = PointerInfo { size: size_of::<PointerInfo>() as u32, ..PointerInfo::default() };
    let (out, none) = ((&raw mut info).cast(), std::ptr::null_mut());
    // SAFETY: the runtime fills no more than `size` bytes, and never follows the address.
    unsafe { original::hsa_amd_pointer_info(address as Pointer, out, none, none, none) };
    info
}

/// The GPU whose memory holds `address`; `None` for the host's.
pub(super) fn gpu_of(address: u64) -> Option<Agent> {
    let mapped = held(MAPPED.lock()).range(..=address).next_back().map(|entry| *entry.1);
    let mapped = mapped.filter(|&(end, _)| address < end).map(|(_, owner)| owner);
    let owner = mapped.or_else(|| managed::owner(address)).or_else(|| {
        let info = describe(address);
        let is_host = [sys::EXT_POINTER_TYPE_UNKNOWN, sys::EXT_POINTER_TYPE_LOCKED];
        (!is_host.contains(&info.kind)).then_some(info.owner)
    });
    owner.filter(|&owner| agents::is_gpu(owner))
}

pub(super) fn map(
    at: Pointer,
    size: usize,
    handle: Handle,
    map: impl FnOnce() -> Status,
) -> Status {
    let status = map();
    if let Some(owner) = memory::owner(handle).filter(|_| status == STATUS_SUCCESS) {
        held(MAPPED.lock()).insert(at as u64, (at as u64 + size as u64, owner));
    }
    status
}

/// One call may unmap several neighbours.
pub(super) fn unmap(at: Pointer, size: usize, unmap: impl FnOnce() -> Status) -> Status {
    let range = at as u64..(at as u64).saturating_add(size as u64);
    let mut mapped = held(MAPPED.lock());
    while let Some((&start, _)) = mapped.range(range.clone()).next() {
        mapped.remove(&start);
    }
    drop(mapped);
    unmap()
}

pub(super) fn forget() {
    held(MAPPED.lock()).clear();
}
