//! What rocinstr asks of a GPU vendor. `vendors.rs` lists those that there are.

use rocinstr_core::format::Vendor;

#[cfg(feature = "replay")]
use super::capture::{self, device::Device, device::Request};
#[cfg(counters)]
use super::counters::{self, Counting};
#[cfg(feature = "doctor")]
use super::survey::Doctor;

/// A back end's names, and whether the program chose it.
#[derive(Clone, Copy, Debug)]
pub struct About {
    /// Whose GPUs it is for.
    pub vendor: Vendor,
    /// The feature of `rocinstr` that traces them. Captures name their back end by it too.
    pub feature: &'static str,
    /// The feature that reads their hardware counters, which may be the same.
    pub counters_feature: &'static str,
    /// Whether `rocinstr` has `feature` on. A back end is also compiled for `replay` and `doctor`.
    pub is_chosen: bool,
    /// The same for `counters_feature`.
    pub are_counters_chosen: bool,
}

/// What a back end is to do beside tracing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    /// Launches may have their hardware counters read.
    pub counters: bool,
    /// One of the program's annotations asks for that.
    pub has_counted_sites: bool,
    /// Launches may be captured for replay.
    pub capture: bool,
}

/// One vendor's GPUs. The methods with a default are for what a back end need not offer.
pub(crate) trait Backend: Sync {
    fn about(&self) -> About;

    /// Whether this machine has the vendor's driver. It starts nothing.
    fn has_driver(&self) -> bool;

    /// Arranges to hear of the vendor's runtime when that starts. Called before `main`.
    fn attach(&self, wanted: Wanted);

    /// Records the work that has finished, which is otherwise done in batches. It waits for no
    /// device, and does nothing if the back end is not attached.
    fn flush(&self);

    /// Records the last work, or says why there was none. Called at exit. Where `has_other_gpu`,
    /// it is no news that this vendor's driver is missing.
    fn finish(&self, has_other_gpu: bool);

    /// The hardware counters of the device that the vendor's runtime numbers `index`.
    #[cfg(counters)]
    fn counters(&self, _index: u32) -> Option<Result<&'static Counting, counters::Error>> {
        None
    }

    /// A device with a capture's addresses reserved on it.
    #[cfg(feature = "replay")]
    fn open_for_replay(&self, _: &Request) -> capture::error::Result<Box<dyn Device>> {
        capture::error::refuse!("the back end `{}` cannot replay", self.about().feature)
    }

    /// The vendor's part of `cargo rocinstr doctor`.
    #[cfg(feature = "doctor")]
    fn doctor(&self) -> Option<&'static dyn Doctor> {
        None
    }
}
