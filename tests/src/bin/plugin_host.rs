//! A traced program that loads each library named, calls its `solve`, and unloads it.
//! Among the names, a word such as `move` makes it do something else.

use std::ffi::{CString, c_void};
use std::thread;

use rocinstr_core::clock::kernel_ns;

#[rocinstr::trace(name = "host")]
fn call(library: &str) -> f64 {
    solve(library)
}

fn solve(library: &str) -> f64 {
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
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "set-out" => rocinstr::set("out", "chosen").unwrap(),
            "move" => {
                std::fs::create_dir("elsewhere").unwrap();
                std::env::set_current_dir("elsewhere").unwrap();
            }
            // SAFETY: nothing in this program uses a descriptor above 2.
            "close" => (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) }),
            // SAFETY: it has one thread. The child goes on, and the parent only waits for it.
            "fork" => unsafe {
                if libc::fork() != 0 {
                    libc::wait(std::ptr::null_mut());
                    break;
                }
            },
            "mark" => rocinstr::mark!("before"),
            "spin" => while kernel_ns(libc::CLOCK_PROCESS_CPUTIME_ID) < 100_000_000 {},
            _ => match argument.strip_prefix("untraced:") {
                Some(library) => _ = solve(library),
                // The thread ends after the library is closed.
                None => println!("{:.3}", thread::spawn(move || call(&argument)).join().unwrap()),
            },
        }
    }
    rocinstr::mark!("after");
}
