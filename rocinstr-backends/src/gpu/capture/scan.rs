//! Finds the digest of every chunk of device memory, moving as little of it as possible.

use super::address_range::{AddressRange, Chunk, transfers};
use super::device::{BATCH, Fingerprint, Memory};
use super::digest::Digest;
use super::error::Result;
use super::parallel;
use std::collections::{HashMap, HashSet};

/// Fingerprints remembered beyond those of the memory in hand. Bounds host memory in a long run.
const SPARE: usize = 1 << 20;

/// Receives the chunks that had to be downloaded.
pub(crate) type Downloaded<'a> = &'a mut dyn FnMut(&[(Digest, &[u8])]) -> Result<()>;

/// Remembers which digest each of the device's fingerprints stands for, so that a chunk crosses
/// the bus once however many snapshots hold it.
#[derive(Default)]
pub(crate) struct Scanner {
    known: HashMap<Fingerprint, Digest>,
}

impl Scanner {
    /// The digests of `chunks` as they are now.
    pub fn scan(
        &mut self,
        memory: &mut dyn Memory,
        chunks: &[Chunk],
        downloaded: Downloaded,
    ) -> Result<Vec<Digest>> {
        let Some(prints) = fingerprints(memory, chunks)? else {
            return download(memory, chunks, downloaded);
        };
        if self.known.len() > chunks.len() + SPARE {
            let present: HashSet<_> = prints.iter().collect();
            self.known.retain(|print, _| present.contains(print));
        }
        let mut digests: Vec<_> =
            prints.iter().map(|print| self.known.get(print).copied()).collect();
        let mut asked = HashSet::new();
        let unknown =
            (0..chunks.len()).filter(|&i| digests[i].is_none() && asked.insert(prints[i]));
        let (new_prints, new): (Vec<_>, Vec<_>) = unknown.map(|i| (prints[i], chunks[i])).unzip();
        self.known.extend(new_prints.into_iter().zip(download(memory, &new, downloaded)?));
        for (digest, print) in digests.iter_mut().zip(&prints).filter(|(d, _)| d.is_none()) {
            *digest = self.known.get(print).copied();
        }
        Ok(digests.into_iter().flatten().collect())
    }

    /// Takes note that `chunks` now hold `digests`, as they do after an upload.
    pub fn learn(
        &mut self,
        memory: &mut dyn Memory,
        chunks: &[Chunk],
        digests: &[Digest],
    ) -> Result<()> {
        let prints = fingerprints(memory, chunks)?.unwrap_or_default();
        self.known.extend(prints.into_iter().zip(digests.iter().copied()));
        Ok(())
    }
}

fn fingerprints(memory: &mut dyn Memory, chunks: &[Chunk]) -> Result<Option<Vec<Fingerprint>>> {
    memory.fingerprints(&chunks.iter().map(|chunk| chunk.span).collect::<Vec<AddressRange>>())
}

/// Hashes `chunks` on the host.
pub(crate) fn download(
    memory: &mut dyn Memory,
    chunks: &[Chunk],
    downloaded: Downloaded,
) -> Result<Vec<Digest>> {
    let mut digests = Vec::with_capacity(chunks.len());
    for batch in chunks.chunks(BATCH) {
        let pieces = read(memory, batch)?;
        let shares = pieces.chunks(parallel::share(pieces.len())).collect();
        let hashed = parallel::map(shares, |share: &[&mut [u8]]| {
            share.iter().map(|bytes| (Digest::of(bytes), &**bytes)).collect::<Vec<_>>()
        })
        .concat();
        downloaded(&hashed)?;
        digests.extend(hashed.iter().map(|(digest, _)| *digest));
    }
    Ok(digests)
}

/// The bytes of each chunk of a batch.
pub(crate) fn read<'a>(memory: &'a mut dyn Memory, batch: &[Chunk]) -> Result<Vec<&'a mut [u8]>> {
    memory.download(&transfers(batch.iter().copied()))?;
    Ok(slots(memory.staging(), batch))
}

/// The place of each chunk of a batch in the staging buffer.
pub(crate) fn slots<'a>(mut staging: &'a mut [u8], batch: &[Chunk]) -> Vec<&'a mut [u8]> {
    batch.iter().filter_map(|chunk| staging.split_off_mut(..chunk.span.size as usize)).collect()
}
