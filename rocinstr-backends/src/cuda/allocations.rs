//! Allocations and frees, read from the calls' arguments.
//!
//! CUPTI has activity records for them, but each costs about a microsecond, and a tensor library
//! allocates and frees once for every kernel.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use rocinstr_core::clock;
use rocinstr_core::format::Id;
use rocinstr_core::recorder::{self, Memory};
use rocinstr_core::sync::lock;

use super::calls::Change;
use super::subscriber::{Call, quiet};
use super::tracer::role_of;
use super::{catalog, libraries, sys};

/// A size, and a device unless it is host memory.
type Allocation = (u64, Option<Id>);

fn live() -> MutexGuard<'static, BTreeMap<u64, Allocation>> {
    static LIVE: Mutex<BTreeMap<u64, Allocation>> = Mutex::new(BTreeMap::new());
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
    let next = || live().extract_if(start..start.saturating_add(bytes), |_, _| true).next();
    while let Some((address, allocation)) = next() {
        record(true, address, allocation);
    }
}

pub(super) fn exit(call: &Call, change: Change) {
    if let Some((address, bytes @ 1..)) = call.allocated() {
        let device = (change != Change::AllocateHost).then(|| device_of(address)).flatten();
        live().insert(address, (bytes, device));
        record(false, address, (bytes, device));
    }
}

fn device_of(address: u64) -> Option<Id> {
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

fn record(freed: bool, address: u64, (bytes, device): Allocation) {
    let (at, launch) = (clock::now(), Some(recorder::launch()));
    recorder::memory(&Memory { freed, at, launch, device, address, bytes });
}
