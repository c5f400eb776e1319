//! The signals that a failed write raises, which by default end the process.

use std::{mem, ptr};

/// A pipe with no reader, and a file at `RLIMIT_FSIZE`.
const SIGNALS: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// Runs `write` so that a write of this thread's that fails gives an error and no signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data that the calls fill, and only this thread's mask changes.
    unsafe {
        let [mut blocked, mut before, mut pending, mut ours] = mem::zeroed();
        libc::sigpending(&mut pending);
        libc::sigemptyset(&mut blocked);
        libc::sigemptyset(&mut ours);
        for signal in SIGNALS {
            libc::sigaddset(&mut blocked, signal);
            // One that is waiting already is the program's.
            if libc::sigismember(&pending, signal) == 0 {
                libc::sigaddset(&mut ours, signal);
            }
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let written = write();
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        while libc::sigtimedwait(&ours, ptr::null_mut(), &at_once) > 0 {}
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        written
    }
}
