//! AMD's side of [`Backend`].

use rocinstr_core::format::Vendor;

use super::{FEATURE, trace};
use crate::gpu::backend::{About, Backend, Wanted};
#[cfg(feature = "replay")]
use crate::gpu::capture::{self, device::Device, device::Request};
#[cfg(feature = "rocprofiler")]
use crate::gpu::counters::{self, Counting};
#[cfg(feature = "doctor")]
use crate::gpu::survey::Doctor;

pub(crate) struct Amd;

impl Backend for Amd {
    fn about(&self) -> About {
        About {
            vendor: Vendor::Amd,
            feature: FEATURE,
            counters_feature: "rocprofiler",
            is_chosen: cfg!(feature = "attach-hsa"),
            are_counters_chosen: cfg!(feature = "attach-rocprofiler"),
        }
    }

    fn has_driver(&self) -> bool {
        trace::has_driver()
    }

    /// Tracing comes last, since it tells the runtime and the SDK what the other two need.
    #[cfg_attr(not(any(feature = "replay", feature = "rocprofiler")), expect(unused_variables))]
    fn attach(&self, wanted: Wanted) {
        #[cfg(feature = "replay")]
        if wanted.capture {
            super::replay::attach();
        }
        #[cfg(feature = "rocprofiler")]
        if wanted.counters {
            super::counters::attach(wanted.has_counted_sites);
        }
        trace::attach();
    }

    fn flush(&self) {
        #[cfg(feature = "rocprofiler")]
        super::counters::flush();
        trace::collector::collect_if_running();
    }

    fn finish(&self, has_other_gpu: bool) {
        #[cfg(feature = "rocprofiler")]
        super::counters::finish();
        trace::finish(has_other_gpu);
    }

    #[cfg(feature = "rocprofiler")]
    fn counters(&self, index: u32) -> Option<Result<&'static Counting, counters::Error>> {
        Some(super::counters::device(index))
    }

    #[cfg(feature = "replay")]
    fn open_for_replay(&self, request: &Request) -> capture::error::Result<Box<dyn Device>> {
        super::replay::open(request)
    }

    #[cfg(feature = "doctor")]
    fn doctor(&self) -> Option<&'static dyn Doctor> {
        Some(&super::doctor::Checks)
    }
}
