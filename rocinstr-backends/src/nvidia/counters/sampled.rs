//! Launches that have had their sample, remembered by each thread so that the rest pay one look-up.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rocinstr_core::Site;
use rustc_hash::FxBuildHasher;

use crate::nvidia::sys::Context;
use crate::nvidia::trace::launch::KernelLaunch;

const SLOTS: usize = 256;

/// Grows whenever a handle may come to mean something else.
static EPOCH: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static SAMPLED: [Cell<u64>; SLOTS] = const { [const { Cell::new(0) }; SLOTS] };
}

/// A hash of everything that the choice of a launch depends on.
#[derive(Clone, Copy)]
pub struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(site: Option<&Site>, context: Context, launch: &KernelLaunch) -> Self {
        let KernelLaunch { function, grid, block, shared_bytes, .. } = launch;
        let handles = (EPOCH.load(Relaxed), site.map(std::ptr::from_ref), context, function);
        Self(FxBuildHasher.hash_one((handles, grid, block, shared_bytes)))
    }

    pub fn is_sampled(self) -> bool {
        SAMPLED.with(|slots| slots[self.0 as usize % SLOTS].get() == self.0)
    }

    pub fn mark_sampled(self) {
        SAMPLED.with(|slots| slots[self.0 as usize % SLOTS].set(self.0));
    }
}

pub fn forget_all() {
    EPOCH.fetch_add(1, Relaxed);
}
