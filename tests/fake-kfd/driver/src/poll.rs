//! Waiting for memory to change, as hardware does for doorbells and signals.
//!
//! A store wakes nobody, so one thread looks on behalf of all who wait: often just after something
//! has happened, and seldom when all is quiet. Whoever may have ended a wait looks at once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::{clock, threads};

type Condition<'a> = &'a (dyn Fn() -> bool + Sync);

static WAITERS: Mutex<Vec<(Thread, Condition)>> = Mutex::new(Vec::new());
static LAST_BUSY: AtomicU64 = AtomicU64::new(0);

pub fn until(is_ready: impl Fn() -> bool + Sync) {
    static POLLER: Once = Once::new();
    while !is_ready() {
        POLLER.call_once(|| drop(threads::spawn("rig poller", keep_looking)));
        let me = thread::current();
        // SAFETY: it is off the list again before this function returns.
        let condition = unsafe { std::mem::transmute::<Condition, Condition<'static>>(&is_ready) };
        WAITERS.lock().unwrap().push((me.clone(), condition));
        LAST_BUSY.store(clock::now(), Relaxed);
        if !is_ready() {
            thread::park();
        }
        WAITERS.lock().unwrap().retain(|(waiter, _)| waiter.id() != me.id());
    }
}

/// Wakes those whose wait is over.
pub fn look() {
    let mut waiters = WAITERS.lock().unwrap();
    for (waiter, _) in waiters.extract_if(.., |(_, is_ready)| is_ready()) {
        waiter.unpark();
    }
}

fn keep_looking() {
    loop {
        look();
        let quiet = clock::now().saturating_sub(LAST_BUSY.load(Relaxed));
        thread::sleep(Duration::from_nanos((quiet / 8).clamp(40_000, 1_000_000)));
    }
}
