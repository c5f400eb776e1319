//! With an argument, calls that library's `run` in a span. With none, makes spans for a tool.

use std::ffi::CString;
use std::task::{Context, Waker};

use rocinstr::{span, trace};

#[trace(name = "polled")]
async fn polled() {}

fn main() {
    let Some(library) = std::env::args().nth(1).map(|path| CString::new(path).unwrap()) else {
        let first = span!("first");
        let second = span!(format!("second {}", "€".repeat(400)).as_str());
        drop(first);
        drop(span!("filtered"));
        let _ = std::pin::pin!(polled()).poll(&mut Context::from_waker(Waker::noop()));
        return drop(second);
    };
    let _span = span!("host");
    // SAFETY: the tests name libraries whose `run` takes nothing and gives an `int`.
    let result = unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null(), "{:?}", std::ffi::CStr::from_ptr(libc::dlerror()));
        rocinstr_tests::c_call(libc::dlsym(handle, c"run".as_ptr()), &[])
    };
    println!("{}", result as i32);
}
