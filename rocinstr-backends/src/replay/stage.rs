//! A device with a capture's memory and module on it, which can be put back to any state.

use super::compare::{self, Mismatch, Tolerance};
use crate::gpu::capture::address_range::{AddressRange, CHUNK, Chunk, transfers};
use crate::gpu::capture::descriptor::{Kind, Launch, Region};
use crate::gpu::capture::device::{BATCH, Device};
use crate::gpu::capture::digest::Digest;
use crate::gpu::capture::error::{Result, refuse};
use crate::gpu::capture::file::Capture;
use crate::gpu::capture::parallel;
use crate::gpu::capture::scan::{self, Scanner};
use std::collections::{BTreeMap, HashSet};

/// One chunk of the capture.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    /// Its address in this process, and its region in the descriptor.
    pub chunk: Chunk,
    /// Its number in that region.
    pub index: usize,
    pub before: Digest,
    pub after: Digest,
    /// What the device holds there, when known.
    resident: Option<Digest>,
}

pub(super) struct Stage<'a> {
    pub capture: &'a Capture,
    pub device: Box<dyn Device>,
    /// Those of allocations, then those of the loaded module's globals.
    pub cells: Vec<Cell>,
    /// How many cells belong to allocations.
    pub fixed: usize,
    /// The recorded launch, its pointers to globals moved to where those are now.
    pub launch: Launch,
    scanner: Scanner,
}

impl<'a> Stage<'a> {
    pub fn new(capture: &'a Capture, device: Box<dyn Device>) -> Result<Self> {
        let launch = capture.descriptor.launch.clone();
        let scanner = Scanner::default();
        let mut stage = Self { capture, device, cells: Vec::new(), fixed: 0, launch, scanner };
        for (number, region) in capture.descriptor.regions.iter().enumerate() {
            if !matches!(region.kind, Kind::Global(_)) {
                stage.add(number, region.span())?;
            }
        }
        stage.fixed = stage.cells.len();
        Ok(stage)
    }

    fn add(&mut self, region: usize, at: AddressRange) -> Result<()> {
        let recorded = &self.capture.descriptor.regions[region];
        let (before, after) = self.capture.tables(recorded)?;
        let is_global = matches!(recorded.kind, Kind::Global(_));
        let (mut buffer, mut checked) = (vec![0; CHUNK], HashSet::new());
        for (index, span) in at.chunks().enumerate() {
            let (chunk, before, after) = (Chunk { span, region }, before[index], after[index]);
            // A replay may never fetch these, and damage must not go unseen.
            let is_fetched = !is_global && before != Digest::of_zeros(span.size as usize);
            let unread = [(!is_fetched).then_some(before), (after != before).then_some(after)];
            for digest in unread.into_iter().flatten().filter(|digest| checked.insert(*digest)) {
                self.capture.store.read(digest, &mut buffer[..span.size as usize])?;
            }
            self.cells.push(Cell { chunk, index, before, after, resident: None });
        }
        Ok(())
    }

    /// Loads a module, which must take the recorded arguments and have the globals that matter.
    pub fn load(&mut self, image: &[u8]) -> Result<()> {
        let descriptor = &self.capture.descriptor;
        let recorded = &descriptor.launch;
        self.cells.truncate(self.fixed);
        let layout = self.device.load(image, &recorded.kernel)?;
        let expected: Vec<_> =
            recorded.arguments.iter().map(|a| (a.offset, a.bytes.len())).collect();
        if layout != expected {
            refuse!(
                "the module's {} takes other arguments: their offsets and sizes are {layout:?}, \
                 and the recorded ones {expected:?}",
                recorded.kernel
            );
        }
        let mut moves = Vec::new();
        for (number, region) in descriptor.regions.iter().enumerate() {
            let Kind::Global(name) = &region.kind else { continue };
            match self.device.global(name) {
                Some(span) if span.size == region.size => {
                    self.add(number, span)?;
                    moves.push((region.span(), span.address));
                }
                None if region.after.is_none() && argument_into(recorded, region).is_none() => {}
                _ => refuse!("the module has no global {name} of {} bytes", region.size),
            }
        }
        self.launch = recorded.clone();
        self.launch.map_words(|word| {
            let inside = moves.iter().find(|(old, _)| old.contains(word));
            let at_end = || moves.iter().find(|(old, _)| old.end() == word);
            inside.or_else(at_end).map_or(word, |(old, new)| new + (word - old.address))
        });
        // Constants already hold the right bytes, and may be read-only.
        self.survey(self.fixed)
    }

    /// Brings every cell to its state before the launch, uploading only those that differ.
    pub fn restore(&mut self) -> Result<()> {
        let stale = |cell: &&mut Cell| cell.resident != Some(cell.before);
        let mut stale: Vec<_> = self.cells.iter_mut().filter(stale).collect();
        let memory = self.device.memory();
        for batch in stale.chunks_mut(BATCH) {
            let (chunks, digests): (Vec<_>, Vec<_>) =
                batch.iter().map(|c| (c.chunk, c.before)).unzip();
            let mut slots: Vec<_> =
                scan::slots(memory.staging(), &chunks).into_iter().zip(&digests).collect();
            let shares = slots.chunks_mut(parallel::share(chunks.len())).collect();
            let fill = |share: &mut [(&mut [u8], &Digest)]| {
                share.iter_mut().try_for_each(|(slot, digest)| fetch(self.capture, **digest, slot))
            };
            parallel::map(shares, fill).into_iter().collect::<Result<()>>()?;
            batch.iter_mut().for_each(|cell| cell.resident = None);
            memory.upload(&transfers(chunks.iter().copied()))?;
            batch.iter_mut().for_each(|cell| cell.resident = Some(cell.before));
        }
        let (chunks, digests): (Vec<_>, Vec<_>) = stale.iter().map(|c| (c.chunk, c.before)).unzip();
        self.scanner.learn(memory, &chunks, &digests)
    }

    /// Finds out what the cells from `first` on hold.
    pub fn survey(&mut self, first: usize) -> Result<()> {
        let cells = &mut self.cells[first..];
        cells.iter_mut().for_each(|cell| cell.resident = None);
        let chunks: Vec<_> = cells.iter().map(|cell| cell.chunk).collect();
        let digests = self.scanner.scan(self.device.memory(), &chunks, &mut |_| Ok(()))?;
        cells.iter_mut().zip(digests).for_each(|(cell, digest)| cell.resident = Some(digest));
        Ok(())
    }

    /// Whether the last survey found the recorded output, bit for bit.
    pub fn exact(&self) -> bool {
        self.cells.iter().all(|cell| cell.resident == Some(cell.after))
    }

    /// Where the last survey did not find the recorded output.
    pub fn mismatches(&mut self, tolerance: Option<Tolerance>) -> Result<Vec<Mismatch>> {
        let wrong: Vec<_> = self.cells.iter().filter(|c| c.resident != Some(c.after)).collect();
        let mut found = BTreeMap::new();
        let mut buffer = vec![0; CHUNK];
        for batch in wrong.chunks(BATCH) {
            let chunks: Vec<_> = batch.iter().map(|cell| cell.chunk).collect();
            for (cell, replayed) in batch.iter().zip(scan::read(self.device.memory(), &chunks)?) {
                let recorded = &mut buffer[..replayed.len()];
                fetch(self.capture, cell.after, recorded)?;
                let mut differences = compare::differences(recorded, replayed, tolerance);
                let Some((offset, values)) = differences.next() else { continue };
                let descriptor = &self.capture.descriptor;
                let region = &descriptor.regions[cell.chunk.region];
                let mismatch = found.entry(cell.chunk.region).or_insert_with(|| Mismatch {
                    allocation: describe(&descriptor.launch, region),
                    address: region.address,
                    first_offset: (cell.index * CHUNK + offset) as u64,
                    count: 0,
                    values,
                });
                mismatch.count += 1 + differences.count() as u64;
            }
        }
        Ok(found.into_values().collect())
    }
}

/// Zeros need not be in the store: trimming puts them in place of what it tries to do without.
fn fetch(capture: &Capture, digest: Digest, bytes: &mut [u8]) -> Result<()> {
    if digest == Digest::of_zeros(bytes.len()) {
        bytes.fill(0);
        return Ok(());
    }
    capture.store.read(digest, bytes)
}

fn argument_into(launch: &Launch, region: &Region) -> Option<usize> {
    launch.words().find(|(_, word)| region.span().contains(*word)).map(|(argument, _)| argument)
}

fn describe(launch: &Launch, region: &Region) -> String {
    let what = match &region.kind {
        Kind::Global(name) => format!("global {name}"),
        _ => format!("allocation {:#x}", region.address),
    };
    match argument_into(launch, region) {
        Some(argument) => format!("{what} ({} bytes, argument {argument})", region.size),
        None => format!("{what} ({} bytes)", region.size),
    }
}
