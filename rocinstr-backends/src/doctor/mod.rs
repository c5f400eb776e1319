//! What `cargo rocinstr doctor` looks at: drivers, libraries, permissions and other profilers.

pub mod self_test;

pub use rocinstr_core::format::Vendor;

pub use crate::gpu::survey::{Finding, Survey, Verdict};

/// Looks at a vendor's software, and starts its runtime in this process, which must not record.
pub fn survey(vendor: Vendor) -> Survey {
    let mut survey = Survey::default();
    match vendor {
        Vendor::Amd => crate::amd::doctor::survey(&mut survey),
        Vendor::Nvidia => crate::nvidia::doctor::survey(&mut survey),
    }
    survey
}
