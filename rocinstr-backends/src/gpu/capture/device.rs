//! What capture and replay need of a vendor. Everything above these traits is written once.

use super::address_range::{AddressRange, CHUNK};
use super::descriptor::{Chip, Launch};
use super::error::{Result, refuse};
use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Chunks in one transfer between host and device.
pub(crate) const BATCH: usize = 512;
/// The size of a vendor's staging buffer.
pub(crate) const STAGING: usize = BATCH * CHUNK;

/// The most bytes of the program's modules to hold in case one is captured.
pub(crate) const MAX_IMAGES: usize = 384 << 20;

// What both vendors refuse.
pub(crate) const IPC: &str = "memory shared with another process (IPC)";
pub(crate) const IMPORTED: &str = "imported or multicast memory";
pub(crate) const ALIASED: &str = "memory that is mapped at two addresses";
pub(crate) const PEER: &str = "peer memory, on another device";
pub(crate) const TEXTURES: &str =
    "the program has texture or surface objects, which any kernel may use";

/// A device's own hash of a chunk. It means nothing outside the process.
pub(crate) type Fingerprint = [u32; 4];

/// Access to device memory. Transfers go through a staging buffer of [`STAGING`] bytes, in which
/// the spans lie end to end.
pub(crate) trait Memory {
    fn staging(&mut self) -> &mut [u8];

    /// Copies `spans` into the staging buffer.
    fn download(&mut self, spans: &[AddressRange]) -> Result<()>;

    /// Copies the staging buffer to `spans`.
    fn upload(&mut self, spans: &[AddressRange]) -> Result<()>;

    /// Hashes each chunk where it lies, if the device can.
    fn fingerprints(&mut self, _chunks: &[AddressRange]) -> Result<Option<Vec<Fingerprint>>> {
        Ok(None)
    }
}

/// How an allocation takes part in a capture.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Residence {
    /// On the kernel's device: always captured.
    Device,
    /// Pinned or managed: captured if the kernel can reach it.
    Host,
    /// Not ours to snapshot, by name: a launch that can reach it is refused.
    Foreign(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub span: AddressRange,
    pub residence: Residence,
}

/// A launch, and the state of the program around it.
pub(crate) struct Scene {
    pub chip: Chip,
    pub launch: Launch,
    pub image: Arc<[u8]>,
    pub globals: Vec<(String, AddressRange)>,
    pub allocations: Vec<Allocation>,
}

/// A launch that the program is about to make.
pub(crate) trait Subject {
    /// What prevents a capture now, but may not at the next launch.
    fn obstacle(&mut self) -> Option<&'static str> {
        None
    }

    /// Describes the launch, or refuses it by name. Other threads are held at the gate.
    fn describe(&mut self) -> Result<Scene>;

    /// Waits for all work on the device to end.
    fn drain(&mut self, patience: Duration) -> Result<()>;

    /// Asks the driver about an address that lies in no known allocation.
    fn identify(&mut self, address: u64) -> Option<Allocation>;

    fn memory(&mut self) -> Result<&mut dyn Memory>;
}

/// What a replay asks of the device it opens.
pub(crate) struct Request<'a> {
    pub chip: &'a Chip,
    /// Left out, [`Request::choose`] fills in the first device that is this chip.
    pub ordinal: Cell<Option<usize>>,
    /// To be backed by device memory at exactly these addresses. In order of address.
    pub spans: &'a [AddressRange],
}

impl Request<'_> {
    /// Picks a device from those present, or refuses: another chip could give other results.
    pub fn choose(&self, present: &[Chip]) -> Result<usize> {
        let wanted = self.chip;
        let same = |chip: &Chip| {
            chip.architecture == wanted.architecture && chip.compute_units == wanted.compute_units
        };
        let ordinal = self.ordinal.get().or_else(|| present.iter().position(same)).unwrap_or(0);
        self.ordinal.set(Some(ordinal));
        match present.get(ordinal) {
            Some(chip) if same(chip) => Ok(ordinal),
            Some(chip) => refuse!(
                "the capture was made on {wanted}, and device {ordinal} is another chip: {chip}"
            ),
            None => refuse!("there is no device {ordinal}: {} were found", present.len()),
        }
    }

    pub fn check_fits(&self, available: u64) -> Result<()> {
        let needed: u64 = self.spans.iter().map(|span| span.size).sum();
        if needed > available {
            refuse!("the capture needs {needed} bytes of device memory, and there are {available}");
        }
        Ok(())
    }
}

/// A device opened for a [`Request`].
pub(crate) trait Device {
    /// Loads a module in place of the last, and returns the offset and size of each argument
    /// of `kernel`.
    fn load(&mut self, image: &[u8], kernel: &str) -> Result<Vec<(usize, usize)>>;

    /// A variable of the loaded module.
    fn global(&mut self, name: &str) -> Option<AddressRange>;

    /// Runs the loaded kernel to its end, and returns its time on the device, which a launch
    /// under counters may lack.
    fn launch(&mut self, launch: &Launch, patience: Duration) -> Result<Option<Duration>>;

    fn memory(&mut self) -> &mut dyn Memory;
}

/// Asks until there is an answer or `patience` runs out, ever less often.
pub(crate) fn wait_until<T>(
    patience: Duration,
    mut answer: impl FnMut() -> Option<T>,
) -> Option<T> {
    let started = Instant::now();
    loop {
        match answer() {
            None if started.elapsed() < patience => {
                std::thread::sleep((started.elapsed() / 8).min(Duration::from_millis(10)));
            }
            answer => return answer,
        }
    }
}
