//! Starting once, from whichever thread comes first. Unlike `std::sync::OnceLock`, it can be
//! reset in a forked child, where the starting thread may no longer exist.

use std::ptr;

use crate::sync::own::{AtomicPtr, Ordering, Publish, yield_now};

const STARTING: usize = 1;
const DECLINED: usize = 2;

/// How far a start has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Nothing has asked for it.
    NotStarted,
    /// A thread is at it.
    Starting,
    /// It gave a value.
    Started,
    /// It gave none.
    Declined,
}

pub struct StartUp<T: 'static> {
    /// Null, `STARTING`, `DECLINED`, or the value.
    state: AtomicPtr<T>,
}

/// Ends a start when dropped. One that panics is declined, so that no thread waits for ever.
struct Outcome<'a, T: 'static> {
    state: &'a AtomicPtr<T>,
    value: Option<&'static T>,
}

impl<T> Drop for Outcome<'_, T> {
    fn drop(&mut self) {
        let declined = ptr::without_provenance_mut(DECLINED);
        let state = self.value.map_or(declined, |value| ptr::from_ref(value).cast_mut());
        self.state.store(state, Publish::StartUp.ordering());
    }
}

impl<T: Sync> StartUp<T> {
    #[cfg(not(all(loom, test)))]
    pub const fn new() -> Self {
        Self { state: AtomicPtr::new(ptr::null_mut()) }
    }

    #[cfg(all(loom, test))]
    pub fn new() -> Self {
        Self { state: AtomicPtr::new(ptr::null_mut()) }
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        let state = self.state.load(Ordering::Acquire);
        // SAFETY: any other state came from a `&'static T`, and the load acquired it.
        (state.addr() > DECLINED).then(|| unsafe { &*state })
    }

    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub fn phase(&self) -> Phase {
        match self.state.load(Ordering::Relaxed).addr() {
            0 => Phase::NotStarted,
            STARTING => Phase::Starting,
            DECLINED => Phase::Declined,
            _ => Phase::Started,
        }
    }

    /// Runs `start` unless some thread has. The others wait for it, so that no span is lost.
    pub fn get_or_start(&self, start: impl FnOnce() -> Option<&'static T>) -> Option<&'static T> {
        let starting = ptr::without_provenance_mut(STARTING);
        let relaxed = Ordering::Relaxed;
        if self.state.load(relaxed).is_null()
            && self.state.compare_exchange(ptr::null_mut(), starting, relaxed, relaxed).is_ok()
        {
            let mut outcome = Outcome { state: &self.state, value: None };
            outcome.value = start();
        }
        while self.state.load(relaxed) == starting {
            yield_now();
        }
        self.get()
    }

    /// Makes the next `get_or_start` start afresh. For a process's only thread.
    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub fn reset(&self) {
        self.state.store(ptr::null_mut(), Ordering::Relaxed);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_start_that_panics_is_declined() {
        let start_up = StartUp::<u8>::new();
        assert!(std::panic::catch_unwind(|| start_up.get_or_start(|| panic!())).is_err());
        assert_eq!(start_up.phase(), Phase::Declined);
        assert_eq!(start_up.get_or_start(|| Some(&1)), None);
    }
}
