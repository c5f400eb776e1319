//! Voids what threads remember of earlier launches, so that each takes the long way once more.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The program orders its own uses of a handle, and with them these loads and stores.
static EPOCH: AtomicU64 = AtomicU64::new(0);

#[inline]
pub(super) fn current() -> u64 {
    EPOCH.load(Relaxed)
}

/// Call it before a handle may come to mean something else, and when launches need a closer look.
pub(super) fn advance() {
    EPOCH.fetch_add(1, Relaxed);
}
