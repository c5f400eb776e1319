//! Streaming a process's events to a sink, block by block.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use super::decode::{LaneReader, read_work};
use super::output::Output;
use super::shared::Shared;
use super::skim;
use super::{Cut, Error, Loss, Nanos, Process, WorkTotal};
use crate::format::Lost;
use crate::format::{Id, Mode, Record, Ticks};

/// What a replay found missing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// Whether the events are all there, as in timeline mode under the size cap.
    pub complete: bool,
    /// [`Process::losses`], then what the totals count and the timeline lacks.
    pub losses: Vec<Loss>,
}

/// A lane's chunk: a block of the file, or the one it was still writing.
#[derive(Clone, Copy)]
struct Piece {
    start: Ticks,
    lane: Id,
    sequence: u64,
    block: Option<usize>,
}

impl Process {
    /// Gives `sink`, which is any [`Sink`](super::Sink), the events inside `cut`.
    pub fn replay(&self, cut: &Cut, sink: &mut impl Output) -> Result<Coverage, Error> {
        let mut shared = Shared::new(self, cut);
        if sink.wants_work_first() && self.replay_work(&mut shared, sink)?.is_break() {
            return Ok(Coverage::default());
        }
        let mut readers = BTreeMap::new();
        let (mut buffer, mut damaged) = (Vec::new(), 0);
        let was_ring = self.was_ever(|mode| mode == Mode::Ring);
        for piece @ Piece { start, lane, sequence, .. } in self.pieces() {
            shared.reached = self.moment(start);
            let count = readers.len();
            let reader =
                readers.entry(lane).or_insert_with(|| LaneReader::new(count, lane, &shared));
            let events = self.events(&piece, &mut buffer)?;
            let read =
                events.and_then(|events| reader.read(sequence, start, events, &mut shared, sink));
            // The ring overwrites blocks as it pleases, also while they are being read.
            damaged += u64::from(read.is_none() && !was_ring);
            if sink.progress(events.map_or(0, |events| events.len() as u64)).is_break() {
                return Ok(Coverage::default());
            }
        }
        self.finish_lanes(&mut readers, &mut shared, sink);
        shared.finish(sink);
        let unread = |(id, last): (&Id, &crate::format::chunk::Snapshot)| {
            !readers.contains_key(id) && (last.frozen || last.missing || last.sequence > 0)
        };
        let gaps = shared.gaps || damaged > 0 || self.lanes.iter().any(unread);
        Ok(self.coverage(&shared, gaps, damaged))
    }

    /// As [`replay`](Self::replay), and much quicker if the cut is a short time of a long run. Only
    /// the slices and the device work are sure to come, and a slice that began earlier may lack
    /// its fields.
    pub fn glance(&self, cut: &Cut, sink: &mut impl Output) -> Result<(), Error> {
        let (mut shared, pieces) = (Shared::new(self, cut), self.pieces());
        let (mut readers, mut buffer) = (BTreeMap::new(), Vec::new());
        let firsts = self.first_chunks_needed(&pieces, shared.from)?;
        for piece @ Piece { start, lane, sequence, block } in pieces {
            let is_early = firsts.get(&lane).is_some_and(|first| sequence < *first);
            let is_needed = !is_early && self.moment(start) <= shared.to;
            let mut events = &[][..];
            if is_needed || !self.work_totals.is_empty() {
                events = self.events(&piece, &mut buffer)?.unwrap_or_default();
            }
            // Work may be recorded long before or after it ran.
            if !is_needed {
                give_work(std::mem::take(&mut events), &mut shared, sink);
            }
            if is_needed || readers.contains_key(&lane) {
                let count = readers.len();
                let reader =
                    readers.entry(lane).or_insert_with(|| LaneReader::new(count, lane, &shared));
                reader.read(sequence, start, events, &mut shared, sink);
            }
            if sink.progress(block.map_or(0, |at| self.blocks[at].0.bytes.into())).is_break() {
                return Ok(());
            }
        }
        self.finish_lanes(&mut readers, &mut shared, sink);
        Ok(())
    }

    /// For each lane that has one, its last chunk before `from` that restates all its open spans.
    fn first_chunks_needed(
        &self,
        pieces: &[Piece],
        from: Nanos,
    ) -> Result<BTreeMap<Id, u64>, Error> {
        let (mut firsts, mut buffer) = (BTreeMap::new(), Vec::new());
        for piece in pieces.iter().rev().filter(|piece| self.moment(piece.start) < from) {
            if !firsts.contains_key(&piece.lane)
                && self.events(piece, &mut buffer)?.is_some_and(skim::restates_whole_stack)
            {
                firsts.insert(piece.lane, piece.sequence);
            }
        }
        Ok(firsts)
    }

    fn finish_lanes(
        &self,
        readers: &mut BTreeMap<Id, LaneReader>,
        shared: &mut Shared,
        sink: &mut impl Output,
    ) {
        for (lane, reader) in readers {
            let last = self.lanes.get(lane).filter(|last| !last.frozen && !last.missing);
            let whole = last.is_some_and(|last| reader.has_reached(last));
            reader.finish(whole, shared, sink);
        }
    }

    fn replay_work(
        &self,
        shared: &mut Shared,
        sink: &mut impl Output,
    ) -> Result<ControlFlow<()>, Error> {
        let mut buffer = Vec::new();
        for piece in self.pieces() {
            let events = self.events(&piece, &mut buffer)?.unwrap_or_default();
            give_work(events, shared, sink);
            if sink.progress(events.len() as u64).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        shared.is_work_done = true;
        sink.work_ended();
        Ok(ControlFlow::Continue(()))
    }

    /// A chunk's events, unless it is damaged.
    fn events<'a>(
        &'a self,
        piece: &Piece,
        buffer: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, Error> {
        let Some((head, offset)) = piece.block.map(|block| &self.blocks[block]) else {
            return Ok(self.lanes.get(&piece.lane).map(|lane| &lane.events[..]));
        };
        let is_whole = self.file.events(head, *offset, buffer).map_err(Error::io(self.file()))?;
        Ok(is_whole.then_some(buffer))
    }

    /// Every chunk, earliest first, which also keeps each lane's in order.
    fn pieces(&self) -> Vec<Piece> {
        let blocks = self.blocks.iter().enumerate().map(|(block, (head, _))| Piece {
            start: head.start,
            lane: head.lane,
            sequence: head.sequence,
            block: Some(block),
        });
        let live = self.lanes.iter().filter(|(_, lane)| !lane.events.is_empty());
        let live = live.map(|(id, lane)| Piece {
            start: lane.start,
            lane: *id,
            sequence: lane.sequence,
            block: None,
        });
        let mut pieces: Vec<_> = blocks.chain(live).collect();
        pieces.sort_unstable_by_key(|piece| (piece.start, piece.sequence));
        pieces
    }

    /// How many lanes lack events that came after `since`.
    fn lanes_short_of(&self, since: Nanos) -> u64 {
        let mut next: BTreeMap<Id, u64> = BTreeMap::new();
        let mut short = BTreeSet::new();
        for Piece { start, lane, sequence, .. } in self.pieces() {
            let expected = next.insert(lane, sequence.saturating_add(1)).unwrap_or(0);
            short.extend((sequence != expected && self.moment(start) > since).then_some(lane));
        }
        short.extend(self.lanes.iter().filter(|(_, lane)| lane.frozen).map(|(id, _)| *id));
        short.len() as u64
    }

    fn coverage(&self, seen: &Shared, gaps: bool, damaged: u64) -> Coverage {
        let mut losses = self.losses.clone();
        Loss::add(&mut losses, Lost::DamagedBlocks, damaged);
        Loss::add(&mut losses, Lost::DamagedEvents, seen.unknown);
        if self.was_ever(|mode| !mode.keeps_events())
            || self.work_totals.iter().any(WorkTotal::is_estimated)
        {
            return Coverage { complete: false, losses };
        }
        if let Some(since) = self.saved_since() {
            // What came before was not asked for, so it is no loss.
            Loss::add(&mut losses, Lost::ThreadNotSaved, self.lanes_short_of(since));
            return Coverage { complete: !gaps && since <= self.start, losses };
        }
        if gaps {
            let why = match () {
                _ if self.was_ever(|mode| mode == Mode::Ring) => "that the ring overwrote",
                _ if self.lanes.values().any(|lane| lane.frozen) => "after the timeline ended",
                _ => "in missing parts of the journal",
            };
            let sum = |counts: &mut dyn Iterator<Item = u64>| counts.fold(0, u64::saturating_add);
            let kinds = [
                ("spans", sum(&mut self.paths.iter().map(|path| path.calls)), seen.spans),
                (
                    "device operations",
                    sum(&mut self.work_totals.iter().map(|t| t.count)),
                    seen.work,
                ),
                (
                    "marks and values",
                    sum(&mut self.value_totals.iter().map(|t| t.count)),
                    seen.values,
                ),
            ];
            for (what, total, seen) in kinds {
                Loss::add_to_timeline(
                    &mut losses,
                    &format!("{what} {why}"),
                    total.saturating_sub(seen),
                );
            }
        }
        Coverage { complete: !gaps, losses }
    }
}

/// Gives the sink a chunk's device work alone.
fn give_work(events: &[u8], shared: &mut Shared, sink: &mut impl Output) {
    for (body, length) in skim::work(events) {
        if !read_work(body, length, shared, sink) {
            match postcard::from_bytes(&body[..length]) {
                Ok(Record::Work(work)) => shared.give_work(&work, sink),
                _ => shared.unknown += 1,
            }
        }
    }
}
