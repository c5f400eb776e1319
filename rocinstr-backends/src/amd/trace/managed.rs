//! Managed memory, which comes from no pool.
//!
//! HIP maps ordinary pages and then makes them accessible to its GPUs: that call is the
//! allocation. From ROCm 7 the pages go back through the runtime. Before, HIP unmaps them without
//! a word, so a free is inferred when they are found gone.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Mutex, Once};

use rocinstr_core::recorder;

use super::allocation::Allocation;
use super::{agents, held, original};
use crate::amd::sys::{self, Agent, Pointer, STATUS_SUCCESS, Status};

/// How many ranges to check at a time, at two system calls each.
pub(super) const FEW: usize = 64;

struct Ranges {
    live: BTreeMap<u64, Allocation>,
    /// Where the search for frees goes on.
    next: u64,
}

static RANGES: Mutex<Ranges> = Mutex::new(Ranges { live: BTreeMap::new(), next: 0 });

impl Ranges {
    /// The last range that overlaps the bytes from `start` to `end`.
    fn overlapping(&self, start: u64, end: u64) -> Option<Allocation> {
        let (_, last) = self.live.range(..end).next_back()?;
        Some(*last).filter(|last| last.address + last.size > start)
    }
}

pub(super) fn owner(address: u64) -> Option<Agent> {
    held(RANGES.lock()).overlapping(address, address.saturating_add(1)).map(|it| it.agent)
}

/// `attributes` are pairs of an attribute and its value.
pub(super) unsafe fn set_attributes(
    address: Pointer,
    size: usize,
    attributes: Pointer,
    count: usize,
    set: impl FnOnce() -> Status,
) -> Status {
    if attributes.is_null() || size == 0 {
        return set();
    }
    // SAFETY: the program passes that many pairs.
    let pairs = unsafe { slice::from_raw_parts(attributes.cast::<[u64; 2]>(), count) };
    let granted = pairs.iter().filter(|pair| pair[0] == sys::AMD_SVM_ATTRIB_AGENT_ACCESSIBLE);
    let gpu = granted.map(|pair| Agent(pair[1])).find(|&agent| agents::is_gpu(agent));
    let gpu = gpu.filter(|&gpu| !is_advised(address, size, gpu));
    let status = set();
    if let Some(gpu) = gpu.filter(|_| status == STATUS_SUCCESS) {
        allocate(address as u64, size as u64, gpu);
    }
    status
}

/// Whether `hipMemAdvise` has given the GPU access in place. HIP takes that back with the call
/// that it allocates with. The driver is asked, since it forgets advice when pages are unmapped.
fn is_advised(address: Pointer, size: usize, gpu: Agent) -> bool {
    owner(address as u64).is_some()
        && access(address, size, gpu) == sys::AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE
}

/// One of the attributes for access, unless the driver refuses to say.
fn access(address: Pointer, size: usize, gpu: Agent) -> u64 {
    let mut pair = [sys::AMD_SVM_ATTRIB_ACCESS_QUERY, gpu.0];
    // SAFETY: the call answers in the one pair that it is given.
    unsafe { original::hsa_amd_svm_attributes_get(address, size, pair.as_mut_ptr().cast(), 1) };
    pair[0]
}

fn allocate(address: u64, size: u64, agent: Agent) {
    find_frees(FEW);
    let (device, segment) = (agents::device(agent), "managed");
    let allocation = Allocation { address, size, agent, device, segment, flags: 0, is_code: false };
    let (mut ranges, mut replaced) = (held(RANGES.lock()), Vec::new());
    while let Some(old) = ranges.overlapping(address, address + size) {
        replaced.extend(ranges.live.remove(&old.address));
    }
    ranges.live.insert(address, allocation);
    drop(ranges);
    replaced.iter().for_each(infer_free);
    allocation.report(false);
}

pub(super) fn free(address: Pointer, free: impl FnOnce() -> Status) -> Status {
    let allocation = held(RANGES.lock()).live.remove(&(address as u64));
    if let Some(allocation) = allocation {
        allocation.report(true);
    }
    free()
}

/// Looks at the next `most` ranges, and records the frees of those that are gone.
pub(super) fn find_frees(most: usize) {
    let freed: Vec<_> = {
        let Ranges { live, next } = &mut *held(RANGES.lock());
        let in_turn = live.range(*next..).chain(live.range(..*next)).map(|entry| *entry.1);
        let some: Vec<_> = in_turn.take(most).collect();
        *next = some.last().map_or(0, |last| last.address + 1);
        some.iter().filter(|it| is_gone(it)).filter_map(|it| live.remove(&it.address)).collect()
    };
    freed.iter().for_each(infer_free);
}

/// Other pages may have taken its place. With XNACK on, the GPU has access to those too.
fn is_gone(&Allocation { address, agent, .. }: &Allocation) -> bool {
    !is_mapped(address)
        || access(address as Pointer, 1, agent) == sys::AMD_SVM_ATTRIB_AGENT_NO_ACCESS
}

fn is_mapped(address: u64) -> bool {
    // SAFETY: neither call touches memory; an asynchronous `msync` only checks the range.
    unsafe {
        let page = address & !(libc::sysconf(libc::_SC_PAGESIZE) as u64 - 1);
        libc::msync(page as Pointer, 1, libc::MS_ASYNC) == 0
    }
}

fn infer_free(allocation: &Allocation) {
    static NOTED: Once = Once::new();
    NOTED.call_once(|| {
        recorder::note("hsa", "frees of managed memory are inferred afterwards: their times and callers are not exact");
    });
    allocation.report(true);
}

/// A runtime that shuts down lets go of whatever is left.
pub(super) fn forget() {
    let left = std::mem::take(&mut held(RANGES.lock()).live);
    left.values().for_each(|allocation| allocation.report(true));
}
