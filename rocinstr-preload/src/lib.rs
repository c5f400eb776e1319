//! Traces the GPU work of a program that was built without rocinstr.
//!
//! `cargo rocinstr` holds a copy of this library, and names it in the variable from which each
//! vendor's runtime loads tools. So it enters only the processes that start a GPU. It stands aside
//! for a copy of rocinstr in the program that traces that vendor.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

use std::ffi::{c_int, c_void};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rocinstr_backends::vendors::{self, Vendor, injected};
use rocinstr_core::recorder::{self, guard};

static TRACES_AMD: AtomicBool = AtomicBool::new(false);
static TRACES_NVIDIA: AtomicBool = AtomicBool::new(false);

/// NVIDIA's driver calls this as it starts.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    attach(&TRACES_NVIDIA, || recorder::unobserved(injected::attach_nvidia));
    1
}

/// AMD's runtime calls this as it starts.
///
/// # Safety
/// `table` is the runtime's table of functions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(table: *mut c_void) -> bool {
    // SAFETY: the caller's promise.
    attach(&TRACES_AMD, || unsafe { injected::attach_amd(table) });
    true
}

/// And this as it shuts down.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    if TRACES_AMD.load(Relaxed) {
        injected::detach_amd();
    }
}

fn attach(is_traced: &AtomicBool, attach_vendor: impl FnOnce() -> bool) {
    static PREPARED: Once = Once::new();
    guard(|| {
        PREPARED.call_once(|| {
            recorder::stay_loaded();
            recorder::watch_forks();
            // SAFETY: the library stays loaded. Handlers that the vendor adds later run before it.
            unsafe { libc::atexit(at_exit) };
        });
        is_traced.store(attach_vendor(), Relaxed);
    });
}

extern "C" fn at_exit() {
    for (is_traced, vendor) in [(&TRACES_AMD, Vendor::Amd), (&TRACES_NVIDIA, Vendor::Nvidia)] {
        if is_traced.load(Relaxed) {
            guard(|| vendors::finish_one(vendor));
        }
    }
    guard(|| recorder::finish(|_| {}));
}
