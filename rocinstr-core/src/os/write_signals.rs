//! The signals that a failed write raises, which by default end the process.

use std::{mem, ptr};

/// A pipe with no reader, and a file at `RLIMIT_FSIZE`.
const SIGNALS: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

/// Runs `write` so that a write of this thread's that fails gives an error and no signal. Threads
/// that it starts keep the two signals blocked.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    let _blocked = Blocked::new();
    write()
}

/// When dropped, it discards the signals that came meanwhile and restores the thread's mask.
struct Blocked {
    before: libc::sigset_t,
    ours: libc::sigset_t,
}

impl Blocked {
    fn new() -> Self {
        // SAFETY: the sets are plain data that the calls fill, and only this thread's mask changes.
        unsafe {
            let [mut before, mut ours, mut pending] = mem::zeroed();
            libc::sigemptyset(&mut ours);
            SIGNALS.into_iter().for_each(|signal| _ = libc::sigaddset(&mut ours, signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &ours, &mut before);
            // One that the program has blocked, and that is waiting already, is the program's.
            for signal in SIGNALS {
                if libc::sigismember(&before, signal) == 1
                    && libc::sigpending(&mut pending) == 0
                    && libc::sigismember(&pending, signal) == 1
                {
                    libc::sigdelset(&mut ours, signal);
                }
            }
            Self { before, ours }
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: both sets were filled by `new`.
        unsafe {
            while libc::sigtimedwait(&self.ours, ptr::null_mut(), &at_once) > 0 {}
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.before, ptr::null_mut());
        }
    }
}
