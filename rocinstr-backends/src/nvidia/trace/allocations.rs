//! Allocations and frees, read from the calls' arguments.
//!
//! CUPTI has activity records for them, but each costs about a microsecond, and a tensor library
//! allocates and frees once for every kernel.

use std::sync::{LazyLock, Mutex, MutexGuard};

use rocinstr_core::format::Id;
use rocinstr_core::recorder;
use rocinstr_core::sync::lock;

use super::calls::{Change, role_of};
use super::catalog;
use super::subscriber::{Call, quiet};
use crate::gpu::address_slots::AddressSlots;
use crate::nvidia::libraries;
use crate::nvidia::sys::{self, Handle};
use crate::process::system_heap::{self, Map};

#[derive(Clone, Copy)]
struct Allocation {
    bytes: u64,
    /// `None` for host memory.
    device: Option<Id>,
    /// The context whose end frees it; 0 for a pool's memory and for mappings, which outlive any.
    context: Handle,
}

impl From<Allocation> for [u64; 2] {
    #[inline]
    fn from(Allocation { bytes, device, .. }: Allocation) -> Self {
        [bytes, device.map_or(u64::MAX, |it| it.0.into())]
    }
}

impl From<[u64; 2]> for Allocation {
    #[inline]
    fn from([bytes, device]: [u64; 2]) -> Self {
        Self { bytes, device: device.try_into().ok().map(Id), context: 0 }
    }
}

/// A pool's memory and mappings, as far as they have room.
static POOLED: LazyLock<AddressSlots<2048>> = LazyLock::new(AddressSlots::new);

/// All other allocations.
fn live() -> MutexGuard<'static, Map<u64, Allocation>> {
    static LIVE: Mutex<Map<u64, Allocation>> = Mutex::new(system_heap::map());
    lock(&LIVE)
}

impl Call<'_> {
    /// The address and size of what this call frees. A size of 1 stands for a whole allocation.
    pub(crate) fn freed(&self) -> Option<(u64, u64)> {
        // SAFETY: each of these calls takes an address first, and `cuMemUnmap` then a size.
        unsafe {
            match role_of(self).change? {
                Change::Free => Some((self.parameter(0), 1)),
                Change::Unmap => Some((self.parameter(0), self.parameter(1))),
                _ => None,
            }
        }
    }

    /// The address and size of what this call has allocated. For `Listener::exit` only.
    pub(crate) fn allocated(&self) -> Option<(u64, u64)> {
        let change = role_of(self).change.filter(|_| self.status() == sys::SUCCESS)?;
        // SAFETY: `Change` gives each call's arguments, and one that succeeded wrote its results.
        unsafe {
            let result = |index| *(self.parameter(index) as *const u64);
            Some(match change {
                Change::Allocate | Change::AllocateHost => (result(0), self.parameter(1)),
                Change::AllocatePitched => (result(0), result(1).saturating_mul(self.parameter(3))),
                Change::Map => (self.parameter(0), self.parameter(1)),
                Change::Free | Change::Unmap => return None,
            })
        }
    }
}

/// Records a free before the driver can give its address to another thread.
pub(super) fn enter(call: &Call) {
    let Some((start, bytes)) = call.freed() else { return };
    // One call may unmap several neighbours.
    let (mut address, end) = (start, start.saturating_add(bytes));
    while address < end {
        let Some(bytes) = remove(address) else { return };
        address = address.saturating_add(bytes);
    }
}

/// Records a free, and gives its size. `None` if the address is not known.
#[inline(always)]
pub(crate) fn remove(address: u64) -> Option<u64> {
    #[cold]
    #[inline(never)]
    fn from_map(address: u64) -> Option<Allocation> {
        live().remove(&address)
    }
    let allocation = POOLED.take(address).map(Allocation::from).or_else(|| from_map(address))?;
    record(true, address, allocation);
    Some(allocation.bytes)
}

/// Records device memory that no context owns.
#[inline(always)]
pub(crate) fn add_pooled(address: u64, bytes: u64) {
    if bytes > 0 {
        let allocation = Allocation { bytes, device: device_of(address), context: 0 };
        if !POOLED.put(address, allocation.into()) {
            keep_in_map(address, allocation);
        }
        record(false, address, allocation);
    }
}

#[cold]
#[inline(never)]
fn keep_in_map(address: u64, allocation: Allocation) {
    // The address may have been freed with no call, as by a graph.
    POOLED.take(address);
    live().insert(address, allocation);
}

pub(super) fn exit(call: &Call, change: Change) {
    let Some((address, bytes @ 1..)) = call.allocated() else { return };
    if change == Change::Map || call.name.ends_with("Async") {
        return add_pooled(address, bytes);
    }
    let device = (change != Change::AllocateHost).then(|| device_of(address)).flatten();
    let allocation = Allocation { bytes, device, context: context_of(address) };
    keep_in_map(address, allocation);
    record(false, address, allocation);
}

/// Records the frees of what a context takes with it.
pub(crate) fn end_context(context: sys::Context) {
    let mut gone = system_heap::list();
    gone.extend(live().extract_if(|_, it| it.context != 0 && it.context == context.addr()));
    gone.into_iter().for_each(|(address, allocation)| record(true, address, allocation));
}

/// Not always the call's own: a green context allocates in the device's primary one.
fn context_of(address: u64) -> Handle {
    let (Ok(driver), mut context) = (libraries::driver(), 0) else { return 0 };
    let (to, attribute) = (&raw mut context, sys::POINTER_ATTRIBUTE_CONTEXT);
    // SAFETY: the call writes one handle.
    quiet(|| unsafe { driver.functions.cuPointerGetAttribute(to.cast(), attribute, address) });
    context
}

#[inline]
fn device_of(address: u64) -> Option<Id> {
    static ONLY: LazyLock<Option<Id>> =
        LazyLock::new(|| (catalog::learn_devices().len() == 1).then(|| catalog::device(0))?);
    ONLY.or_else(|| ask_for_device_of(address))
}

#[inline(never)]
fn ask_for_device_of(address: u64) -> Option<Id> {
    let driver = &libraries::driver().ok()?.functions;
    let mut ordinal = 0i32;
    // SAFETY: both calls write one `int`.
    quiet(|| unsafe {
        let (to, attribute) = (&raw mut ordinal, sys::POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        // What a graph will allocate is on no device yet.
        if driver.cuPointerGetAttribute(to.cast(), attribute, address) != sys::SUCCESS {
            driver.cuCtxGetDevice(to);
        }
    });
    catalog::device(ordinal.try_into().ok()?)
}

#[inline(always)]
fn record(freed: bool, address: u64, Allocation { bytes, device, .. }: Allocation) {
    recorder::memory(freed, device, address, bytes);
}
