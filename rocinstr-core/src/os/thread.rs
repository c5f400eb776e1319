//! Threads that the program does not notice.

use std::ffi::c_void;
use std::{mem, ptr};

use super::signal_mask;

/// Work for a thread of its own.
pub(crate) trait Chore: Sync + 'static {
    fn run(&self);

    /// Does nothing if there is no thread to be had. One of Rust's would use the program's allocator.
    fn start_thread(&'static self)
    where
        Self: Sized,
    {
        extern "C" fn run<T: Chore>(chore: *mut c_void) -> *mut c_void {
            // SAFETY: it is the `&'static T` below.
            unsafe { &*chore.cast::<T>() }.run();
            ptr::null_mut()
        }
        let (_errno, chore) = (crate::errno::Errno::save(), ptr::from_ref(self).cast_mut().cast());
        // With every signal blocked, the thread raises no `SIGXFSZ` either.
        // SAFETY: the attributes are plain data that the calls fill.
        signal_mask::blocked(|| unsafe {
            let (mut attributes, mut thread) = mem::zeroed();
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
            libc::pthread_create(&mut thread, &attributes, run::<Self>, chore);
            libc::pthread_attr_destroy(&mut attributes);
        });
    }
}
