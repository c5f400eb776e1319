//! The readable part of a capture: a JSON document that names its bulk data by digest.
//!
//! `docs/replay.md` specifies the format. A change that an older reader would misread needs a
//! new [`VERSION`], and every earlier version stays readable.

use super::address_range::{AddressRange, CHUNK};
use super::digest::Digest;
use super::error::{Error, Result, damaged, refuse};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const FORMAT: &str = "rocinstr-capture";
const VERSION: u32 = 1;

/// Digests in one page of a chunk table.
pub(crate) const PAGE: usize = 1024;
pub(crate) const MAX_DESCRIPTOR: u64 = 256 << 20;
const MAX_IMAGE: u64 = 1 << 30;
const MAX_ARGUMENT_BYTES: usize = 64 << 10;
const MAX_MEMORY: u64 = 1 << 40;
const ADDRESSES: std::ops::Range<u64> = 1 << 16..1 << 57;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chip {
    /// The back end that a capture was made by, and replays on, by the name of its feature.
    #[serde(rename = "vendor")]
    pub backend: String,
    pub name: String,
    /// `sm_90`, `gfx942`.
    pub architecture: String,
    /// Kernels may size their work by it, so it is part of what makes a chip the same.
    pub compute_units: u32,
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({}, {} compute units)", self.name, self.architecture, self.compute_units)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    /// The kernel's symbol in the image.
    pub kernel: String,
    /// In blocks.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory (LDS) per block, in bytes.
    pub shared_memory: u32,
    pub attributes: BTreeMap<String, Vec<u32>>,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Argument {
    pub offset: usize,
    #[serde(with = "hex")]
    pub bytes: Vec<u8>,
}

impl Launch {
    /// The attribute that holds an HSA grid which is not a whole number of blocks.
    pub const WORK_ITEMS: &str = "work_items";

    /// Every aligned 64-bit word of the arguments, with the index of its argument.
    pub fn words(&self) -> impl Iterator<Item = (usize, u64)> {
        self.arguments.iter().enumerate().flat_map(|(index, argument)| {
            let (words, _) = argument.bytes[argument.first_word()..].as_chunks();
            words.iter().map(move |word| (index, u64::from_le_bytes(*word)))
        })
    }

    /// Replaces each word that [`Self::words`] yields.
    pub fn map_words(&mut self, change: impl Fn(u64) -> u64) {
        for argument in &mut self.arguments {
            let first = argument.first_word();
            for word in argument.bytes[first..].as_chunks_mut().0 {
                *word = change(u64::from_le_bytes(*word)).to_le_bytes();
            }
        }
    }
}

impl Argument {
    fn first_word(&self) -> usize {
        (self.offset.wrapping_neg() % 8).min(self.bytes.len())
    }
}

/// Where a region lay in the recorded program.
#[derive(Clone, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Device,
    /// Pinned host memory or managed memory.
    Host,
    /// A variable of the image, by symbol. The loader chooses its address at replay.
    Global(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Region {
    pub kind: Kind,
    #[serde(with = "address")]
    pub address: u64,
    pub size: u64,
    /// The pages of the chunk table before the launch.
    pub before: Vec<Digest>,
    /// The same after the launch, if it changed anything here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Vec<Digest>>,
}

impl Region {
    pub fn span(&self) -> AddressRange {
        AddressRange { address: self.address, size: self.size }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Image {
    pub size: u64,
    pub pages: Vec<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Descriptor {
    /// The kernel's name as people read it.
    pub name: String,
    pub device: Chip,
    pub launch: Launch,
    /// Which launch of this instance it was, from 1.
    pub occurrence: u64,
    /// The spans open at the launch, outermost first.
    pub stack: Vec<String>,
    pub device_ns: Option<u64>,
    /// Why memory after the launch is not recorded. `None` when it is.
    pub no_output: Option<String>,
    /// Whether memory that the kernel does not need was replaced by zeros.
    pub trimmed: bool,
    pub image: Image,
    /// In order of address.
    pub regions: Vec<Region>,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    format: String,
    version: u32,
    #[serde(borrow)]
    checksum: Option<&'a RawValue>,
    #[serde(borrow)]
    capture: Option<&'a RawValue>,
}

/// White space is left out, so that a change of line endings or indentation does no harm.
fn checksum(json: &str) -> Digest {
    Digest::of(&json.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>())
}

impl Descriptor {
    pub fn to_json(&self) -> Result<String> {
        let body = serde_json::to_string_pretty(self).map_err(|e| Error::Refused(e.to_string()))?;
        let checksum = checksum(&body);
        Ok(format!(
            "{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"checksum\": \"{checksum}\", \
             \"capture\": {body}}}\n"
        ))
    }

    pub fn from_json(json: &[u8]) -> Result<Self> {
        let malformed = |error: serde_json::Error| Error::Damaged(error.to_string());
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let envelope: Envelope = serde_json::from_slice(json).map_err(malformed)?;
        if envelope.format != FORMAT {
            damaged!("its format is {:?}, not {FORMAT:?}", envelope.format);
        }
        if envelope.version != VERSION {
            refuse!(
                "the capture has format version {}, and this release reads version {VERSION}: \
                 update rocinstr",
                envelope.version
            );
        }
        let (Some(expected), Some(body)) = (envelope.checksum, envelope.capture) else {
            damaged!("the descriptor lacks its checksum or its body");
        };
        if checksum(body.get()) != serde_json::from_str(expected.get()).map_err(malformed)? {
            damaged!("the descriptor does not match its checksum, as it cannot once it is edited");
        }
        let descriptor: Self = serde_json::from_str(body.get()).map_err(malformed)?;
        descriptor.validate()?;
        Ok(descriptor)
    }

    /// Everything that later code relies on, checked before any memory is set aside.
    pub fn validate(&self) -> Result<()> {
        self.launch.validate()?;
        if self.image.size > MAX_IMAGE {
            damaged!("an image of {} bytes is past the limit of 1 GiB", self.image.size);
        }
        check_pages("the image", self.image.size, &self.image.pages)?;
        let (mut end, mut total, mut globals) = (0, 0, BTreeSet::new());
        for region in &self.regions {
            let Region { address, size, .. } = *region;
            let what = format!("the region at {address:#x}");
            if size > MAX_MEMORY - total {
                damaged!("{what}, of {size} bytes, takes memory past the limit of 1 TiB");
            }
            if !ADDRESSES.contains(&address) || !ADDRESSES.contains(&(address + size)) {
                damaged!("{what} is outside the address space");
            }
            if address < end {
                damaged!("{what} overlaps the one before it");
            }
            if matches!(&region.kind, Kind::Global(name) if !globals.insert(name)) {
                damaged!("{what} repeats the name of a global");
            }
            for pages in [&region.before].into_iter().chain(&region.after) {
                check_pages(&what, size, pages)?;
            }
            (end, total) = (address + size, total + size);
        }
        Ok(())
    }
}

impl Launch {
    fn validate(&self) -> Result<()> {
        if self.grid.contains(&0) || self.block.contains(&0) {
            damaged!("the grid or the block is empty");
        }
        let mut end = 0;
        for (index, Argument { offset, bytes }) in self.arguments.iter().enumerate() {
            if *offset < end {
                damaged!("argument {index} overlaps the one before it");
            }
            end = offset.saturating_add(bytes.len());
            if end > MAX_ARGUMENT_BYTES {
                damaged!("argument {index} ends past the limit of 64 KiB");
            }
        }
        Ok(())
    }
}

fn check_pages(what: &str, size: u64, pages: &[Digest]) -> Result<()> {
    if size == 0 || pages.len() as u64 != size.div_ceil((CHUNK * PAGE) as u64) {
        damaged!("{what} has {size} bytes but {} table pages", pages.len());
    }
    Ok(())
}

/// Addresses are text, since many JSON readers round large numbers.
mod address {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{address:#x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        let text = String::deserialize(deserializer)?;
        u64::from_str_radix(text.trim_start_matches("0x"), 16).map_err(de::Error::custom)
    }
}
