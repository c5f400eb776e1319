//! A process's native stacks: those sampled from outside it, and those of its launches.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::{Begin, Cut, Error, JournalEntry, Nanos, Owner, PathId, Process, Sink, Slice, Thread};
use crate::format::Id;
use crate::format::samples::{self, Frame, FrameId, Function, State, StoredSample, Tables};

/// One look at one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// The kernel's id of the thread.
    pub tid: u32,
    /// When it was running, or when its wait began.
    pub at: Nanos,
    /// The time that it stands for.
    pub length_ns: u64,
    /// What the thread was doing.
    pub state: State,
    /// The innermost frame.
    pub frame: FrameId,
}

/// The contents of the file beside a journal. Every index in it has been checked.
pub struct Samples {
    tables: Tables,
    bytes: Vec<u8>,
    first_sample: usize,
    /// [`Tables::start_raw_ns`] on the run's clock.
    start: Nanos,
}

impl Process {
    /// Its native stacks, if it was sampled.
    pub fn samples(&self) -> Result<Option<Samples>, Error> {
        let path = self.file().with_extension(samples::EXTENSION);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::io(&path))?,
        };
        let damaged = || io::Error::other("it is damaged, or from a later release");
        let (tables, rest) = parse(&bytes).ok_or_else(damaged).map_err(Error::io(&path))?;
        let start = self.start.0.saturating_add(tables.start_raw_ns);
        let start = Nanos(start.saturating_sub(self.info.start_raw_ns));
        Ok(Some(Samples { tables, first_sample: bytes.len() - rest, bytes, start }))
    }
}

/// The tables, and how many bytes follow them.
fn parse(bytes: &[u8]) -> Option<(Tables, usize)> {
    let (mut tables, rest) =
        postcard::take_from_bytes::<Tables>(bytes.strip_prefix(samples::SIGNATURE)?).ok()?;
    let is_sound = |(index, frame): (u32, &Frame)| {
        frame.caller.is_none_or(|caller| caller.0 < index)
            && (frame.function as usize) < tables.functions.len()
    };
    let mut ends = tables.stacks.iter().chain(tables.launch_stacks.iter().map(|(_, end)| end));
    if !(0..).zip(&tables.frames).all(is_sound)
        || !ends.all(|end| (end.0 as usize) < tables.frames.len())
    {
        return None;
    }
    tables.launch_stacks.sort_unstable();
    Some((tables, rest.len()))
}

/// Moves time 0 back to the first sample, since a journal starts only at its first event. Gives
/// how far.
pub(super) fn make_room(journals: &mut [JournalEntry]) -> u64 {
    let lead = |it: &JournalEntry| Some(it.sampled_earlier_ns?.saturating_sub(it.start.0));
    let lead = journals.iter().filter_map(lead).max().unwrap_or(0);
    journals.iter_mut().for_each(|it| it.start = Nanos(it.start.0.saturating_add(lead)));
    lead
}

/// When sampling of a journal's process began, from the head of its file.
pub(super) fn start_raw_ns(journal: &Path) -> Option<u64> {
    let mut head = Vec::new();
    let file = File::open(journal.with_extension(samples::EXTENSION)).ok()?;
    file.take(32).read_to_end(&mut head).ok()?;
    postcard::from_bytes(head.strip_prefix(samples::SIGNATURE)?).ok()
}

impl Samples {
    /// Its threads, functions, frames and notes.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// A frame's function.
    pub fn function(&self, frame: &Frame) -> &Function {
        &self.tables.functions[frame.function as usize]
    }

    /// A frame and its callers, innermost first.
    pub fn callers(&self, frame: FrameId) -> impl Iterator<Item = &Frame> {
        let get = |id: FrameId| &self.tables.frames[id.0 as usize];
        std::iter::successors(Some(get(frame)), move |frame| frame.caller.map(get))
    }

    /// As [`callers`](Self::callers), less the hidden ones. The function whose code was running stays.
    pub fn shown(&self, frame: FrameId) -> impl Iterator<Item = &Frame> {
        let mut wants_leaf = true;
        self.callers(frame).filter(move |frame| {
            let is_leaf = !frame.is_inlined && std::mem::take(&mut wants_leaf);
            is_leaf || !self.function(frame).origin.is_hidden()
        })
    }

    /// The innermost frame of a stack that the journal defines for launches.
    pub fn launch_stack(&self, stack: Id) -> Option<FrameId> {
        let stacks = &self.tables.launch_stacks;
        Some(stacks[stacks.binary_search_by_key(&stack, |(id, _)| *id).ok()?].1)
    }

    /// The samples between the cut's times, a thread's in order. A wait is clipped to them.
    pub fn within(&self, cut: &Cut) -> impl Iterator<Item = Sample> {
        let (mut rest, mut at) = (&self.bytes[self.first_sample..], self.start.0);
        let all = std::iter::from_fn(move || {
            let stored: StoredSample;
            (stored, rest) = postcard::take_from_bytes(rest).ok()?;
            at = at.saturating_add_signed(stored.after_us.saturating_mul(1000));
            Some(Sample {
                tid: self.tables.threads.get(stored.thread as usize)?.0,
                at: Nanos(at),
                length_ns: stored.length_us.saturating_mul(1000),
                state: stored.state,
                frame: *self.tables.stacks.get(stored.stack as usize)?,
            })
        });
        let (from, to) = (cut.from.unwrap_or_default(), cut.to.unwrap_or(Nanos(u64::MAX)));
        all.filter_map(move |sample| {
            if sample.state == State::Running {
                return (from..to).contains(&sample.at).then_some(sample);
            }
            let at = sample.at.max(from);
            let length_ns = Nanos(sample.at.0.saturating_add(sample.length_ns)).min(to).since(at);
            (length_ns > 0).then_some(Sample { at, length_ns, ..sample })
        })
    }

    /// As [`within`](Self::within), each with the innermost span that its thread had open. That
    /// takes a pass over the process's timeline, and is unknown where the timeline has a gap.
    pub fn with_spans(&self, process: &Process, cut: &Cut) -> Result<Vec<(Sample, Owner)>, Error> {
        let mut join = Join::default();
        for sample in self.within(cut) {
            join.waiting.entry(sample.tid).or_default().push(sample);
        }
        // Taken from the end.
        join.waiting.values_mut().for_each(|samples| samples.reverse());
        let mut rest = Owner::Outside;
        if !process.paths.is_empty() {
            let times = Cut { from: cut.from, to: cut.to, ..Cut::default() };
            let is_whole = process.replay(&times, &mut join)?.complete;
            if !is_whole {
                rest = Owner::Unknown;
                let outside = join.joined.iter_mut().filter(|(_, it)| *it == Owner::Outside);
                outside.for_each(|(_, owner)| *owner = Owner::Unknown);
            }
        }
        let Join { lanes, waiting, mut joined } = join;
        let left = lanes.into_iter().map(|lane| lane.ahead).chain(waiting.into_values());
        joined.extend(left.flatten().map(|sample| (sample, rest)));
        Ok(joined)
    }
}

/// Follows each thread's spans through its samples.
#[derive(Default)]
struct Join {
    lanes: Vec<Lane>,
    /// By thread, while that is on no lane.
    waiting: FxHashMap<u32, Vec<Sample>>,
    joined: Vec<(Sample, Owner)>,
}

#[derive(Default)]
struct Lane {
    tid: u32,
    open: Vec<PathId>,
    /// Latest first.
    ahead: Vec<Sample>,
}

impl Join {
    #[inline]
    fn advance(&mut self, thread: &Thread, to: Nanos) -> &mut Vec<PathId> {
        let lane = &mut self.lanes[thread.lane];
        // The middle of a wait is inside its span even if the two clocks differ a little.
        let moment = |it: &Sample| match it.state {
            State::Running => it.at.0,
            _ => it.at.0.saturating_add(it.length_ns / 2),
        };
        while let Some(sample) = lane.ahead.pop_if(|sample| moment(sample) < to.0) {
            self.joined
                .push((sample, lane.open.last().map_or(Owner::Outside, |it| Owner::Path(*it))));
        }
        &mut lane.open
    }
}

impl Sink for Join {
    fn thread(&mut self, thread: &Thread) {
        self.lanes.resize_with(self.lanes.len().max(thread.lane + 1), Lane::default);
        let earlier = std::mem::take(&mut self.lanes[thread.lane]);
        if !earlier.ahead.is_empty() {
            self.waiting.insert(earlier.tid, earlier.ahead);
        }
        let ahead = self.waiting.remove(&thread.tid).unwrap_or_default();
        self.lanes[thread.lane] = Lane { tid: thread.tid, open: Vec::new(), ahead };
    }

    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        self.advance(thread, begin.at).push(begin.path);
    }

    fn end(&mut self, thread: &Thread, slice: &Slice) {
        self.advance(thread, slice.end).pop();
    }
}
