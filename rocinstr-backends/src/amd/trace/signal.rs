//! Completion signals. One is at 1 while its work runs; the device stamps it and takes it to 0.
//!
//! Call these only while the runtime is up, on signals that have not been destroyed.

use super::original;
use crate::amd::sys::{self, Agent, Signal, Times};

impl Signal {
    /// A signal of our own. It raises no interrupt, so the host is not woken for each kernel.
    pub(crate) fn new() -> Option<Self> {
        let (no_list, quiet) = (std::ptr::null_mut(), sys::AMD_SIGNAL_AMD_GPU_ONLY);
        // SAFETY: the call writes one signal.
        sys::query(|it| unsafe { original::hsa_amd_signal_create(1, 0, no_list, quiet, it) })
    }

    pub(crate) fn value(self) -> i64 {
        // SAFETY: see the module's rule.
        unsafe { original::hsa_signal_load_scacquire(self) }
    }

    pub(crate) fn is_done(self) -> bool {
        self.value() < 1
    }

    pub(super) fn rearm(self) {
        // SAFETY: see the module's rule.
        unsafe { original::hsa_signal_silent_store_relaxed(self, 1) }
    }

    pub(crate) fn destroy(self) {
        // SAFETY: see the module's rule.
        unsafe { original::hsa_signal_destroy(self) };
    }

    /// When the packet that finished this signal ran, on the runtime's system clock.
    pub(super) fn packet_times(self, agent: Agent) -> Option<Times> {
        // SAFETY: see the module's rule.
        sys::query(|it| unsafe { original::hsa_amd_profiling_get_dispatch_time(agent, self, it) })
    }

    /// The same for a copy.
    pub(super) fn copy_times(self) -> Option<Times> {
        // SAFETY: see the module's rule.
        sys::query(|it| unsafe { original::hsa_amd_profiling_get_async_copy_time(self, it) })
    }
}
