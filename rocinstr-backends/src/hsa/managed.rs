//! Managed memory, which comes from no pool.
//!
//! HIP maps ordinary pages and then makes them accessible to its GPUs: that call is the
//! allocation. From ROCm 7 the pages go back through the runtime. Before, HIP unmaps them without
//! a word, so a free is inferred when they are found gone.

use std::collections::BTreeMap;
use std::slice;
use std::sync::{Mutex, Once};

use rocinstr_core::recorder;

use super::memory::Allocation;
use super::sys::{self, Agent, Pointer, STATUS_SUCCESS, Status};
use super::{agents, held};

/// How many ranges to check at a time, at a system call each.
pub(super) const FEW: usize = 64;

struct Managed {
    allocation: Allocation,
    /// The program has asked for access in place. Taking that back looks like an allocation.
    is_advised: bool,
}

struct Ranges {
    live: BTreeMap<u64, Managed>,
    /// Where the search for frees goes on.
    next: u64,
}

static RANGES: Mutex<Ranges> = Mutex::new(Ranges { live: BTreeMap::new(), next: 0 });

impl Ranges {
    /// The last range that overlaps the bytes from `start` to `end`.
    fn overlapping(&mut self, start: u64, end: u64) -> Option<&mut Managed> {
        let (address, last) = self.live.range_mut(..end).next_back()?;
        (address + last.allocation.size > start).then_some(last)
    }
}

pub(super) fn owner(address: u64) -> Option<Agent> {
    let mut ranges = held(RANGES.lock());
    ranges.overlapping(address, address.saturating_add(1)).map(|it| it.allocation.agent)
}

/// `attributes` are pairs of an attribute and its value.
pub(super) unsafe fn set_attributes(
    address: Pointer,
    size: usize,
    attributes: Pointer,
    count: usize,
    set: impl FnOnce() -> Status,
) -> Status {
    let status = set();
    if status != STATUS_SUCCESS || attributes.is_null() || size == 0 {
        return status;
    }
    // SAFETY: the call has just read that many pairs there.
    let pairs = unsafe { slice::from_raw_parts(attributes.cast::<[u64; 2]>(), count) };
    let named =
        |attribute| pairs.iter().filter(move |it| it[0] == attribute).map(|it| Agent(it[1]));
    let (address, size) = (address as u64, size as u64);
    if let Some(gpu) = named(sys::AMD_SVM_ATTRIB_AGENT_ACCESSIBLE).find(|&it| agents::is_gpu(it)) {
        allocate(address, size, gpu);
    } else if named(sys::AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE).next().is_some()
        && let Some(managed) = held(RANGES.lock()).overlapping(address, address + size)
    {
        managed.is_advised = true;
    }
    status
}

fn allocate(address: u64, size: u64, agent: Agent) {
    find_frees(FEW);
    let (device, segment) = (agents::device(agent), "managed");
    let allocation = Allocation { address, size, agent, device, segment, flags: 0, is_code: false };
    let (mut ranges, mut replaced) = (held(RANGES.lock()), Vec::new());
    while let Some(&mut Managed { allocation: old, is_advised }) =
        ranges.overlapping(address, address + size)
    {
        if is_advised && old.address <= address && address + size <= old.address + old.size {
            return;
        }
        replaced.extend(ranges.live.remove(&old.address));
    }
    ranges.live.insert(address, Managed { allocation, is_advised: false });
    drop(ranges);
    replaced.iter().for_each(infer_free);
    allocation.report(false);
}

pub(super) fn free(address: Pointer, free: impl FnOnce() -> Status) -> Status {
    let managed = held(RANGES.lock()).live.remove(&(address as u64));
    if let Some(managed) = managed {
        managed.allocation.report(true);
    }
    free()
}

/// Looks at the next `most` ranges, and records the frees of those that are no longer mapped.
pub(super) fn find_frees(most: usize) {
    let freed: Vec<_> = {
        let Ranges { live, next } = &mut *held(RANGES.lock());
        let in_turn = live.range(*next..).chain(live.range(..*next)).map(|entry| *entry.0);
        let addresses: Vec<_> = in_turn.take(most).collect();
        *next = addresses.last().map_or(0, |last| last + 1);
        addresses.iter().filter(|&&it| !is_mapped(it)).filter_map(|it| live.remove(it)).collect()
    };
    freed.iter().for_each(infer_free);
}

fn is_mapped(address: u64) -> bool {
    // SAFETY: neither call touches memory; an asynchronous `msync` only checks the range.
    unsafe {
        let page = address & !(libc::sysconf(libc::_SC_PAGESIZE) as u64 - 1);
        libc::msync(page as Pointer, 1, libc::MS_ASYNC) == 0
    }
}

fn infer_free(managed: &Managed) {
    static NOTED: Once = Once::new();
    NOTED.call_once(|| {
        recorder::note("hsa", "frees of managed memory are inferred afterwards: their times and callers are not exact");
    });
    managed.allocation.report(true);
}

/// A runtime that shuts down lets go of whatever is left.
pub(super) fn forget() {
    let left = std::mem::take(&mut held(RANGES.lock()).live);
    left.values().for_each(|managed| managed.allocation.report(true));
}
