//! Counting what could not be recorded, in the header's slots.

use std::hash::BuildHasher;

use super::bytes;
use crate::format::Lost;
use crate::format::header::{LOSS_WORDS, LOSSES};
use crate::sync::own::{AtomicU64, Ordering, Publish};

const SLOTS: usize = (LOSSES.end - LOSSES.start) / LOSS_WORDS;

/// Which reason each of the header's slots counts, by a hash of its name. The last slot counts all
/// that are left over.
pub struct Losses([AtomicU64; SLOTS - 1]);

impl Losses {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }

    pub fn add(&self, header: &[AtomicU64], reason: &str, count: u64) {
        let hash = rustc_hash::FxBuildHasher.hash_one(reason) | 1;
        let claim = |owner: &AtomicU64| {
            let claimed = owner.compare_exchange(0, hash, Ordering::Relaxed, Ordering::Relaxed);
            claimed.is_ok() || claimed == Err(hash)
        };
        let (index, name) = match self.0.iter().position(claim) {
            Some(index) => (index, reason),
            None => (SLOTS - 1, Lost::Other.text()),
        };
        let slot = &header[LOSSES][index * LOSS_WORDS..][..LOSS_WORDS];
        // Whoever finds no count writes the name, so that a reader never sees a count without one.
        if slot[0].load(Ordering::Acquire) == 0 {
            bytes::store(&slot[1..], name.as_bytes());
        }
        slot[0].fetch_add(count, Publish::Loss.ordering());
    }
}
