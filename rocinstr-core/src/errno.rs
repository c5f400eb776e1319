//! Leaving `errno` as the program had it.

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
