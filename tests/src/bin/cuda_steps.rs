//! Launches kernels on the stand-in driver, each in a span of its name. The arguments are names, or
//! else the steps in `run`. `*` and a count after one repeats it.

use std::ffi::{CStr, CString, c_void};
use std::sync::LazyLock;
use std::time::Duration;

/// Any function of the stand-in's. It ignores arguments that it does not take.
type Function = extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize) -> u32;

fn find(name: &CStr) -> Function {
    // SAFETY: the stand-in has the function.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        std::mem::transmute(libc::dlsym(driver, name.as_ptr()))
    }
}

fn call(name: &CStr, first: usize, second: usize) {
    find(name)(first, second, 0, 0, 0, 0, 0, 0, 0);
}

/// As the CUDA runtime finds it.
static LAUNCH: LazyLock<Function> = LazyLock::new(|| {
    let mut launch = None::<Function>;
    let name = c"cuLaunchKernel".as_ptr().expose_provenance();
    call(c"cuGetProcAddress_v2", name, (&raw mut launch).expose_provenance());
    launch.unwrap()
});

extern "C" fn give(buffer: &mut *mut c_void, size: &mut usize) {
    // SAFETY: `calloc` has no preconditions.
    (*buffer, *size) = (unsafe { libc::calloc(1, 4096) }, 4096);
}

/// As PyTorch's profiler, it leaves alone a buffer that is not its own.
extern "C" fn take() {}

/// Allocates 1 to 5,000 bytes and fails once. Another thread frees them all, the failed one's null too.
fn use_pool() {
    let (_span, mut addresses) = (rocinstr::span!("allocate"), vec![0; 5001]);
    for (address, bytes) in addresses.iter_mut().zip((1..=5000).chain([1 << 60])) {
        call(c"cuMemAllocAsync", std::ptr::from_mut(address).expose_provenance(), bytes);
    }
    let free = move || {
        let _span = rocinstr::span!("free");
        addresses.into_iter().rev().for_each(|address| call(c"cuMemFreeAsync", address, 0));
    };
    std::thread::spawn(free).join().unwrap();
}

/// A name is its kernel's handle too.
fn run(step: &str, handle: usize, stream: &mut usize) {
    let address = |function: *const ()| function.expose_provenance();
    match step {
        "sync" => call(c"cuCtxSynchronize", 0, 0),
        "wait" => std::thread::sleep(Duration::from_secs(2)),
        "abort" => std::process::abort(),
        // A profiler that takes CUPTI's records.
        "rival" => call(c"cuptiActivityRegisterCallbacks", address(give as _), address(take as _)),
        "stream" => call(c"cuStreamCreate", std::ptr::from_mut(stream).expose_provenance(), 0),
        "destroy" => call(c"cuStreamDestroy_v2", std::mem::take(stream), 0),
        "capture" => call(c"cuStreamBeginCapture_v2", *stream, 0),
        "end_capture" => call(c"cuStreamEndCapture", *stream, 0),
        "stall" => call(c"stall", *stream, 0),
        "reset" => call(c"cuDevicePrimaryCtxReset_v2", 0, 0),
        "copy" => _ = find(c"cuMemcpyHtoDAsync_v2")(0, 0, 4000, *stream, 0, 0, 0, 0, 0),
        "allocate" => call(c"cuMemAlloc_v2", (&raw mut *Box::leak(Box::new(0u64))).addr(), 4096),
        "pool" => use_pool(),
        "timeline" | "light" | "off" => rocinstr::set("mode", step).unwrap(),
        _ if step.starts_with("graph") => call(c"cuGraphLaunch", handle, *stream),
        name => {
            let _span = rocinstr::span!(name);
            LAUNCH(handle, 1, 1, 1, 1, 1, 1, 0, *stream);
        }
    }
}

fn main() {
    call(c"cuInit", 0, 0);
    let mut stream = 0;
    for step in std::env::args().skip(1) {
        let (step, count) = step.split_once('*').unwrap_or((&step, "1"));
        let handle = CString::new(step).unwrap().into_raw().expose_provenance();
        (0..count.parse().unwrap()).for_each(|_| run(step, handle, &mut stream));
    }
}
