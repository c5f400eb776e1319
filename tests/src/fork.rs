//! Forking a test program.

/// Runs `body` in a forked child that leaves through `exit`, and so through every exit handler.
pub fn in_child(body: impl FnOnce()) {
    // SAFETY: the child only runs `body`; that this works is what the test shows.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: no preconditions. A child that hangs dies, and fails the test.
        unsafe { libc::alarm(15) };
        // Unwinding would end only this thread, and with it the child, as a success.
        let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err();
        std::process::exit(panicked.into());
    }
    let mut status = -1;
    // SAFETY: the pointer is valid.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
}
