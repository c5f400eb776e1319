//! Keeps the program's signals away from threads that it does not know of.

use std::{mem, ptr};

/// Runs `spawn` with every signal blocked, which the threads it starts inherit. Otherwise a
/// program that blocks a signal to wait for it would be killed by it on one of ours.
pub fn blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: a `sigset_t` is plain integers, and both pointers are valid.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let result = spawn();
    // SAFETY: the set is the one that the call above filled.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    fn blocks_sigterm() -> bool {
        let status = fs::read_to_string("/proc/thread-self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() & (1 << (libc::SIGTERM - 1)) != 0
    }

    #[test]
    fn only_the_new_thread_keeps_signals_blocked() {
        assert!(super::blocked(|| thread::spawn(blocks_sigterm)).join().unwrap());
        assert!(!blocks_sigterm());
    }
}
