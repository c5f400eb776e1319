//! The hand-over of results from the vendor's callback to the thread that waits for them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rocinstr_core::sync::held;
use rocinstr_core::sync::{Condvar, Mutex, MutexGuard};

use super::Error;

/// Numbered slots, each filled once. The latest `capacity` are kept.
pub(crate) struct Mailbox<T> {
    slots: Mutex<Slots<T>>,
    filled: Condvar,
    capacity: usize,
}

struct Slots<T> {
    first: u64,
    results: VecDeque<Option<Result<T, Error>>>,
}

impl<T> Slots<T> {
    fn get(&mut self, number: u64) -> Option<&mut Option<Result<T, Error>>> {
        self.results.get_mut(usize::try_from(number.checked_sub(self.first)?).ok()?)
    }

    fn end(&self) -> u64 {
        self.first + self.results.len() as u64
    }
}

impl<T: Clone> Mailbox<T> {
    pub fn new(capacity: usize) -> Self {
        let slots = Mutex::new(Slots { first: 0, results: VecDeque::new() });
        Self { slots, filled: Condvar::new(), capacity }
    }

    /// Opens the next slot and gives its number.
    pub fn open(&self) -> u64 {
        let mut slots = self.lock();
        slots.results.push_back(None);
        if slots.results.len() > self.capacity {
            slots.results.pop_front();
            slots.first += 1;
            self.filled.notify_all();
        }
        slots.end() - 1
    }

    /// The number that the next slot will have.
    pub fn opened(&self) -> u64 {
        self.lock().end()
    }

    pub fn fill(&self, number: u64, result: Result<T, Error>) {
        if let Some(slot) = self.lock().get(number) {
            *slot = Some(result);
        }
        self.filled.notify_all();
    }

    /// Waits until a slot is filled. It need not be open yet.
    pub fn wait(&self, number: u64, timeout: Duration) -> Result<T, Error> {
        let start = Instant::now();
        let mut slots = self.lock();
        loop {
            if number < slots.first {
                return Err(Error::NotCounted("its values have made room for later ones"));
            }
            if let Some(Some(result)) = slots.get(number) {
                return result.clone();
            }
            let left = timeout.checked_sub(start.elapsed()).ok_or(Error::TimedOut(timeout))?;
            slots = held(self.filled.wait_timeout(slots, left)).0;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Slots<T>> {
        held(self.slots.lock())
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_wait_times_out_and_can_be_repeated() {
        let mailbox = Mailbox::new(2);
        let (slot, brief) = (mailbox.open(), Duration::from_millis(5));
        assert_eq!(mailbox.wait(slot, brief), Err(Error::TimedOut(brief)));
        mailbox.fill(slot, Ok(7));
        assert_eq!(mailbox.wait(slot, Duration::ZERO), Ok(7));
        assert_eq!(mailbox.wait(slot, Duration::MAX), Ok(7));
    }
}

/// Loom's waits never time out, so a lost wake-up shows as a deadlock.
#[cfg(all(test, loom))]
mod loom_models {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    #[test]
    fn loom_each_waiter_gets_its_own_result() {
        loom::model(|| {
            let mailbox = Arc::new(Mailbox::new(2));
            let (callback, other) = (mailbox.clone(), mailbox.clone());
            let callback = thread::spawn(move || {
                let (first, second) = (callback.open(), callback.open());
                callback.fill(second, Ok(20));
                callback.fill(first, Ok(10));
            });
            let other = thread::spawn(move || other.wait(1, Duration::MAX));
            assert_eq!(mailbox.wait(0, Duration::MAX), Ok(10));
            assert_eq!(other.join().unwrap(), Ok(20));
            callback.join().unwrap();
        });
    }

    #[test]
    fn loom_a_waiter_wakes_when_its_slot_is_pushed_out() {
        loom::model(|| {
            let mailbox = Arc::new(Mailbox::<u32>::new(1));
            let first = mailbox.open();
            let launcher = mailbox.clone();
            let launcher = thread::spawn(move || launcher.open());
            assert!(matches!(mailbox.wait(first, Duration::MAX), Err(Error::NotCounted(_))));
            launcher.join().unwrap();
        });
    }
}
