//! What a vendor tells `doctor`, and the ways of looking that vendors share.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use crate::process::Error;
use crate::process::library::{Library, file_of};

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
    pub(crate) fn of(self, subject: impl Into<String>, text: impl Into<String>) -> Finding {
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

impl Survey {
    pub(crate) fn add(&mut self, verdict: Verdict, subject: &str, text: impl Into<String>) {
        self.findings.push(verdict.of(subject, text));
    }

    /// Reports each of these variables that is set, and so changes what is recorded.
    pub(crate) fn variables(
        &mut self,
        verdict: Verdict,
        subject: &str,
        names: &[&str],
        effect: &str,
    ) {
        for name in names {
            if let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) {
                self.add(verdict, subject, format!("{name}={}: {effect}", value.display()));
            }
        }
    }
}

/// Whether the PCI bus has a display controller or an accelerator of this vendor.
pub(crate) fn has_card(vendor_id: &str) -> bool {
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
pub(crate) fn location(library: &Library, symbol: &str) -> String {
    let path = library.symbol(symbol).ok().and_then(file_of).unwrap_or_default();
    fs::canonicalize(&path).map_or(path, |real| real.display().to_string())
}

/// A vendor's part of `doctor`.
pub(crate) trait Doctor {
    /// Looks at the vendor's software, and starts its runtime.
    fn survey(&self, survey: &mut Survey);
    /// How many GPUs the self-test can use.
    fn count(&self) -> Result<usize, Error>;
    /// Makes a GPU this thread's, and loads the self-test's kernel on it.
    fn select(&self, index: usize) -> Result<Box<dyn Gpu>, Error>;
    /// A counter of waves, if the self-test should be repeated with counters on.
    fn wave_counter(&self) -> Option<&'static str> {
        None
    }
}

/// A GPU that runs the self-test.
pub(crate) trait Gpu {
    /// Launches workgroups of a size, which each wait for `time`.
    fn spin(&self, shape: (u32, u32), time: Duration) -> Result<(), Error>;
    fn sync(&self) -> Result<(), Error>;
    /// Copies the bytes to the GPU and back.
    fn round_trip(&self, sent: &[u8]) -> Result<Vec<u8>, Error>;
}
