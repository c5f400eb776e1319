//! The rig's own threads, which stand in for hardware.

use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, mem, panic, process, ptr};

use crate::queue;

/// Starts a thread that takes none of the program's signals and wakes from sleep on time.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    let run = || {
        // SAFETY: it changes only this thread's timers.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1_000_usize) };
        // Dead hardware would hang the test, so a panic ends the program.
        if panic::catch_unwind(panic::AssertUnwindSafe(work)).is_err() {
            process::abort()
        }
    };
    // SAFETY: all zeros is a valid signal set, and the caller's mask is put back.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let thread = thread::Builder::new().name(name.into()).stack_size(256 << 10).spawn(run);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        thread.expect("a thread")
    }
}

/// Kills the program if it lives too long, so that a test of a hang ends.
pub fn start_watchdog() {
    let seconds = env::var("RIG_WATCHDOG").map_or(Ok(120.0), |text| text.parse::<f64>());
    let seconds = seconds.expect("RIG_WATCHDOG is a number of seconds");
    if seconds == 0.0 {
        return;
    }
    spawn("rig watchdog", move || {
        thread::sleep(Duration::from_secs_f64(seconds));
        eprintln!("rig: the program hangs; killed after {seconds} s\n{}", queue::describe_all());
        // SAFETY: it ends this process.
        unsafe { libc::raise(libc::SIGKILL) };
    });
}
