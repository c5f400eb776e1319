//! Leaving `errno` as the program had it, and naming an error.

use std::ffi::CStr;
use std::{fmt, io};

/// Restores `errno` when dropped. A span may end between a call that failed and the program's
/// look at why.
pub struct Errno(libc::c_int);

impl Errno {
    pub fn save() -> Self {
        // SAFETY: the location is this thread's and always valid.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for Errno {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Shows an error as its own `Display` does, but without the program's allocator.
pub struct Reason<'a>(pub &'a io::Error);

impl fmt::Display for Reason<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some(code) = self.0.raw_os_error() else { return self.0.fmt(out) };
        let mut text = [0u8; 128];
        // SAFETY: the buffer is longer than the call is told, so its last byte stays 0.
        unsafe { libc::strerror_r(code, text.as_mut_ptr().cast(), text.len() - 1) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_str();
        write!(out, "{} (os error {code})", text.unwrap_or_default())
    }
}
