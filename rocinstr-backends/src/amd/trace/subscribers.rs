//! Who wants which topic. The list may change while calls are in flight: a call takes its
//! subscribers once, as it starts, and keeps them alive until it ends.

use std::sync::Arc;

use rocinstr_core::sync::Mutex;
use rocinstr_core::sync::atomic::{AtomicBool, Ordering};

use super::held;

pub(super) struct Subscribers<T> {
    /// Lets a call skip the lock. Written only under it, so never stale once it is released.
    wanted: Box<[AtomicBool]>,
    list: Mutex<List<T>>,
}

struct List<T> {
    added: u64,
    entries: Vec<Entry<T>>,
}

struct Entry<T> {
    key: u64,
    topics: Box<[bool]>,
    subscriber: Arc<T>,
}

impl<T> Subscribers<T> {
    pub fn new(topics: usize) -> Self {
        let wanted = (0..topics).map(|_| AtomicBool::new(false)).collect();
        Self { wanted, list: Mutex::new(List { added: 0, entries: Vec::new() }) }
    }

    /// Returns the key that removes the subscriber.
    pub fn add(&self, wanted: impl Iterator<Item = usize>, subscriber: T) -> u64 {
        let mut topics: Box<[bool]> = vec![false; self.wanted.len()].into();
        wanted.for_each(|topic| topics[topic] = true);
        self.change(|list| {
            list.added += 1;
            list.entries.push(Entry { key: list.added, topics, subscriber: Arc::new(subscriber) });
            list.added
        })
    }

    pub fn remove(&self, key: u64) {
        // Dropped outside the lock, since a subscriber's destructor may call HSA.
        let _removed = self.change(|list| list.entries.extract_if(.., |it| it.key == key).next());
    }

    fn change<R>(&self, change: impl FnOnce(&mut List<T>) -> R) -> R {
        let mut list = held(self.list.lock());
        let result = change(&mut list);
        for (topic, wanted) in self.wanted.iter().enumerate() {
            wanted.store(list.entries.iter().any(|entry| entry.topics[topic]), Ordering::Relaxed);
        }
        result
    }

    #[inline]
    pub fn is_wanted(&self, topic: usize) -> bool {
        self.wanted[topic].load(Ordering::Relaxed)
    }

    /// The topic's subscribers now, each with a slot for its data.
    pub fn of(&self, topic: usize) -> Vec<(Arc<T>, u64)> {
        if !self.is_wanted(topic) {
            return Vec::new();
        }
        let list = held(self.list.lock());
        let entries = list.entries.iter().filter(|entry| entry.topics[topic]);
        entries.map(|entry| (Arc::clone(&entry.subscriber), 0)).collect()
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::thread;

    use super::*;

    fn names(subscribers: &Subscribers<&'static str>) -> Vec<&'static str> {
        subscribers.of(0).iter().map(|entry| *entry.0).collect()
    }

    #[test]
    fn loom_calls_in_flight_see_whole_lists_while_subscribers_come_and_go() {
        loom::model(|| {
            let subscribers = Arc::new(Subscribers::new(1));
            let old = subscribers.add(0..1, "old");
            let (leaving, joining) = (Arc::clone(&subscribers), Arc::clone(&subscribers));
            let leaves = thread::spawn(move || {
                leaving.remove(old);
                assert!(!names(&leaving).contains(&"old"));
            });
            let joins = thread::spawn(move || {
                joining.add(0..1, "new");
                assert!(names(&joining).contains(&"new"));
            });
            let in_flight = subscribers.of(0);
            leaves.join().unwrap();
            joins.join().unwrap();
            assert_eq!(names(&subscribers), ["new"]);
            // The call that began earlier now holds the only reference to the one that left.
            for (subscriber, _) in &in_flight {
                assert_eq!(
                    Arc::strong_count(subscriber),
                    if **subscriber == "old" { 1 } else { 2 }
                );
            }
        });
    }
}
