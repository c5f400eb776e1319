//! Brings in the vendors: all that are present for capture, and the recorded one for a replay.

use crate::counters;
use crate::gpu::capture::descriptor::Vendor;
use crate::gpu::capture::device::{Device, Request};
use crate::gpu::capture::error::Result;
use crate::process::fork::Birthplace;
use std::sync::OnceLock;

struct Attached {
    birthplace: Birthplace,
    /// Whether each vendor is traced for the sake of capture alone.
    cuda: bool,
    hsa: bool,
}

static ATTACHED: OnceLock<Attached> = OnceLock::new();

/// Switches capture on, before the vendors attach. One whose own feature is off is attached here,
/// if its driver is installed.
#[doc(hidden)]
pub fn attach(has_cuda: bool, has_hsa: bool) {
    let cuda = !has_cuda && crate::nvidia::libraries::driver().is_ok();
    // With no NVIDIA driver either, it is this back end that says why nothing was captured.
    let hsa = !has_hsa && (!(has_cuda || cuda) || std::path::Path::new("/dev/kfd").exists());
    ATTACHED.get_or_init(|| Attached { birthplace: Birthplace::here(), cuda, hsa });
    crate::amd::replay::hooks::attach();
    crate::nvidia::replay::attach();
    if hsa {
        crate::amd::trace::attach();
    }
    if cuda {
        crate::nvidia::trace::attach();
    }
}

/// Says what was asked for and not captured. Called at exit.
#[doc(hidden)]
pub fn finish() {
    let Some(attached) = ATTACHED.get() else { return };
    if attached.hsa {
        crate::amd::trace::finish();
    }
    if attached.cuda {
        crate::nvidia::trace::finish();
    }
    // A forked child may have inherited a held lock.
    if attached.birthplace.is_here() && rocinstr_core::recorder::journal_path().is_some() {
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(crate::gpu::capture::take::sum_up);
    }
}

pub(super) fn open(request: &Request) -> Result<Box<dyn Device>> {
    match request.chip.vendor {
        Vendor::Cuda => crate::nvidia::replay::open(request),
        Vendor::Hsa => crate::amd::replay::open(request),
    }
}

/// The counters of a device. On AMD this must come before the runtime starts.
pub(super) fn counters(vendor: Vendor, ordinal: u32) -> Result<counters::Device> {
    match vendor {
        Vendor::Cuda => Ok(counters::Device::cuda(ordinal)?),
        #[cfg(feature = "rocprofiler")]
        Vendor::Hsa => Ok(counters::Device::hip(ordinal)?),
        #[cfg(not(feature = "rocprofiler"))]
        Vendor::Hsa => crate::gpu::capture::error::refuse!(
            "counters on AMD GPUs need the feature `rocprofiler`"
        ),
    }
}
