//! The calls of libdrm with which the runtime asks about a card. A card's handle is its open file.

#![allow(non_snake_case, reason = "the names are libdrm's")]

use std::ffi::{c_char, c_int};

use crate::files;

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(_minor: c_int) -> c_int {
    // SAFETY: the path is a C string.
    unsafe { files::open(c"/dev/dri/renderD".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC, 0) }
}

#[unsafe(no_mangle)]
extern "C" fn drmClose(file: c_int) -> c_int {
    // SAFETY: the caller owns the file.
    unsafe { libc::close(file) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    file: c_int,
    major: &mut u32,
    minor: &mut u32,
    card: &mut usize,
) -> c_int {
    // SAFETY: it only makes a new descriptor.
    let own = unsafe { libc::fcntl(file, libc::F_DUPFD_CLOEXEC, 3) };
    (*major, *minor, *card) = (3, 57, own as usize);
    own.min(0)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_deinitialize(card: usize) -> c_int {
    drmClose(card as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(card: usize) -> c_int {
    card as c_int
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_card: usize) -> *const c_char {
    c"Stand-in GPU".as_ptr()
}

/// Fills the start of an `amdgpu_gpu_info`.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_query_gpu_info(_card: usize, info: &mut [u32; 19]) -> c_int {
    const FAMILY: usize = 3;
    const COUNTER_KILOHERTZ: usize = 18;
    const AMDGPU_FAMILY_AI: u32 = 141;
    *info = [0; 19];
    (info[FAMILY], info[COUNTER_KILOHERTZ]) = (AMDGPU_FAMILY_AI, 100_000);
    0
}
