//! Counting what could not be recorded.

use std::hash::BuildHasher;

use super::bytes;
use crate::format::header::{LOSS_WORDS, LOSSES};
use crate::sync::own::{AtomicU64, Ordering};

pub const NO_ROOM: &str = "events with no room in the journal or in memory";
pub const LATE_END: &str = "exact ends of spans that had more than 32 later spans still open";
pub const LONG_DEFINITION: &str = "definitions longer than 1 MiB";
pub const TOO_LONG: &str = "records longer than 8 KiB";

const SLOTS: usize = (LOSSES.end - LOSSES.start) / LOSS_WORDS;

/// Which reason each of the header's slots counts, by a hash of its text.
pub struct Losses([AtomicU64; SLOTS]);

impl Losses {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }

    pub fn add(&self, header: &[AtomicU64], reason: &str, count: u64) {
        let key = rustc_hash::FxBuildHasher.hash_one(reason) | 1;
        let slots = header[LOSSES].chunks(LOSS_WORDS).zip(&self.0).enumerate();
        for (index, (slot, owner)) in slots {
            let is_last = index + 1 == SLOTS;
            match owner.compare_exchange(0, key, Ordering::Relaxed, Ordering::Relaxed) {
                Ok(_) if is_last => bytes::store(&slot[1..], b"other events"),
                Ok(_) => bytes::store(&slot[1..], reason.as_bytes()),
                Err(other) if other != key && !is_last => continue,
                Err(_) => {}
            }
            slot[0].fetch_add(count, Ordering::Release);
            return;
        }
    }
}
