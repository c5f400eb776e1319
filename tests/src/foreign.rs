//! C calls that test programs make: a vendor's, without declaring each one, and `fork`.

use std::ffi::c_void;

/// Calls a function whose arguments, eight at most, are all integers or pointers.
///
/// # Safety
/// They are the arguments that the function expects.
pub unsafe fn c_call(function: *mut c_void, arguments: &[usize]) -> usize {
    type Eight =
        unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize) -> usize;
    let [a, b, c, d, e, f, g, h] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: on Linux each such argument takes one register or stack slot, and the callee
    // ignores those it does not have.
    unsafe { std::mem::transmute::<*mut c_void, Eight>(function)(a, b, c, d, e, f, g, h) }
}

/// What `call` writes to the address that it is given, in 64 bits or fewer.
pub fn out(call: impl FnOnce(usize)) -> usize {
    let mut value = 0;
    call(&raw mut value as usize);
    value
}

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
