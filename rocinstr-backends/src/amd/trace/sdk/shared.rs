//! What the parts of `sdk` share.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use rocinstr_core::hooks::Role;
use rocinstr_core::recorder::Launch;

use crate::amd::sys::sdk_tracing::Api;

/// What counts through the SDK.
pub(crate) struct Client {
    /// Called while the SDK initialises its tools, the only time that it takes new contexts.
    pub initialize: fn(&'static Api),
    /// Whether counters have been asked for so far.
    pub has_asked: fn() -> bool,
    /// Told of each kernel on a queue that only the SDK sees. True if counting slows it.
    pub on_unseen_kernel: fn(&Launch) -> bool,
}

/// It must be given before `offer`.
pub(crate) static CLIENT: Role<Client> = Role::new();
pub(super) static API: OnceLock<Api> = OnceLock::new();
pub(super) static HAS_PROGRAMS_QUEUES: AtomicBool = AtomicBool::new(false);
/// The SDK has seen a kernel of the program's, so it does see the queues that we do not.
pub(crate) static HAS_TIMED_A_KERNEL: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_OUR_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// From now on, the queues and packets of this thread are ours and not the program's.
#[cfg(feature = "rocprofiler")]
pub(crate) fn claim_thread() {
    IS_OUR_THREAD.set(true);
}

pub(crate) fn is_our_thread() -> bool {
    IS_OUR_THREAD.get()
}
