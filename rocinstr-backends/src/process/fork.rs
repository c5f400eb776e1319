//! Telling a forked child what it has only inherited. It has none of its parent's other threads,
//! so no vendor's library works in it, and any lock may be held for good.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// Greater in a child than in its parent.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// The process in which something was set up.
#[derive(Clone, Copy)]
pub(crate) struct Birthplace(u32);

impl Birthplace {
    pub(crate) fn here() -> Self {
        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        // No `Once`, which a fork could leave half done. A second handler does no harm.
        static WATCHING: AtomicBool = AtomicBool::new(false);
        if !WATCHING.load(Relaxed) {
            // SAFETY: the handler only adds to an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            WATCHING.store(true, Relaxed);
        }
        Self(GENERATION.load(Relaxed))
    }

    /// False in a process that was forked since.
    #[inline]
    pub(crate) fn is_here(self) -> bool {
        self.0 == GENERATION.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_owns_only_what_it_sets_up() {
        let (parent, mut status) = (Birthplace::here(), -1);
        // SAFETY: the child only loads atomics, and exits at once.
        unsafe {
            match libc::fork() {
                0 => libc::_exit((parent.is_here() || !Birthplace::here().is_here()).into()),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!((status, parent.is_here()), (0, true));
    }
}
