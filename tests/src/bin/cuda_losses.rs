//! Launches kernels on the stand-in driver, each in a span of its name. The arguments are names, or
//! else `sync`, `wait`, `abort`, or `rival` for a profiler that takes CUPTI's records.

use std::ffi::{CStr, CString, c_void};
use std::time::Duration;

/// Calls a function of the stand-in's, none of which reads more than two arguments here.
fn call(name: &CStr, first: *const c_void, second: *const c_void) {
    // SAFETY: the stand-in has the function, and ignores arguments that it does not take.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        let function: extern "C" fn(*const c_void, *const c_void) -> u32 =
            std::mem::transmute(libc::dlsym(driver, name.as_ptr()));
        function(first, second);
    }
}

extern "C" fn give(buffer: &mut *mut c_void, size: &mut usize) {
    // SAFETY: `calloc` has no preconditions.
    (*buffer, *size) = (unsafe { libc::calloc(1, 4096) }, 4096);
}

/// As PyTorch's profiler, it leaves alone a buffer that is not its own.
extern "C" fn take() {}

fn main() {
    let none = std::ptr::null();
    call(c"cuInit", none, none);
    for step in std::env::args().skip(1) {
        match &*step {
            "sync" => call(c"cuCtxSynchronize", none, none),
            "wait" => std::thread::sleep(Duration::from_secs(2)),
            "abort" => std::process::abort(),
            "rival" => call(c"cuptiActivityRegisterCallbacks", give as *const _, take as *const _),
            name => {
                let (_span, name) = (rocinstr::span!(name), CString::new(name).unwrap());
                call(c"cuLaunchKernel", name.into_raw().cast(), none);
            }
        }
    }
}
