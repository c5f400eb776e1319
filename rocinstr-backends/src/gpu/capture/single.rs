//! A capture as one file.
//!
//! | bytes | field |
//! |---|---|
//! | 8 | `ROCINCAP` |
//! | 8 | offset of the descriptor, little-endian |
//! | 8 | length of the descriptor, little-endian |
//! | | chunks, end to end |
//! | | the descriptor |
//! | the rest | the index, as in a run's store; offsets are from the start of the file |

use super::descriptor::MAX_DESCRIPTOR;
use super::error::{Result, at, damaged};
use super::store::Store;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub(crate) const EXTENSION: &str = "capture";
pub(super) const MAGIC: [u8; 8] = *b"ROCINCAP";
pub(super) const HEADER: usize = 24;

pub(crate) struct Reader {
    file: File,
    path: PathBuf,
    offset: u64,
    length: u64,
}

impl Reader {
    /// `None` if the file is not of this kind.
    pub fn open(file: File, path: &Path) -> Result<Option<Self>> {
        let mut header = [[0; 8]; HEADER / 8];
        if file.read_exact_at(header.as_flattened_mut(), 0).is_err() || header[0] != MAGIC {
            return Ok(None);
        }
        let (offset, length) = (u64::from_le_bytes(header[1]), u64::from_le_bytes(header[2]));
        let size = file.metadata().map_err(at(path))?.len();
        if length > MAX_DESCRIPTOR || offset.saturating_add(length) > size {
            damaged!("{} is cut short, or its header is wrong", path.display());
        }
        Ok(Some(Self { file, path: path.to_owned(), offset, length }))
    }

    pub fn descriptor(&self) -> Result<Vec<u8>> {
        let mut json = vec![0; self.length as usize];
        self.file.read_exact_at(&mut json, self.offset).map_err(at(&self.path))?;
        Ok(json)
    }

    pub fn into_store(self) -> Result<Store> {
        let mut index = self.file.try_clone().map_err(at(&self.path))?;
        index.seek(SeekFrom::Start(self.offset + self.length)).map_err(at(&self.path))?;
        Store::of_file(self.file, self.path, index)
    }
}
