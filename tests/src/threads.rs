//! Putting a test program's threads in a known state, however busy the machine is.

use std::time::Duration;
use std::{fs, thread};

/// The kernel's id of this thread.
pub fn own_tid() -> u32 {
    // SAFETY: the call takes no arguments.
    unsafe { libc::gettid() as u32 }
}

/// Returns once a thread of this process has been seen asleep twice in a row.
pub fn await_sleep(tid: u32) {
    let is_asleep = || {
        thread::sleep(Duration::from_millis(2));
        fs::read_to_string(format!("/proc/self/task/{tid}/stat")).unwrap().contains(") S ")
    };
    while !(is_asleep() && is_asleep()) {}
}
