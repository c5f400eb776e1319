//! Collections in the system allocator's memory, for callbacks.
//!
//! The program's allocator may itself call CUDA or NVTX, as one for pinned memory does. If our
//! callback then used it, or held a lock while another thread of ours did, the program would hang.

use allocator_api2::alloc::System;
use rustc_hash::FxBuildHasher;

pub(crate) type Map<K, V> = hashbrown::HashMap<K, V, FxBuildHasher, System>;
pub(crate) type List<T> = allocator_api2::vec::Vec<T, System>;

pub(crate) const fn map<K, V>() -> Map<K, V> {
    Map::with_hasher_in(FxBuildHasher, System)
}

pub(crate) const fn list<T>() -> List<T> {
    List::new_in(System)
}

/// Gives a value memory that is never freed.
#[cfg(feature = "cuda")]
pub(crate) fn keep<T>(value: T) -> &'static T {
    allocator_api2::boxed::Box::leak(allocator_api2::boxed::Box::new_in(value, System))
}

/// A copy that is never freed.
pub(crate) fn leak(bytes: &[u8]) -> &'static [u8] {
    let mut copy = list();
    copy.extend_from_slice(bytes);
    copy.leak()
}

#[cfg(feature = "markers")]
pub(crate) fn leak_str(text: &str) -> &'static str {
    str::from_utf8(leak(text.as_bytes())).unwrap_or_default()
}
