//! A GPU, and the counters that it has.

use std::fmt;

use super::{Counter, Error};
use crate::gpu::counters::{Counting, presets};

type Open = fn(u32) -> Result<Device, Error>;

/// How each vendor that is built in opens a device. AMD comes first.
const VENDORS: &[Open] = &[
    #[cfg(feature = "rocprofiler")]
    Device::hip,
    #[cfg(feature = "cuda")]
    Device::cuda,
];

/// A GPU whose counters can be listed, and read by a [`Session`](super::Session).
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static Counting);

impl Device {
    /// The device that the program's GPU runtime numbers `index`, so the `*_VISIBLE_DEVICES`
    /// variables hold. With both vendors' features on, it is AMD's if there is one.
    pub fn open(index: u32) -> Result<Self, Error> {
        let mut causes = Vec::new();
        let opened = |open: &Open| open(index).map_err(|cause| causes.push(cause.to_string())).ok();
        VENDORS.iter().find_map(opened).ok_or_else(|| Error::Unavailable(causes.join("; ")))
    }

    /// The AMD device that `hipSetDevice(index)` chooses.
    #[cfg(feature = "rocprofiler")]
    pub fn hip(index: u32) -> Result<Self, Error> {
        crate::amd::counters::device(index).map(Self)
    }

    /// The NVIDIA device that `cudaSetDevice(index)` chooses.
    #[cfg(feature = "cuda")]
    pub fn cuda(index: u32) -> Result<Self, Error> {
        crate::nvidia::counters::device(index).map(Self)
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The chip, as `gfx942` or `GH100`.
    pub fn architecture(&self) -> &str {
        &self.0.architecture
    }

    /// Everything that it can count: the portable quantities, then the vendor's counters by name.
    pub fn counters(&self) -> Vec<Counter> {
        let chip = self.0.chip;
        let portable = presets::QUANTITIES.iter().filter_map(|q| Some(q.counter(q.recipe(chip)?)));
        let mut names: Vec<_> = chip.names().iter().collect();
        names.sort_by_cached_key(|name| name.to_lowercase());
        let describe =
            |name: &String| chip.describe(&format!("{name}{}", chip.variants(name).first()?)).ok();
        portable.chain(names.into_iter().filter_map(describe)).collect()
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} ({})", self.name(), self.architecture())
    }
}
