//! The program's own completion signals. We read each one's timestamps before the program reuses it.
//!
//! The program changes signals all the time, and we are watching few of them. So a change first loads
//! one counter, of the watched signals whose addresses hash alike, and takes the lock only if that is
//! not zero. We lower the counter only after reading, so a change that sees zero comes after our read.

use std::collections::HashMap;

use rocinstr_core::sync::Mutex;
use rocinstr_core::sync::atomic::AtomicU32;
use rocinstr_core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::amd::trace::held;

const COUNTERS: usize = if cfg!(loom) { 1 } else { 1024 };

/// What we keep about each watched signal, by its address.
pub(crate) struct Loans<T> {
    open: Mutex<HashMap<u64, T>>,
    counts: [AtomicU32; COUNTERS],
}

impl<T> Loans<T> {
    pub fn new() -> Self {
        Self {
            open: Mutex::new(HashMap::new()),
            counts: std::array::from_fn(|_| AtomicU32::new(0)),
        }
    }

    #[inline]
    fn count(&self, key: u64) -> &AtomicU32 {
        // Signals lie 128 bytes apart.
        &self.counts[(key >> 7) as usize % COUNTERS]
    }

    /// Starts to watch a signal. False if it is watched already.
    pub fn open(&self, key: u64, loan: T) -> bool {
        let mut open = held(self.open.lock());
        let is_new = !open.contains_key(&key);
        if is_new {
            open.insert(key, loan);
            // Whatever orders the program's change after its own submission orders it after this.
            self.count(key).fetch_add(1, Relaxed);
        }
        is_new
    }

    /// Stops watching a signal, and gives what was kept about it to `read`. Once this returns, the
    /// program may change the signal.
    #[inline]
    pub fn close(&self, key: u64, read: impl FnOnce(T)) {
        if self.count(key).load(Acquire) > 0 {
            let mut open = held(self.open.lock());
            if let Some(loan) = open.remove(&key) {
                read(loan);
                self.count(key).fetch_sub(1, Release);
            }
        }
    }

    /// Shows the loans, of which none is closed meanwhile.
    pub fn with_open<R>(&self, look: impl FnOnce(&HashMap<u64, T>) -> R) -> R {
        look(&*held(self.open.lock()))
    }

    /// Closes the loans that are `ready`, which `read` gets all at once.
    pub fn close_all(&self, ready: impl Fn(u64) -> bool, read: impl FnOnce(&mut [(u64, T)])) {
        let mut open = held(self.open.lock());
        let mut closed: Vec<_> = open.extract_if(|&key, _| ready(key)).collect();
        read(&mut closed);
        for (key, _) in closed {
            self.count(key).fetch_sub(1, Release);
        }
    }
}

#[cfg(all(test, loom))]
mod tests {
    use std::sync::Arc;

    use loom::cell::UnsafeCell;
    use loom::thread;

    use super::*;

    struct Model {
        loans: Loans<()>,
        timestamp: UnsafeCell<u32>,
    }

    // SAFETY: loom fails the model if two accesses to the cell are not ordered.
    unsafe impl Sync for Model {}

    impl Model {
        fn read(&self) -> u32 {
            // SAFETY: as above.
            self.timestamp.with(|timestamp| unsafe { *timestamp })
        }
    }

    #[test]
    fn loom_a_signal_is_read_once_and_before_the_program_reuses_it() {
        loom::model(|| {
            let model = Arc::new(Model { loans: Loans::new(), timestamp: UnsafeCell::new(7) });
            assert!(model.loans.open(0, ()));
            let shared = Arc::clone(&model);
            let collector = thread::spawn(move || {
                let mut seen = Vec::new();
                shared.loans.close_all(
                    |_| true,
                    |closed| seen.extend(closed.iter().map(|_| shared.read())),
                );
                seen
            });
            let mut seen = Vec::new();
            model.loans.close(0, |()| seen.push(model.read()));
            // SAFETY: as above.
            model.timestamp.with_mut(|timestamp| unsafe { *timestamp = 8 });
            seen.extend(collector.join().unwrap());
            assert_eq!(seen, [7]);
        });
    }
}
