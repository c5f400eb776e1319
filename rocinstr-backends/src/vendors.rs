//! The one list of GPU vendors, and what is done with all of them.

use std::sync::OnceLock;

use rocinstr_core::Site;
pub use rocinstr_core::format::Vendor;
use rocinstr_core::recorder::guard;

use crate::gpu::backend::Backend;
pub use crate::gpu::backend::{About, Wanted};

/// Where two would do, the first is taken.
pub(crate) const BACKENDS: &[&dyn Backend] = &[
    #[cfg(feature = "hsa")]
    &crate::amd::Amd,
    #[cfg(feature = "cuda")]
    &crate::nvidia::Nvidia,
];

const CAPTURES: bool = cfg!(feature = "attach-replay");

/// The back ends that are compiled in, and whose driver this machine has.
pub fn present() -> impl Iterator<Item = About> {
    BACKENDS.iter().filter(|backend| backend.has_driver()).map(|backend| backend.about())
}

/// Whether [`attach`] has anything to do.
pub fn is_any_chosen() -> bool {
    CAPTURES || BACKENDS.iter().any(|backend| backend.about().is_chosen)
}

/// Those that the program chose. `replay` needs no vendor's feature, so it adds each that has a
/// driver; or if that makes none, the first, to say why nothing was captured.
fn in_use() -> &'static [&'static dyn Backend] {
    static IN_USE: OnceLock<Vec<&dyn Backend>> = OnceLock::new();
    IN_USE.get_or_init(|| {
        let is_used = |it: &&dyn Backend| it.about().is_chosen || CAPTURES && it.has_driver();
        let mut used = Vec::from_iter(BACKENDS.iter().copied().filter(is_used));
        if used.is_empty() && CAPTURES {
            used.extend(BACKENDS.first());
        }
        used
    })
}

/// Attaches the back ends that the program's features ask for. `sites` are its annotations.
pub fn attach(sites: impl IntoIterator<Item = &'static Site>) {
    let has_counted_sites = sites.into_iter().any(|site| !site.info().counters.is_empty());
    for backend in in_use() {
        let counters = backend.about().are_counters_chosen;
        guard(|| {
            attach_backend(*backend, Wanted { counters, has_counted_sites, capture: CAPTURES })
        });
    }
}

/// Attaches one vendor's back end, whatever the program's features are.
pub fn attach_one(vendor: Vendor, wanted: Wanted) {
    if let Some(backend) = of(vendor) {
        attach_backend(backend, wanted);
    }
}

/// The exit's counterpart of [`attach_one`].
pub fn finish_one(vendor: Vendor) {
    if let Some(backend) = of(vendor) {
        backend.finish(false);
    }
    #[cfg(gpu)]
    crate::gpu::sensors::stop();
}

fn attach_backend(backend: &dyn Backend, wanted: Wanted) {
    #[cfg(feature = "replay")]
    if wanted.capture {
        crate::gpu::capture::take::switch_on();
    }
    backend.attach(wanted);
}

pub(crate) fn of(vendor: Vendor) -> Option<&'static dyn Backend> {
    BACKENDS.iter().copied().find(|backend| backend.about().vendor == vendor)
}

/// Records the device work that has finished, without waiting for more.
pub fn flush() {
    BACKENDS.iter().for_each(|backend| backend.flush());
}

/// Records the last device work, and says what was asked for in vain. Called at exit.
pub fn finish() {
    for backend in in_use() {
        guard(|| {
            let is_other = |other: &&&dyn Backend| other.about().vendor != backend.about().vendor;
            backend.finish(in_use().iter().filter(is_other).any(|other| other.has_driver()));
        });
    }
    #[cfg(gpu)]
    guard(crate::gpu::sensors::stop);
    #[cfg(feature = "replay")]
    guard(crate::gpu::capture::take::finish);
    #[cfg(counters)]
    if in_use().iter().any(|backend| backend.about().are_counters_chosen) {
        guard(crate::gpu::counters::warn_if_unused);
    }
}

/// For `rocinstr-preload`, which a vendor's runtime loads by name as it starts.
#[cfg(all(feature = "cuda", feature = "hsa"))]
#[doc(hidden)]
pub mod injected {
    use crate::nvidia::subscriber;

    pub use crate::amd::trace::tool::{VARIABLE as AMD_VARIABLE, attach_amd, detach_amd};
    pub use subscriber::{INJECTION as NVIDIA_VARIABLE, OWN_INJECTION as PREFIX};

    /// False if something else in the process has CUPTI, as the program's own rocinstr would.
    pub fn attach_nvidia() -> bool {
        let is_free = !subscriber::is_taken();
        if is_free {
            super::attach_one(super::Vendor::Nvidia, super::Wanted::default());
        }
        is_free
    }
}
