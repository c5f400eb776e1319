//! What `cargo rocinstr doctor` looks at: drivers, libraries, permissions and other profilers.

pub mod self_test;

pub use rocinstr_core::format::Vendor;

pub use crate::gpu::survey::{Finding, Survey, Verdict};
use crate::vendors::{self, BACKENDS};

/// The vendors that can be looked at, with their names.
pub fn vendors() -> impl Iterator<Item = (Vendor, &'static str)> {
    let all = BACKENDS.iter().filter(|it| it.doctor().is_some()).map(|it| it.about());
    all.map(|about| (about.vendor, about.vendor.name().unwrap_or(about.feature)))
}

/// Looks at a vendor's software, and starts its runtime in this process, which must not record.
pub fn survey(vendor: Vendor) -> Survey {
    let mut survey = Survey::default();
    if let Some(doctor) = vendors::of(vendor).and_then(|backend| backend.doctor()) {
        doctor.survey(&mut survey);
    }
    survey
}
