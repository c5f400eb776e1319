//! The synchronisation primitives of rocinstr's protocols: the standard ones, or loom's under
//! `--cfg loom`, so that the models run the shipped code.

#[cfg(loom)]
pub use loom::sync::{Condvar, Mutex, MutexGuard, atomic};
#[cfg(not(loom))]
#[doc(no_inline)]
pub use std::sync::{Condvar, Mutex, MutexGuard, atomic};

/// A lock's guard, whatever happened to an earlier holder: for data that is sound at every step.
#[inline]
pub fn held<Guard>(lock: std::sync::LockResult<Guard>) -> Guard {
    lock.unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Locks a standard mutex, as [`held`] does.
#[inline]
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    held(mutex.lock())
}

/// Locks a mutex that is only ever held briefly. It gives up, since a fork may have left the
/// holder behind.
#[cold]
pub fn lock_briefly<T>(mutex: &std::sync::Mutex<T>) -> Option<std::sync::MutexGuard<'_, T>> {
    (0..1000).find_map(|_| mutex.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

/// The primitives of this crate's own protocols. They are loom's only in this crate's models,
/// so the recorder's statics still exist under another crate's.
#[cfg(feature = "format")]
#[allow(unused_imports, dead_code, reason = "the writer and the reader each use a part")]
pub(crate) mod own {
    #[cfg(all(loom, test))]
    pub use loom::{
        sync::{Mutex, atomic::*},
        thread::yield_now,
    };
    #[cfg(not(all(loom, test)))]
    pub use std::{
        sync::{Mutex, atomic::*},
        thread::yield_now,
    };

    /// Each place where one thread publishes to another. A model can weaken one to prove that
    /// it would notice.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub enum Publish {
        Events,
        ChunkReuse,
        Cell,
        Hint,
        Landing,
        Loss,
        Registration,
        StartUp,
        Switch,
    }

    #[cfg(all(loom, test))]
    std::thread_local! {
        pub static WEAKENED: std::cell::Cell<Option<Publish>> = const { std::cell::Cell::new(None) };
    }

    impl Publish {
        #[cfg(not(all(loom, test)))]
        #[inline(always)]
        pub const fn ordering(self) -> Ordering {
            Ordering::Release
        }

        #[cfg(all(loom, test))]
        pub fn ordering(self) -> Ordering {
            if WEAKENED.get() == Some(self) { Ordering::Relaxed } else { Ordering::Release }
        }

        pub fn fence(self) {
            if self.ordering() == Ordering::Release {
                fence(Ordering::Release);
            }
        }
    }
}
