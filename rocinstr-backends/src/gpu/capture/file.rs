//! A capture on disk: a descriptor in a run's `captures` folder, or an exported file.

use super::descriptor::{Descriptor, MAX_DESCRIPTOR, Region};
use super::digest::Digest;
use super::error::{Result, at, damaged, refuse};
use super::single;
use super::store::{self, Store};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The folder of captures in a run.
pub(crate) const FOLDER: &str = "captures";

/// One recorded launch, with all that is needed to run it again.
pub struct Capture {
    pub(crate) descriptor: Descriptor,
    pub(crate) store: Store,
}

/// A launch in outline.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// The kernel's name, demangled.
    pub kernel: String,
    /// The kernel's symbol in its module.
    pub symbol: String,
    /// The device it ran on.
    pub device: String,
    /// The grid, in blocks.
    pub grid: [u32; 3],
    /// The threads of a block.
    pub block: [u32; 3],
    /// Dynamic shared memory (LDS) per block, in bytes.
    pub shared_memory: u32,
    /// Which launch of this kernel and configuration it was, from 1.
    pub occurrence: u64,
    /// The spans open at the launch, outermost first.
    pub stack: Vec<String>,
    /// The bytes of memory that a replay maps.
    pub memory: u64,
    /// The launch's time on the device in the recorded program.
    pub recorded_ns: Option<u64>,
}

impl Summary {
    /// Reads the descriptor of the capture at `path`, and nothing else.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Ok(read_descriptor(path.as_ref())?.0.summary())
    }
}

impl Descriptor {
    fn summary(&self) -> Summary {
        Summary {
            kernel: self.name.clone(),
            symbol: self.launch.kernel.clone(),
            device: self.device.to_string(),
            grid: self.launch.grid,
            block: self.launch.block,
            shared_memory: self.launch.shared_memory,
            occurrence: self.occurrence,
            stack: self.stack.clone(),
            memory: self.regions.iter().map(|region| region.size).sum(),
            recorded_ns: self.device_ns,
        }
    }
}

/// The descriptor, and the file itself if it is an exported one.
fn read_descriptor(path: &Path) -> Result<(Descriptor, Option<single::Reader>)> {
    let metadata = fs::metadata(path).map_err(at(path))?;
    if !metadata.is_file() {
        refuse!("{} is not a capture file", path.display());
    }
    let open = || File::open(path).map_err(at(path));
    if let Some(exported) = single::Reader::open(open()?, path)? {
        return Ok((Descriptor::from_json(&exported.descriptor()?)?, Some(exported)));
    }
    if metadata.len() > MAX_DESCRIPTOR {
        damaged!("a descriptor of {} bytes is past the limit of 256 MiB", metadata.len());
    }
    let mut json = Vec::new();
    open()?.take(MAX_DESCRIPTOR).read_to_end(&mut json).map_err(at(path))?;
    Ok((Descriptor::from_json(&json)?, None))
}

impl Capture {
    /// Opens a descriptor (`captures/*.json` in a run) or an exported file. Nothing runs yet, and
    /// no GPU is needed. Each chunk is checked against its checksum when it is read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (descriptor, exported) = read_descriptor(path)?;
        let store = match exported {
            Some(exported) => exported.into_store()?,
            None => {
                let path = path.canonicalize().map_err(at(path))?;
                Store::open(&path.with_file_name(store::FOLDER))?
            }
        };
        Ok(Self { descriptor, store })
    }

    /// The captures of a run, or those in a folder, in the order they were made.
    pub fn list(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let folder = folder.as_ref();
        let mut paths = store::files_in(folder, single::EXTENSION)?;
        for captures in [folder.to_owned(), folder.join(FOLDER)] {
            if captures.join(store::FOLDER).is_dir() {
                paths.extend(store::files_in(&captures, "json")?);
            }
        }
        Ok(paths)
    }

    /// What was launched, and where.
    pub fn summary(&self) -> Summary {
        self.descriptor.summary()
    }

    pub(crate) fn image(&self) -> Result<Vec<u8>> {
        self.store.content(self.descriptor.image.size, &self.descriptor.image.pages)
    }

    /// The digest of each chunk of a region, before and after the launch.
    pub(crate) fn tables(&self, region: &Region) -> Result<(Vec<Digest>, Vec<Digest>)> {
        let before = self.store.table(region.size, &region.before)?;
        let after = match &region.after {
            Some(pages) => self.store.table(region.size, pages)?,
            None => before.clone(),
        };
        Ok((before, after))
    }
}
