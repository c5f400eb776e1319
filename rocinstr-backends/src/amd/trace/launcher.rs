//! Who is launching work: this thread, unless HIP submits from threads of its own.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rocinstr_core::recorder;

/// HIP was told to submit from threads of its own, whose call stacks say nothing.
static SUBMITS_INDIRECTLY: AtomicBool = AtomicBool::new(false);

/// Whether HIP has been told to submit work from threads of its own.
pub(crate) fn hip_submits_indirectly() -> bool {
    // As HIP reads it: anything but `true` or a number other than zero is off.
    let is_on =
        |value: &str| value == "true" || value.trim().parse().is_ok_and(|number: i64| number != 0);
    std::env::var("AMD_DIRECT_DISPATCH").is_ok_and(|value| !is_on(&value))
}

pub(super) fn prepare() {
    if hip_submits_indirectly() {
        SUBMITS_INDIRECTLY.store(true, Relaxed);
        recorder::note("hsa", "AMD_DIRECT_DISPATCH is off, so who launched GPU work is unknown");
    }
}

/// This thread's call stack, unless it may only be submitting for another.
pub(super) fn launcher() -> Option<recorder::Launch> {
    (!SUBMITS_INDIRECTLY.load(Relaxed)).then(recorder::launch)
}
