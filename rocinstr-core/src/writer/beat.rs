//! A coarse clock that costs one load, by which a call that is not timed notices that it was long.
//!
//! A thread stores the time every few milliseconds. It runs only while some lane asks for it.

use std::time::Duration;

use crate::clock;
use crate::format::cell::estimate::BEAT_NS;
use crate::os::Chore;
use crate::sync::own::{AtomicU64, Ordering::Relaxed};

/// The time while no thread runs. It is later than any event, so every call reads the real clock.
const STOPPED: u64 = u64::MAX;
/// The thread ends after this many beats that nobody asked for.
const PATIENCE: u32 = 250;

// The states.
const NO_THREAD: u64 = 0;
const WANTED: u64 = 1;
const UNWANTED: u64 = 2;

/// It has a cache line to itself, since every thread reads it all the time.
#[repr(align(64))]
pub struct Beat {
    at: AtomicU64,
    state: AtomicU64,
}

impl Beat {
    pub fn new() -> Self {
        Self { at: AtomicU64::new(STOPPED), state: AtomicU64::new(NO_THREAD) }
    }

    /// The time of the latest beat.
    #[inline(always)]
    pub fn latest(&self) -> u64 {
        self.at.load(Relaxed)
    }

    pub fn is_running(&self) -> bool {
        self.latest() != STOPPED
    }

    /// Keeps it going. True if the caller must start its thread; if that fails, it stays stopped.
    pub fn want(&self) -> bool {
        self.state.load(Relaxed) != WANTED && self.state.swap(WANTED, Relaxed) == NO_THREAD
    }

    /// Whether it was wanted since the last time of asking.
    pub fn was_wanted(&self) -> bool {
        self.state.swap(UNWANTED, Relaxed) == WANTED
    }

    /// False if it has been wanted meanwhile, and the thread must go on.
    pub fn stop(&self) -> bool {
        self.at.store(STOPPED, Relaxed);
        self.state.compare_exchange(UNWANTED, NO_THREAD, Relaxed, Relaxed).is_ok()
    }
}

impl Chore for Beat {
    fn run(&self) {
        // SAFETY: the name is a C string of under 16 bytes.
        unsafe { libc::prctl(libc::PR_SET_NAME, c"rocinstr-beat".as_ptr()) };
        let mut unwanted = 0;
        while unwanted < PATIENCE || !self.stop() {
            self.at.store(clock::now().0, Relaxed);
            std::thread::sleep(Duration::from_nanos(BEAT_NS));
            unwanted = if self.was_wanted() { 0 } else { unwanted + 1 };
        }
    }
}
