//! What was last found under each of many keys, for all threads.

use std::ptr;

use crate::sync::own::{AtomicPtr, Ordering, Publish};

/// Keys share slots, so whoever gets a value checks that it is the one wanted.
pub struct Hints<T, const SLOTS: usize>([AtomicPtr<T>; SLOTS]);

impl<T: Sync, const SLOTS: usize> Hints<T, SLOTS> {
    #[cfg(not(all(loom, test)))]
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; SLOTS])
    }

    #[cfg(all(loom, test))]
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())))
    }

    #[inline(always)]
    fn slot(&self, key: usize) -> &AtomicPtr<T> {
        &self.0[key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOTS.ilog2())]
    }

    #[inline(always)]
    pub fn get(&self, key: usize) -> Option<&'static T> {
        // SAFETY: it is null or from `set`, and the load acquires what that thread had seen.
        unsafe { self.slot(key).load(Ordering::Acquire).as_ref() }
    }

    pub fn set(&self, key: usize, value: &'static T) {
        self.slot(key).store(ptr::from_ref(value).cast_mut(), Publish::Hint.ordering());
    }
}
