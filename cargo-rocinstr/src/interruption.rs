//! Ctrl-C while a command waits for a child, which gets the signal too.

use signal_hook::consts::SIGINT;
use signal_hook::flag;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Ctrl-C ends the command as usual, except during [`outlast`](Self::outlast).
pub struct Interruption {
    is_fatal: Arc<AtomicBool>,
    has_come: Arc<AtomicBool>,
}

impl Interruption {
    pub fn watch() -> io::Result<Self> {
        Self::by(SIGINT)
    }

    /// The same for another signal.
    pub fn by(signal: i32) -> io::Result<Self> {
        let it = Self { is_fatal: Arc::new(true.into()), has_come: Arc::default() };
        flag::register_conditional_default(signal, it.is_fatal.clone())?;
        flag::register(signal, it.has_come.clone())?;
        Ok(it)
    }

    pub fn outlast<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.is_fatal.store(false, SeqCst);
        let outcome = wait();
        self.is_fatal.store(true, SeqCst);
        outcome
    }

    /// Whether the signal has come since the last call.
    pub fn take(&self) -> bool {
        self.has_come.swap(false, SeqCst)
    }

    /// Ends the command if it has outlasted a Ctrl-C.
    pub fn obey(&self) -> io::Result<()> {
        if self.has_come.load(SeqCst) { signal_hook::low_level::raise(SIGINT) } else { Ok(()) }
    }
}
