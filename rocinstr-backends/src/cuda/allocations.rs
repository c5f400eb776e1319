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
use super::{catalog, libraries, sys};

/// A size, and a device unless it is host memory.
type Allocation = (u64, Option<Id>);

fn live() -> MutexGuard<'static, BTreeMap<u64, Allocation>> {
    static LIVE: Mutex<BTreeMap<u64, Allocation>> = Mutex::new(BTreeMap::new());
    lock(&LIVE)
}

/// Records a free before the driver can give its address to another thread.
pub(super) fn enter(call: &Call, change: Change) {
    // SAFETY: each of these calls takes an address first, and `cuMemUnmap` then a size.
    let (start, bytes) = unsafe {
        match change {
            Change::Free => (call.parameter(0), 1),
            Change::Unmap => (call.parameter(0), call.parameter(1)),
            _ => return,
        }
    };
    // One call may unmap several neighbours.
    let next = || live().extract_if(start..start.saturating_add(bytes), |_, _| true).next();
    while let Some((address, allocation)) = next() {
        record(true, address, allocation);
    }
}

pub(super) fn exit(call: &Call, change: Change) {
    if call.status() != sys::SUCCESS {
        return;
    }
    // SAFETY: `Change` gives each call's arguments, and one that succeeded wrote its results.
    let (address, bytes) = unsafe {
        let result = |index| *(call.parameter(index) as *const u64);
        match change {
            Change::Allocate | Change::AllocateHost => (result(0), call.parameter(1)),
            Change::AllocatePitched => (result(0), result(1).saturating_mul(call.parameter(3))),
            Change::Map => (call.parameter(0), call.parameter(1)),
            Change::Free | Change::Unmap => return,
        }
    };
    if bytes > 0 {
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
