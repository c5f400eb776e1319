//! What `cargo rocinstr doctor` looks at: drivers, libraries, permissions and other profilers.

mod amd;
mod nvidia;
pub mod self_test;

use std::path::Path;
use std::{env, fs};

pub use rocinstr_core::format::Vendor;

use crate::library::{Library, file_of};

/// One thing that was looked at.
#[derive(Clone, Debug)]
pub struct Finding {
    /// How it stands.
    pub verdict: Verdict,
    /// What was looked at.
    pub subject: String,
    /// What was found, and for a gap how to close it.
    pub text: String,
}

/// How a [`Finding`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// As it should be.
    Fine,
    /// Worth knowing; kernels are still timed, or there is no such GPU to time.
    Note,
    /// Kernels cannot be timed, or were timed wrongly.
    Problem,
}

impl Verdict {
    fn of(self, subject: impl Into<String>, text: impl Into<String>) -> Finding {
        Finding { verdict: self, subject: subject.into(), text: text.into() }
    }
}

/// What a machine has of one vendor's.
#[derive(Debug, Default)]
pub struct Survey {
    /// From the driver upwards.
    pub findings: Vec<Finding>,
    /// The GPUs whose kernels can be timed.
    pub gpus: usize,
}

/// Looks at a vendor's software, and starts its runtime in this process, which must not record.
pub fn survey(vendor: Vendor) -> Survey {
    let mut survey = Survey::default();
    match vendor {
        Vendor::Amd => amd::survey(&mut survey),
        Vendor::Nvidia => nvidia::survey(&mut survey),
    }
    survey
}

impl Survey {
    fn add(&mut self, verdict: Verdict, subject: &str, text: impl Into<String>) {
        self.findings.push(verdict.of(subject, text));
    }

    /// Reports each of these variables that is set, and so changes what is recorded.
    fn variables(&mut self, verdict: Verdict, subject: &str, names: &[&str], effect: &str) {
        for name in names {
            if let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) {
                self.add(verdict, subject, format!("{name}={}: {effect}", value.display()));
            }
        }
    }
}

/// Whether the PCI bus has a display controller or an accelerator of this vendor.
fn has_card(vendor_id: &str) -> bool {
    let is_card = |device: &Path| {
        let read = |file| fs::read_to_string(device.join(file)).unwrap_or_default();
        read("vendor").trim() == vendor_id
            && ["0x03", "0x12"].iter().any(|it| read("class").starts_with(it))
    };
    fs::read_dir("/sys/bus/pci/devices")
        .into_iter()
        .flatten()
        .flatten()
        .any(|it| is_card(&it.path()))
}

/// The file of a library that exports `symbol`. Its real name usually holds the release.
fn location(library: &Library, symbol: &str) -> String {
    let path = library.symbol(symbol).ok().and_then(file_of).unwrap_or_default();
    fs::canonicalize(&path).map_or(path, |real| real.display().to_string())
}
