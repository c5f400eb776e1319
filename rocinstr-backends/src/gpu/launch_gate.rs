//! Holds back other threads' GPU work while a launch is captured or counted.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use rocinstr_core::sync::{held, lock};

struct State {
    /// Threads inside a call that submits work or changes the allocations.
    inside: usize,
    closed: bool,
}

/// A readers-writer lock whose writer can give up.
pub(crate) struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

pub(crate) struct Pass<'a>(&'a Gate);

pub(crate) struct Closed<'a>(&'a Gate);

impl Gate {
    pub const fn new() -> Self {
        Self { state: Mutex::new(State { inside: 0, closed: false }), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn when_open(&self) -> MutexGuard<'_, State> {
        let waited = self.changed.wait_while(self.lock(), |state| state.closed);
        held(waited)
    }

    /// Waits for the gate to open. A thread holds one pass at most.
    #[cfg(any(feature = "replay", test))]
    pub fn pass(&self) -> Pass<'_> {
        self.when_open().inside += 1;
        Pass(self)
    }

    /// Waits for the gate to open, but gives up.
    pub fn pass_within(&self, patience: Duration) -> Option<Pass<'_>> {
        let waited = self.changed.wait_timeout_while(self.lock(), patience, |state| state.closed);
        let (mut state, _) = held(waited);
        (!state.closed).then(|| {
            state.inside += 1;
            Pass(self)
        })
    }

    /// Stops new passes and waits for those that are out. The caller holds none.
    pub fn close(&self, patience: Duration) -> Option<Closed<'_>> {
        let mut state = self.when_open();
        state.closed = true;
        let waited = self.changed.wait_timeout_while(state, patience, |state| state.inside > 0);
        let empty = held(waited).0.inside == 0;
        // When it is not empty, dropping the guard opens the gate again.
        empty.then_some(Closed(self))
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.inside -= 1;
        if state.closed {
            self.0.changed.notify_all();
        }
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        self.0.lock().closed = false;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    #[test]
    fn nothing_passes_a_closed_gate() {
        let (gate, work) = (Gate::new(), AtomicU32::new(0));
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    for _ in 0..2000 {
                        let _pass = gate.pass();
                        work.fetch_add(1, Relaxed);
                        std::thread::yield_now();
                        work.fetch_sub(1, Relaxed);
                    }
                });
            }
            for _ in 0..200 {
                let _closed = gate.close(Duration::from_secs(60)).unwrap();
                std::thread::yield_now();
                assert_eq!(work.load(Relaxed), 0);
            }
        });
    }

    #[test]
    fn giving_up_leaves_the_gate_open() {
        let gate = Gate::new();
        let _stuck = gate.pass();
        assert!(gate.close(Duration::from_millis(1)).is_none());
        assert!(!gate.lock().closed);
    }
}
