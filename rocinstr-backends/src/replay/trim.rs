//! Finds the memory that a kernel can do without, by zeroing it and replaying.

use super::session::{Options, Outcome, Replay, Verdict};
use super::stage::Stage;
use crate::gpu::capture::address_range::CHUNK;
use crate::gpu::capture::descriptor::Kind;
use crate::gpu::capture::digest::Digest;
use crate::gpu::capture::error::{Error, Result};
use crate::gpu::capture::export;
use crate::gpu::capture::pointers::Targets;
use std::collections::{BinaryHeap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

const MAX_TRIALS: usize = 512;
const MAX_TIME: Duration = Duration::from_secs(60);
/// A piece under this fraction of what is kept is not worth a trial.
const NEGLIGIBLE: usize = 64;

/// What [`Replay::export`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The size of the file.
    pub size: u64,
    /// Why the file holds all of memory, if it does.
    pub untrimmed: Option<String>,
}

impl Replay<'_> {
    /// Writes the capture as one file, with zeros in place of the memory that replays show the
    /// recorded launch can do without. Only the tolerance and time-out of `options` apply.
    pub fn export(mut self, path: impl AsRef<Path>, options: &Options) -> Result<Exported> {
        let Options { tolerance, timeout, .. } = *options;
        let capture = self.stage.capture;
        let options = Options { repeat: 1, tolerance, timeout, ..Options::default() };
        let reason = match self.run(&options) {
            Ok(outcome) if outcome.verified() => {
                let spare = spare_chunks(&mut self, &options, outcome.median())?;
                let needed = |region, chunk| !spare.contains(&(region, chunk));
                let size = export::write(capture, path.as_ref(), &needed)?;
                return Ok(Exported { size, untrimmed: None });
            }
            Ok(Outcome { verdict: Verdict::Unchecked(why), .. }) => why,
            Ok(_) => "the replay does not give the recorded output".into(),
            Err(failure @ Error::Kernel(_)) => failure.to_string(),
            Err(error) => return Err(error),
        };
        Ok(Exported { size: capture.export(path)?, untrimmed: Some(reason) })
    }
}

/// The chunks, as region and number, without which the output is still the recorded one.
///
/// Pieces are tried largest first, and one that turns out to be needed is halved. Every accepted
/// trial had all earlier ones in force, so the answer as a whole has been seen to verify.
fn spare_chunks(
    replay: &mut Replay,
    options: &Options,
    usual_time: Duration,
) -> Result<HashSet<(usize, usize)>> {
    let launch = replay.prepare(options)?;
    let timeout = options.timeout.min(usual_time * 100 + Duration::from_secs(5));
    let mut pieces: BinaryHeap<_> = candidates(&replay.stage)?.into_iter().map(sized).collect();
    let (mut spare, started) = (HashSet::new(), Instant::now());
    for _ in 0..MAX_TRIALS {
        let kept = replay.stage.cells.len() - spare.len();
        let worthwhile = |(size, _): &(usize, _)| size * NEGLIGIBLE >= kept;
        let Some((_, mut piece)) = pieces.pop().filter(worthwhile) else { break };
        let cells = &mut replay.stage.cells;
        let contents: Vec<_> = piece.iter().map(|&cell| cells[cell].before).collect();
        for &cell in &piece {
            let zeros = Digest::of_zeros(cells[cell].chunk.span.size as usize);
            (cells[cell].before, cells[cell].after) = (zeros, zeros);
        }
        match replay.launch(&launch, timeout) {
            Err(Error::Kernel(_)) => break,
            time => time?,
        };
        let stage = &mut replay.stage;
        let within = |stage: &mut Stage| stage.mismatches(options.tolerance).map(|m| m.is_empty());
        if stage.exact() || (options.tolerance.is_some() && within(stage)?) {
            spare.extend(
                piece.iter().map(|&cell| (stage.cells[cell].chunk.region, stage.cells[cell].index)),
            );
        } else {
            for (&cell, content) in piece.iter().zip(contents) {
                (stage.cells[cell].before, stage.cells[cell].after) = (content, content);
            }
            if piece.len() > 1 {
                pieces.extend([piece.split_off(piece.len() / 2), piece].map(sized));
            }
        }
        if started.elapsed() > MAX_TIME {
            break;
        }
    }
    Ok(spare)
}

fn sized(piece: Vec<usize>) -> (usize, Vec<usize>) {
    (piece.len(), piece)
}

/// The cells worth trying: one piece for all that no pointer leads to, and one for each other
/// allocation. Cells that the launch changed stay, and so do those that hold a pointer on the way
/// from the arguments, since a null pointer would end the search with a fault.
fn candidates(stage: &Stage) -> Result<Vec<Vec<usize>>> {
    let regions = &stage.capture.descriptor.regions;
    let targets = Targets::new(regions.iter().map(|region| region.span()));
    let mut unseen: Vec<Vec<usize>> = vec![Vec::new(); regions.len()];
    for (number, cell) in stage.cells.iter().enumerate() {
        unseen[cell.chunk.region].push(number);
    }
    let words = stage.capture.descriptor.launch.words();
    let mut next: Vec<_> = words.filter_map(|(_, word)| targets.find(word)).collect();
    next.extend((0..regions.len()).filter(|&i| matches!(regions[i].kind, Kind::Global(_))));
    let (mut pieces, mut buffer) = (Vec::new(), vec![0; CHUNK]);
    while let Some(region) = next.pop() {
        let (mut piece, mut found) = (Vec::new(), HashSet::new());
        for number in std::mem::take(&mut unseen[region]) {
            let cell = stage.cells[number];
            let bytes = &mut buffer[..cell.chunk.span.size as usize];
            stage.capture.store.read(cell.before, bytes)?;
            let mut pointers = targets.pointed_at(bytes).peekable();
            if pointers.peek().is_none() {
                piece.push(number);
            }
            found.extend(pointers);
        }
        next.extend(found);
        pieces.push(piece);
    }
    pieces.push(unseen.concat());
    for piece in &mut pieces {
        piece.retain(|&cell| {
            cell < stage.fixed && stage.cells[cell].before == stage.cells[cell].after
        });
    }
    Ok(pieces)
}
