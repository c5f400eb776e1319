//! The C library of rocinstr. Its header is `include/rocinstr.h`.
//!
//! A Rust program that compiles C or C++ into itself gets these functions with
//! `use rocinstr_capi as _;`. They are its whole interface, and later releases keep them.

use std::ffi::c_char;

use rocinstr::__private::c_calls::c_calls;
pub use rocinstr::__private::c_calls::{State, Status};

/// Starts recording. It is optional: the first push does the same.
///
/// Gives `ROCINSTR_STATUS_OK` if recording is active, however often it is called.
#[unsafe(no_mangle)]
pub extern "C" fn rocinstr_init() -> Status {
    (c_calls().init)()
}

/// Ends the process's recording and writes its exports. It is optional: exit does the same.
///
/// Spans that are still open stay unfinished. Later calls of any kind do nothing, and give
/// `ROCINSTR_STATUS_NOT_RECORDING`.
#[unsafe(no_mangle)]
pub extern "C" fn rocinstr_finalize() -> Status {
    (c_calls().finalize)()
}

/// Where the recording stands. It does not start it.
#[unsafe(no_mangle)]
pub extern "C" fn rocinstr_get_state() -> State {
    (c_calls().state)()
}

/// Opens a span on this thread. The first 1,024 bytes of the name are copied.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocinstr_push_trace(name: *const c_char) -> Status {
    // SAFETY: the caller's promise.
    unsafe { (c_calls().push)(name) }
}

/// Ends this thread's innermost C span of that name; with null, of any name.
///
/// Spans opened inside it go on. If there is no such span, it gives `ROCINSTR_STATUS_NOT_OPEN`.
///
/// # Safety
/// `name` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocinstr_pop_trace(name: *const c_char) -> Status {
    // SAFETY: the caller's promise.
    unsafe { (c_calls().pop)(name) }
}

/// Before recording starts, sets a setting such as `ROCINSTR_MODE` in place of its environment
/// variable. The environment is left alone. A null value means the default.
/// The mode may also be switched later, for good or for a time, as with `timeline for 10s`.
///
/// # Safety
/// Each argument is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rocinstr_set_env(name: *const c_char, value: *const c_char) -> Status {
    // SAFETY: the caller's promise.
    unsafe { (c_calls().set)(name, value) }
}

/// Before recording starts, says whether a build with the `mpi` feature traces MPI calls.
#[unsafe(no_mangle)]
pub extern "C" fn rocinstr_set_mpi(enabled: bool) -> Status {
    let value = if enabled { c"on" } else { c"off" };
    // SAFETY: both are C strings.
    unsafe { rocinstr_set_env(c"ROCINSTR_MPI".as_ptr(), value.as_ptr()) }
}
