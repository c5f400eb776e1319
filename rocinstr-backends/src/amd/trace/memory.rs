//! Allocations, frees, and which devices may use them.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Mutex;

use rocinstr_core::Value::{Address, Bool};

use super::allocation::Allocation;
use super::{agents, events, held, managed, observe};
use crate::amd::sys::{self, Agent, Handle, Pointer, STATUS_SUCCESS, Status};

static LIVE: Mutex<BTreeMap<u64, Allocation>> = Mutex::new(BTreeMap::new());

/// `out` receives the address, or for virtual memory the handle that stands in for one.
pub(super) unsafe fn allocate(
    pool: Handle,
    size: usize,
    flags: u32,
    out: Pointer,
    allocate: impl FnOnce() -> Status,
) -> Status {
    managed::find_frees(managed::FEW);
    let status = allocate();
    if status == STATUS_SUCCESS
        && let Some((owner, pool)) = agents::pool(pool)
    {
        let allocation = Allocation {
            // SAFETY: the call has just written it.
            address: unsafe { *out.cast() },
            size: size as u64,
            agent: Agent(owner.handle),
            device: owner.device(),
            segment: pool.segment,
            flags: pool.flags,
            is_code: flags & sys::AMD_MEMORY_POOL_EXECUTABLE_FLAG != 0,
        };
        held(LIVE.lock()).insert(allocation.address, allocation);
        allocation.report(false);
    }
    status
}

pub(super) fn free(address: u64, free: impl FnOnce() -> Status) -> Status {
    // Before the call: after it, another thread may be given the same address.
    let allocation = held(LIVE.lock()).remove(&address);
    if let Some(allocation) = allocation {
        allocation.report(true);
    }
    free()
}

pub(super) unsafe fn assign(
    address: Pointer,
    count: u32,
    users: *const Agent,
    assign: impl FnOnce() -> Status,
) -> Status {
    let status = assign();
    if status == STATUS_SUCCESS && !users.is_null() {
        // SAFETY: the call has just read that many agents there.
        for &agent in unsafe { slice::from_raw_parts(users, count as usize) } {
            let is_gpu = agents::is_gpu(agent);
            observe::event(
                events::ASSIGN,
                &[Address(address as u64), Address(agent.0), Bool(is_gpu)],
            );
        }
    }
    status
}

/// The owner of the allocation at `address`, or of the virtual memory with that handle.
pub(super) fn owner(address: u64) -> Option<Agent> {
    held(LIVE.lock()).get(&address).map(|allocation| allocation.agent)
}

/// A runtime that shuts down frees whatever is left.
pub(super) fn forget() {
    let left = std::mem::take(&mut *held(LIVE.lock()));
    left.values().for_each(|allocation| allocation.report(true));
}
