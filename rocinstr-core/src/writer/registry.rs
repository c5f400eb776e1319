//! A lock-free set that only grows, for what threads register on first use.

use std::ptr;

use super::heap::{Room, Slab, free, leak};
use crate::sync::own::{AtomicPtr, Ordering, Publish};

/// A lock-free set whose values are never freed.
pub struct Registry<T: 'static> {
    buckets: Slab<AtomicPtr<Entry<T>>>,
    /// The entries that lost a race. Nothing reads them, but leak checkers find them here.
    losers: std::sync::atomic::AtomicPtr<Entry<T>>,
}

struct Entry<T: 'static> {
    hash: u64,
    value: T,
    next: *const Entry<T>,
}

impl<T: Send + Sync> Registry<T> {
    /// `None` if there is no memory.
    pub fn new(buckets: usize) -> Option<Self> {
        let buckets = Slab::new(buckets.next_power_of_two(), |_| AtomicPtr::new(ptr::null_mut()))?;
        Some(Self { buckets, losers: Default::default() })
    }

    /// The registry in `slot`, which starts null and is written only here. Threads that race each
    /// make one and keep the first: nobody waits, so a fork cannot leave it half made.
    pub(crate) fn shared(slot: &AtomicPtr<Self>, buckets: usize) -> Option<&'static Self> {
        let mut shared = slot.load(Ordering::Acquire);
        if shared.is_null() {
            let made: *mut _ = leak(Self::new(buckets)?)?;
            let publish = Publish::Registration.ordering();
            if slot.compare_exchange(shared, made, publish, Ordering::Relaxed).is_err() {
                // SAFETY: another thread's was published, so only this one knows of `made`.
                unsafe { free(made) };
            }
            shared = slot.load(Ordering::Acquire);
        }
        // SAFETY: it points at a leaked registry, which this thread has acquired.
        unsafe { shared.as_ref() }
    }

    /// The value that `is` accepts.
    pub fn get(&self, hash: u64, is: impl Fn(&T) -> bool) -> Option<&'static T> {
        let found = entries(self.bucket(hash).load(Ordering::Acquire))
            .find(|entry| entry.hash == hash && is(&entry.value));
        found.map(|entry| &entry.value)
    }

    #[inline]
    fn bucket(&self, hash: u64) -> &AtomicPtr<Entry<T>> {
        &self.buckets[hash as usize & (self.buckets.len() - 1)]
    }

    /// The value that `is` accepts, made by `make` if there is none. Threads that race may each
    /// make one, but all get the same one back.
    pub fn get_or_insert(
        &self,
        hash: u64,
        is: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<&'static T> {
        let bucket = self.bucket(hash);
        let find = |head| entries(head).find(|entry| entry.hash == hash && is(&entry.value));
        let mut head = bucket.load(Ordering::Acquire);
        if let Some(found) = find(head) {
            return Some(&found.value);
        }
        let entry: *mut Entry<T> = Room::new()?.leak(Entry { hash, value: make()?, next: head });
        let publish = Publish::Registration.ordering();
        while bucket.compare_exchange(head, entry, publish, Ordering::Relaxed).is_err() {
            head = bucket.load(Ordering::Acquire);
            let found = find(head);
            let next = found.map_or(head, |_| self.losers.swap(entry, Ordering::Relaxed));
            // SAFETY: the entry is not published yet, so it is still ours alone.
            unsafe { (*entry).next = next };
            if let Some(found) = found {
                return Some(&found.value);
            }
        }
        entries(entry).next().map(|entry| &entry.value)
    }

    /// Every value, in no order.
    pub fn values(&self) -> impl Iterator<Item = &'static T> {
        let heads = self.buckets.iter().map(|bucket| bucket.load(Ordering::Acquire));
        heads.flat_map(|head| entries(head)).map(|entry| &entry.value)
    }
}

fn entries<T>(head: *const Entry<T>) -> impl Iterator<Item = &'static Entry<T>> {
    // SAFETY: a published entry is never changed or freed, and the load of `head` acquired it
    // and those behind it.
    let follow = |entry: *const Entry<T>| unsafe { entry.as_ref() };
    std::iter::successors(follow(head), move |entry| follow(entry.next))
}
