//! What is known of live allocations, by address, with no lock: a tensor library allocates and
//! frees once for every kernel.
//!
//! An address has one slot, and finds no room if another has that. The program orders the calls for
//! one address, as it cannot free what it has not been given.

use rocinstr_core::sync::atomic::AtomicU64;
use rocinstr_core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::process::system_heap::{self, List};

const VACANT: u64 = 0;

#[derive(Default)]
#[repr(align(32))]
struct Slot {
    address: AtomicU64,
    words: [AtomicU64; 2],
}

pub(crate) struct AddressSlots<const N: usize>(List<Slot>);

impl<const N: usize> AddressSlots<N> {
    pub fn new() -> Self {
        let mut slots = system_heap::list();
        slots.resize_with(N, Slot::default);
        Self(slots)
    }

    #[inline]
    fn slot(&self, address: u64) -> Option<&Slot> {
        let hash = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        self.0.get(hash as usize % N).filter(|_| address != VACANT)
    }

    /// False if there is no room. It replaces what the address had.
    #[inline]
    pub fn put(&self, address: u64, words: [u64; 2]) -> bool {
        let claim = |slot: &&Slot| {
            let holder = slot.address.compare_exchange(VACANT, address, Acquire, Relaxed);
            holder.is_ok() || holder == Err(address)
        };
        let Some(slot) = self.slot(address).filter(claim) else { return false };
        slot.words.iter().zip(words).for_each(|(to, word)| to.store(word, Relaxed));
        true
    }

    #[inline]
    pub fn take(&self, address: u64) -> Option<[u64; 2]> {
        let slot = self.slot(address).filter(|it| it.address.load(Relaxed) == address)?;
        let words = slot.words.each_ref().map(|it| it.load(Relaxed));
        slot.address.store(VACANT, Release);
        Some(words)
    }
}

#[cfg(all(test, loom))]
mod loom_models {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    #[test]
    fn loom_addresses_that_share_a_slot_get_back_their_own_words() {
        loom::model(|| {
            let slots = Arc::new(AddressSlots::<1>::new());
            let spawn = |address: u64| {
                let slots = slots.clone();
                thread::spawn(move || {
                    let words = [address + 1, address + 2];
                    let had_room = slots.put(address, words);
                    assert_eq!(slots.take(address), had_room.then_some(words));
                    assert_eq!(slots.take(address), None);
                    had_room
                })
            };
            assert!([10, 20].map(spawn).map(|it| it.join().unwrap()).contains(&true));
        });
    }
}
