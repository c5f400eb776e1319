//! Calling a vendor's functions without declaring each one.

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
