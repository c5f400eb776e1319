//! A traced program that loads each library named, calls its `solve`, and unloads it.

use std::ffi::{CString, c_void};

#[rocinstr::trace(name = "host")]
fn call(library: &str) -> f64 {
    let library = CString::new(library).unwrap();
    // SAFETY: the tests name libraries whose `solve` has this type.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
        assert!(!handle.is_null(), "{:?}", std::ffi::CStr::from_ptr(libc::dlerror()));
        let solve = libc::dlsym(handle, c"solve".as_ptr());
        let result = std::mem::transmute::<*mut c_void, extern "C" fn() -> f64>(solve)();
        libc::dlclose(handle);
        result
    }
}

fn main() {
    for library in std::env::args().skip(1) {
        // The thread ends after the library is closed.
        println!("{:.3}", std::thread::spawn(move || call(&library)).join().unwrap());
    }
    rocinstr::mark!("after");
}
