//! A GPU, and the counters that it has.

use std::fmt;

use super::{Counter, Error};
use crate::gpu::backend::Backend;
use crate::gpu::counters::{Counting, presets};
use crate::vendors::BACKENDS;

/// A GPU whose counters can be listed, and read by a [`Session`](super::Session).
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static Counting);

impl Device {
    /// The device that the program's GPU runtime numbers `index`, so the `*_VISIBLE_DEVICES`
    /// variables hold. With both vendors' features on, it is AMD's if there is one.
    pub fn open(index: u32) -> Result<Self, Error> {
        let mut causes = Vec::new();
        for opened in BACKENDS.iter().filter_map(|backend| backend.counters(index)) {
            match opened {
                Ok(counting) => return Ok(Self(counting)),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        Err(Error::Unavailable(causes.join("; ")))
    }

    /// The same, of one vendor.
    pub(crate) fn of(backend: &dyn Backend, index: u32) -> Result<Self, Error> {
        let needed = backend.about().counters_feature;
        let absent =
            || Error::Unavailable(format!("counters on this GPU need the feature `{needed}`"));
        backend.counters(index).ok_or_else(absent)?.map(Self)
    }

    /// The AMD device that `hipSetDevice(index)` chooses.
    #[cfg(feature = "rocprofiler")]
    pub fn hip(index: u32) -> Result<Self, Error> {
        Self::of(&crate::amd::Amd, index)
    }

    /// The NVIDIA device that `cudaSetDevice(index)` chooses.
    #[cfg(feature = "cuda")]
    pub fn cuda(index: u32) -> Result<Self, Error> {
        Self::of(&crate::nvidia::Nvidia, index)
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
