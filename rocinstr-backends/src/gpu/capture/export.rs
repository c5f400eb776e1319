//! Writes a capture as one file, in the layout that `single` reads.

use super::address_range::CHUNK;
use super::digest::Digest;
use super::error::{Result, at};
use super::file::Capture;
use super::single::{HEADER, MAGIC};
use super::store::{Entry, Keep};
use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

impl Capture {
    /// Writes the whole capture as one file, and returns the file's size. For a smaller one, see
    /// [`Replay::export`](crate::replay::Replay::export).
    pub fn export(&self, path: impl AsRef<Path>) -> Result<u64> {
        write(self, path.as_ref(), &|_, _| true)
    }
}

struct Writer<'a> {
    file: &'a File,
    path: &'a Path,
    length: u64,
    index: Vec<u8>,
    held: HashSet<Digest>,
}

impl Writer<'_> {
    fn append(&mut self, bytes: &[u8]) -> Result<u64> {
        let offset = self.length;
        self.file.write_all_at(bytes, offset).map_err(at(self.path))?;
        self.length += bytes.len() as u64;
        Ok(offset)
    }
}

impl Keep for Writer<'_> {
    fn keep(&mut self, chunks: &[(Digest, &[u8])]) -> Result<()> {
        for &(digest, bytes) in chunks {
            if self.held.insert(digest) {
                let offset = self.append(bytes)?;
                Entry { digest, offset, length: bytes.len() as u32 }.append_to(&mut self.index);
            }
        }
        Ok(())
    }
}

/// Writes `capture` to `path`, whole or not at all, and returns the size. A chunk for which
/// `needed(region, chunk)` is false becomes zeros.
pub(crate) fn write(
    capture: &Capture,
    path: &Path,
    needed: &dyn Fn(usize, usize) -> bool,
) -> Result<u64> {
    let folder = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let temporary = tempfile::NamedTempFile::new_in(folder).map_err(at(path))?;
    let (file, length) = (temporary.as_file(), HEADER as u64);
    let mut writer = Writer { file, path, length, index: Vec::new(), held: HashSet::new() };
    let mut descriptor = capture.descriptor.clone();
    descriptor.image.pages = writer.keep_content(&capture.image()?)?;
    let mut buffer = vec![0; CHUNK];
    for (number, region) in descriptor.regions.iter_mut().enumerate() {
        let (before, after) = capture.tables(region)?;
        let span = region.span();
        let mut copy = |mut table: Vec<Digest>| {
            for (index, (chunk, digest)) in span.chunks().zip(&mut table).enumerate() {
                let bytes = &mut buffer[..chunk.size as usize];
                if !needed(number, index) {
                    bytes.fill(0);
                    *digest = Digest::of_zeros(bytes.len());
                    descriptor.trimmed = true;
                } else if !writer.held.contains(digest) {
                    capture.store.read(*digest, bytes)?;
                }
                writer.keep(&[(*digest, bytes)])?;
            }
            writer.keep_table(&table)
        };
        region.before = copy(before)?;
        if region.after.is_some() {
            region.after = Some(copy(after)?);
        }
    }
    let json = descriptor.to_json()?;
    let offset = writer.append(json.as_bytes())?;
    let index = std::mem::take(&mut writer.index);
    writer.append(&index)?;
    let size = writer.length;
    let header = [MAGIC, offset.to_le_bytes(), (json.len() as u64).to_le_bytes()];
    file.write_all_at(header.as_flattened(), 0).map_err(at(path))?;
    temporary.persist(path).map_err(|failure| at(path)(failure.error))?;
    Ok(size)
}
