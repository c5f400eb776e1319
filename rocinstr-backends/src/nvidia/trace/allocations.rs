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
        let Some(allocation) = live().remove(&address) else { return };
        record(true, address, allocation);
        address = address.saturating_add(allocation.bytes);
    }
}

pub(super) fn exit(call: &Call, change: Change) {
    if let Some((address, bytes @ 1..)) = call.allocated() {
        let device = (change != Change::AllocateHost).then(|| device_of(address)).flatten();
        let has_context = change != Change::Map && !call.name.ends_with("Async");
        let context = if has_context { context_of(address) } else { 0 };
        let allocation = Allocation { bytes, device, context };
        live().insert(address, allocation);
        record(false, address, allocation);
    }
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

fn device_of(address: u64) -> Option<Id> {
    static ONLY: LazyLock<Option<Id>> =
        LazyLock::new(|| (catalog::learn_devices().len() == 1).then(|| catalog::device(0))?);
    ONLY.or_else(|| ask_for_device_of(address))
}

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

fn record(freed: bool, address: u64, Allocation { bytes, device, .. }: Allocation) {
    recorder::memory(freed, device, address, bytes);
}
