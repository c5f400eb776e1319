//! What the kernel says a thread or the process has used.

use std::mem::MaybeUninit;

/// An answer of `getrusage`.
pub struct Usage(libc::rusage);

impl Usage {
    /// `who` is `RUSAGE_THREAD` or `RUSAGE_SELF`.
    #[inline]
    pub fn of(who: libc::c_int) -> Self {
        let mut usage = MaybeUninit::zeroed();
        // SAFETY: `usage` is valid for writes, and is plain integers whether or not the call fills it.
        Self(unsafe {
            libc::getrusage(who, usage.as_mut_ptr());
            usage.assume_init()
        })
    }

    /// Minor, then major.
    #[inline]
    pub fn faults(&self) -> [u64; 2] {
        [self.0.ru_minflt as u64, self.0.ru_majflt as u64]
    }

    /// Voluntary, then involuntary.
    #[inline]
    pub fn switches(&self) -> [u64; 2] {
        [self.0.ru_nvcsw as u64, self.0.ru_nivcsw as u64]
    }

    /// The most that has been resident, here or before `exec`.
    #[inline]
    pub fn peak_kib(&self) -> u64 {
        self.0.ru_maxrss as u64
    }
}
