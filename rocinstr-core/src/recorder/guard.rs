//! Keeping a panic of ours out of the program.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::session;
use crate::format::Lost;

/// Panics that the journal does not count yet, since there was none.
static UNCOUNTED: AtomicU64 = AtomicU64::new(0);

/// Runs `work`. If that panics, it counts a loss and gives `None`; otherwise it costs nothing.
///
/// Every function that C code calls runs its body in this, as does each thread of ours: a panic
/// that reaches an `extern "C"` function aborts the program. A wrapper must still make the
/// program's own call exactly once, so it guards its work before and after that call.
#[inline(always)]
pub fn guard<T>(work: impl FnOnce() -> T) -> Option<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => Some(result),
        Err(payload) => {
            // Dropping it could panic again.
            std::mem::forget(payload);
            count_panic();
            None
        }
    }
}

#[cold]
#[inline(never)]
fn count_panic() {
    UNCOUNTED.fetch_add(1, SeqCst);
    record_panics();
}

/// Moves the count to the journal, if there is one. Starting one for this would fix the settings
/// before the program has made them.
pub(super) fn record_panics() {
    if let Some(session) = session::started() {
        session.journal.lose(Lost::Panic, UNCOUNTED.swap(0, SeqCst));
    }
}
