//! What a process hands down to the children it forks, whether or not it has recorded yet.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::clock;
use crate::format::{Fork, run_stamp};

/// A program and everything that it forks. Each of them works out the same run from this.
#[derive(Clone)]
pub struct Family {
    /// Where the program started.
    pub directory: PathBuf,
    /// The end of its run's name.
    pub stamp: String,
}

static FAMILY: OnceLock<Family> = OnceLock::new();

impl Family {
    /// Fixes the family, as early as can be.
    pub fn found() {
        let _ = FAMILY.set(Self::new());
    }

    /// It never waits: after a fork, the thread that was founding the family may be gone.
    pub fn get() -> Self {
        FAMILY.get().cloned().unwrap_or_else(Self::new)
    }

    fn new() -> Self {
        Self { directory: std::env::current_dir().unwrap_or_default(), stamp: run_stamp() }
    }
}

thread_local! {
    /// Several threads may fork at once, and each child gets a copy of its own thread's.
    static FORKING: Cell<Fork> = const { Cell::new(Fork { pid: 0, tid: 0, raw_ns: 0 }) };
}
static FORK_PID: AtomicU32 = AtomicU32::new(0);
static FORK_TID: AtomicU32 = AtomicU32::new(0);
static FORK_RAW_NS: AtomicU64 = AtomicU64::new(0);

/// In the parent. It allocates nothing, since an allocator's own handler may hold its locks.
pub extern "C" fn before_fork() {
    // SAFETY: the call takes no arguments.
    let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    FORKING.set(Fork { pid: std::process::id(), tid, raw_ns: clock::raw_ns() });
}

/// In the child, while it has one thread.
pub fn after_fork() {
    let fork = FORKING.get();
    FORK_PID.store(fork.pid, Relaxed);
    FORK_TID.store(fork.tid, Relaxed);
    FORK_RAW_NS.store(fork.raw_ns, Relaxed);
}

/// The fork that made this process, unless it has been replaced by `exec` since.
pub fn fork() -> Option<Fork> {
    let pid = FORK_PID.load(Relaxed);
    (pid != 0).then(|| Fork { pid, tid: FORK_TID.load(Relaxed), raw_ns: FORK_RAW_NS.load(Relaxed) })
}
