//! The C library's functions that take a path, wrapped so that the driver's files exist.
//!
//! Some are variadic in C. On Linux their last argument arrives as a fixed one would.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;

use crate::{ioctl, topology};

/// How the driver's paths start, and where each is in the topology's folder.
const PLACES: [(&str, &str); 6] = [
    ("/sys/devices/virtual/kfd/kfd", "kfd"),
    ("/sys/class/kfd/kfd", "kfd"),
    ("/sys/bus/pci/devices/0000:03:00.0/power_dpm", "pci/power_dpm"),
    ("/sys/bus/pci/devices/0000:04:00.0/power_dpm", "pci/power_dpm"),
    ("/dev/kfd", "dev/kfd"),
    ("/dev/dri", "dev/dri"),
];

/// Calls the function of this name that ours hides.
macro_rules! call_next {
    ($name:ident($($value:expr => $type:ty),*) -> $result:ty) => {{
        static NEXT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let name = concat!(stringify!($name), "\0").as_ptr().cast();
        let next = *NEXT.get_or_init(|| libc::dlsym(libc::RTLD_NEXT, name) as usize);
        std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(next)($($value),*)
    }};
}
pub(crate) use call_next;

unsafe fn bytes<'a>(path: *const c_char) -> &'a [u8] {
    // SAFETY: the caller passes a C string or null.
    if path.is_null() { b"" } else { unsafe { CStr::from_ptr(path) }.to_bytes() }
}

/// Where a file of the driver's really is.
fn moved(path: &[u8]) -> Option<CString> {
    if let Some(rest) = path.strip_prefix(b"/sys/bus/pci/devices/")
        && let Some(cards) = std::env::var_os("RIG_CARDS")
    {
        return CString::new([cards.as_bytes(), b"/", rest].concat()).ok();
    }
    PLACES.into_iter().find_map(|(shown, place)| {
        let rest = path.strip_prefix(shown.as_bytes())?;
        CString::new([topology::folder().join(place).as_os_str().as_bytes(), rest].concat()).ok()
    })
}

/// Exports functions that pass their arguments on, with the path moved.
macro_rules! redirect {
    ($($name:ident($($before:ident: $before_type:ty,)* @path $(, $after:ident: $after_type:ty)*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: $before_type,)* path: *const c_char $(, $after: $after_type)*) -> $result {
            // SAFETY: the caller's arguments, or another valid path.
            unsafe {
                let moved = moved(bytes(path));
                let path = moved.as_deref().map_or(path, CStr::as_ptr);
                call_next!($name($($before => $before_type,)* path => *const c_char $(, $after => $after_type)*) -> $result)
            }
        }
    )*};
}

redirect! {
    fopen(@path, mode: *const c_char) -> *mut c_void;
    fopen64(@path, mode: *const c_char) -> *mut c_void;
    opendir(@path) -> *mut c_void;
    openat(folder: c_int, @path, flags: c_int, mode: c_uint) -> c_int;
    access(@path, mode: c_int) -> c_int;
    stat(@path, out: *mut c_void) -> c_int;
    stat64(@path, out: *mut c_void) -> c_int;
    lstat(@path, out: *mut c_void) -> c_int;
    statx(folder: c_int, @path, flags: c_int, mask: c_uint, out: *mut c_void) -> c_int;
}

/// What libraries that were built for an old C library call for `stat`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __xstat(_version: c_int, path: *const c_char, out: *mut c_void) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { stat(path, out) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller's arguments, or another valid path.
    unsafe {
        match bytes(path) {
            b"/dev/kfd" => ioctl::open(),
            // A card's memory is mapped from its render node, and this file maps as fresh memory.
            path if path.starts_with(b"/dev/dri/renderD") => {
                openat(libc::AT_FDCWD, c"/dev/zero".as_ptr(), flags, mode)
            }
            _ => openat(libc::AT_FDCWD, path, flags, mode),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller's arguments.
    unsafe { open(path, flags, mode) }
}
