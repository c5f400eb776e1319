//! What a process hands down to the children it forks, whether or not it has recorded yet.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use crate::clock;
use crate::format::{Fork, run_stamp};
use crate::os::copies::shared;

/// A program and everything that it forks. Each of them works out the same run from this.
pub struct Family {
    /// Where the program started.
    pub directory: PathBuf,
    /// The end of its run's name.
    pub stamp: String,
}

impl Family {
    /// The first call fixes it, for every copy of this crate in the process.
    pub fn get() -> Self {
        let (directory, stamp) = (std::env::current_dir().unwrap_or_default(), run_stamp());
        Self {
            directory: shared().directory.get_or_set(directory.as_os_str()).into(),
            stamp: shared().stamp.get_or_set(stamp.as_ref()).to_string_lossy().into(),
        }
    }
}

thread_local! {
    /// Several threads may fork at once, and each child gets a copy of its own thread's.
    static FORKING: Cell<Fork> = const { Cell::new(Fork { pid: 0, tid: 0, raw_ns: 0 }) };
}

/// In the parent. It allocates nothing, since an allocator's own handler may hold its locks.
pub extern "C" fn before_fork() {
    // SAFETY: the call takes no arguments.
    let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    FORKING.set(Fork { pid: std::process::id(), tid, raw_ns: clock::raw_ns() });
}

/// In the child, while it has one thread.
pub fn after_fork() {
    let (Fork { pid, tid, raw_ns }, shared) = (FORKING.get(), shared());
    for (word, value) in shared.fork.iter().zip([pid.into(), tid.into(), raw_ns]) {
        word.store(value, Relaxed);
    }
    shared.journals.store(0, Relaxed);
    shared.unfinished.store(0, Relaxed);
}

/// The fork that made this process, unless it has been replaced by `exec` since.
pub fn fork() -> Option<Fork> {
    let [pid, tid, raw_ns] = shared().fork.each_ref().map(|word| word.load(Relaxed));
    (pid != 0).then_some(Fork { pid: pid as u32, tid: tid as u32, raw_ns })
}
