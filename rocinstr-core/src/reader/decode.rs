//! Turning one lane's words into slices and events.

use postcard::Deserializer;
use serde::Deserialize;

use super::output::Output;
use super::shared::Shared;
use super::time::Clock;
use super::tree::Step;
use super::{Begin, Ending, Lengthened, Nanos, Owner, PathId, Pause, SiteId, Slice, Thread};
use crate::format::chunk::Snapshot;
use crate::format::unpacking::{self, TaskEnd};
use crate::format::{Id, Record, Ticks, word};

/// An open span, in two words.
#[derive(Clone, Copy)]
struct Open {
    start: Nanos,
    /// Twice its index among the lane's steps, plus 1 if it was resumed.
    step: u32,
    /// How many bytes of the lane's details are its own.
    details: u32,
}

impl Open {
    #[inline(always)]
    fn number(self) -> usize {
        self.step as usize / 2
    }

    #[inline(always)]
    fn is_resumed(self) -> bool {
        self.step & 1 == 1
    }
}

pub struct LaneReader {
    /// Those that the filter drops have no path.
    steps: Vec<Step>,
    /// For each of those, its path and site if it has them. Empty outside the cut.
    shown: Vec<Option<(PathId, SiteId)>>,
    clock: Clock,
    thread: Thread,
    has_thread: bool,
    ticks: Ticks,
    now: Nanos,
    next_sequence: u64,
    /// The open spans are not known until a `Thread` record restates them.
    lost: bool,
    stack: Vec<Open>,
    /// The fields and metrics of the open spans, outermost first.
    details: Vec<u8>,
    /// While this holds, the sink has been told of each open span that has a path.
    inside_cut: bool,
    /// The next time at which `inside_cut` changes.
    edge: Nanos,
}

impl LaneReader {
    pub fn new(index: usize, lane: Id, shared: &Shared) -> Self {
        let kept =
            |step: &Step| Step { path: step.path.filter(|path| shared.keeps_path(*path)), ..*step };
        Self {
            steps: shared.process.ids.steps.get(&lane).into_iter().flatten().map(kept).collect(),
            shown: Vec::new(),
            clock: shared.process.clock,
            thread: Thread { lane: index, ..Thread::default() },
            has_thread: false,
            ticks: Ticks(0),
            now: Nanos(0),
            next_sequence: 0,
            lost: true,
            stack: Vec::new(),
            details: Vec::new(),
            inside_cut: false,
            edge: Nanos(0),
        }
    }

    /// Whether every chunk up to the lane's last has been read.
    pub fn has_reached(&self, last: &Snapshot) -> bool {
        self.next_sequence == last.sequence.saturating_add(u64::from(!last.events.is_empty()))
    }

    /// Reads a chunk. `None` if it breaks off inside an event.
    #[inline(never)]
    pub fn read(
        &mut self,
        sequence: u64,
        start: Ticks,
        events: &[u8],
        shared: &mut Shared,
        sink: &mut impl Output,
    ) -> Option<()> {
        if sequence != self.next_sequence {
            self.gap(shared, sink);
        }
        self.next_sequence = sequence.saturating_add(1);
        self.jump_to(start, shared, sink);
        let (words, mut at) = (events.as_chunks::<2>().0, 0);
        let word_at = |at: usize| words.get(at).copied().map(u16::from_le_bytes);
        while let Some(head) = word_at(at) {
            if let Some(ending) = ending(head) {
                self.pass(u64::from(head >> 2), shared, sink);
                self.end(ending, shared, sink);
                at += 1;
            } else if head & 0b11 == word::START {
                at = self.read_start(words, at, shared, sink)?;
            } else if head & 0b1111 == word::FIELDS {
                let event = words[at..].get(..1 + word::payload_bytes(head) / 2)?;
                self.attach(event.as_flattened());
                at += event.len();
            } else if head & 0b111 == word::RECORD {
                let (rest, length) = (words[at..].as_flattened(), usize::from(head >> 3));
                self.read_record(rest, length, shared, sink)?;
                at += 1 + length.div_ceil(2);
            } else {
                self.pass(u64::from(head >> 4) << 16 | u64::from(word_at(at + 1)?), shared, sink);
                at += 2;
            }
        }
        Some(())
    }

    /// Reads the start at `at`, and gives the place of the next event to read. Most spans have no
    /// callee, and such a span is read to its end here, without a visit to the stack.
    #[inline(always)]
    fn read_start(
        &mut self,
        words: &[[u8; 2]],
        at: usize,
        shared: &mut Shared,
        sink: &mut impl Output,
    ) -> Option<usize> {
        let word_at = |at: usize| words.get(at).copied().map(u16::from_le_bytes);
        let (number, mut next) = (word_at(at + 1)?, at + 2);
        self.pass(u64::from(word_at(at)? >> 2), shared, sink);
        // The mark of a resumed span is the top bit.
        let open = self.begin(number.rotate_left(1).into(), shared, sink);
        if word_at(next) == Some(1 << 3 | word::RECORD)
            && let Some([Record::TASK_START_TAG, _]) = words.get(next + 1)
        {
            self.start_task(open, shared);
            next += 2;
        }
        if let Some(head) = word_at(next)
            && let Some(ending) = ending(head)
        {
            let ticks = Ticks(self.ticks.0.wrapping_add(u64::from(head >> 2)));
            let now = self.clock.moment(ticks);
            if now < self.edge {
                (self.ticks, self.now) = (ticks, now);
                self.show_end(open, now, ending, &[], shared, sink);
                return Some(next + 1);
            }
        }
        self.stack.push(open);
        Some(next)
    }

    /// Reads the record of `length` bytes whose head starts `rest`.
    #[inline(always)]
    fn read_record(
        &mut self,
        rest: &[u8],
        length: usize,
        shared: &mut Shared,
        sink: &mut impl Output,
    ) -> Option<()> {
        let body = rest.get(2..)?;
        match body.first().copied() {
            Some(Record::TASK_END_TAG)
                if let Some(end) = unpacking::task_end(body, length, &mut shared.era)
                    && length <= body.len() =>
            {
                self.end_task(end, shared, sink)
            }
            Some(Record::WORK_TAG)
                if length <= body.len() && read_work(body, length, shared, sink) => {}
            _ => self.any_record(rest.get(..2 + length.next_multiple_of(2))?, shared, sink),
        }
        Some(())
    }

    /// Ends what is still open: at the process's end if the lane is `whole`, else where it stops.
    pub fn finish(&mut self, whole: bool, shared: &mut Shared, sink: &mut impl Output) {
        if !whole {
            return self.gap(shared, sink);
        }
        self.now = self.now.max(shared.process.end);
        if self.now >= self.edge {
            self.cross_edge(shared, sink);
        }
        self.end_all(Ending::Unfinished, shared, sink);
    }

    fn gap(&mut self, shared: &mut Shared, sink: &mut impl Output) {
        self.end_all(Ending::Clipped, shared, sink);
        if self.has_thread && self.inside_cut {
            sink.gap(&self.thread, self.now);
        }
        (self.lost, shared.gaps) = (true, true);
    }

    fn jump_to(&mut self, time: Ticks, shared: &Shared, sink: &mut impl Output) {
        // From half way, no file has enough events to wrap the ticks round.
        self.pass(time.0.min(u64::MAX / 2).saturating_sub(self.ticks.0), shared, sink);
    }

    #[inline(always)]
    fn pass(&mut self, ticks: u64, shared: &Shared, sink: &mut impl Output) {
        self.ticks.0 = self.ticks.0.wrapping_add(ticks);
        self.now = self.clock.moment(self.ticks);
        if self.now >= self.edge {
            self.cross_edge(shared, sink);
        }
    }

    #[cold]
    fn cross_edge(&mut self, shared: &Shared, sink: &mut impl Output) {
        if self.now < shared.from || shared.from > shared.to {
            self.edge = if shared.from > shared.to { Nanos(u64::MAX) } else { shared.from };
            return;
        }
        if !self.inside_cut && self.edge <= shared.from {
            self.inside_cut = true;
            self.shown = self.steps.iter().map(|step| Some((step.path?, step.site))).collect();
            self.stack
                .iter_mut()
                .for_each(|open| (open.start, open.step) = (shared.from, open.step | 1));
            self.stack.iter().for_each(|open| self.show_begin(*open, sink));
        }
        self.edge = Nanos(shared.to.0.saturating_add(1));
        if self.now > shared.to {
            let mut details = &self.details[..];
            for open in self.stack.iter().rev() {
                let own;
                (details, own) = details.split_at(details.len() - open.details as usize);
                self.show_end(*open, shared.to, Ending::Clipped, own, shared, sink);
            }
            (self.inside_cut, self.shown, self.edge) = (false, Vec::new(), Nanos(u64::MAX));
        }
    }

    fn start(&mut self, number: u32, resumed: bool, shared: &mut Shared, sink: &mut impl Output) {
        let open = self.begin(number.saturating_mul(2) & !1 | u32::from(resumed), shared, sink);
        self.stack.push(open);
    }

    #[inline(always)]
    fn begin(&self, step: u32, shared: &mut Shared, sink: &mut impl Output) -> Open {
        let open = Open { start: self.now, step, details: 0 };
        shared.spans += u64::from(!open.is_resumed());
        self.show_begin(open, sink);
        open
    }

    #[inline(always)]
    fn end(&mut self, ending: Ending, shared: &Shared, sink: &mut impl Output) {
        match self.stack.pop() {
            // Given none, the compiler drops all that the sink does for details from this hot path.
            Some(open @ Open { details: 0, .. }) => {
                self.show_end(open, self.now, ending, &[], shared, sink)
            }
            Some(open) => {
                let below = self.details.len() - open.details as usize;
                self.show_end(open, self.now, ending, &self.details[below..], shared, sink);
                self.details.truncate(below);
            }
            // After a gap, only the innermost spans are restated: the others end unseen.
            None => {}
        }
    }

    /// A span's path and site, if the sink is to see it.
    #[inline(always)]
    fn shown(&self, open: Open) -> Option<(PathId, SiteId)> {
        *self.shown.get(open.number())?
    }

    #[inline(always)]
    fn show_begin(&self, open: Open, sink: &mut impl Output) {
        if let Some((path, site)) = self.shown(open) {
            sink.begin(
                &self.thread,
                &Begin { path, site, at: open.start, resumed: open.is_resumed() },
            );
        }
    }

    #[inline(always)]
    fn show_end(
        &self,
        open: Open,
        end: Nanos,
        ending: Ending,
        details: &[u8],
        shared: &Shared,
        sink: &mut impl Output,
    ) {
        if let Some((path, site)) = self.shown(open) {
            let (start, resumed, ids) = (open.start, open.is_resumed(), &shared.process.ids);
            sink.end(
                &self.thread,
                &Slice { path, site, start, end, resumed, ending, details, ids },
            );
        }
    }

    #[inline(always)]
    fn step(&self, open: &Open) -> &Step {
        self.steps.get(open.number()).unwrap_or(&Step { node: Id(0), path: None, site: SiteId(0) })
    }

    #[inline(never)]
    fn end_all(&mut self, ending: Ending, shared: &Shared, sink: &mut impl Output) {
        while !self.stack.is_empty() {
            self.end(ending, shared, sink);
        }
    }

    /// Keeps an event with the innermost span.
    #[inline(always)]
    fn attach(&mut self, event: &[u8]) {
        if let Some(open) = self.stack.last_mut()
            && let Some(details) = open.details.checked_add(event.len() as u32)
        {
            open.details = details;
            self.details.extend_from_slice(event);
        }
    }

    /// Keeps an event with the span that has `above` others open above it.
    fn attach_below(&mut self, above: u32, event: &[u8]) {
        let Some(index) = self.stack.len().checked_sub(above as usize + 1) else { return };
        let later: usize = self.stack[index + 1..].iter().map(|open| open.details as usize).sum();
        let end = self.details.len() - later;
        let Some(details) = self.stack[index].details.checked_add(event.len() as u32) else {
            return;
        };
        self.stack[index].details = details;
        self.details.extend_from_slice(event);
        self.details[end..].rotate_right(event.len());
    }

    #[inline(always)]
    fn start_task(&self, poll: Open, shared: &mut Shared) {
        shared.start_task((self.step(&poll).node, self.ticks), self.now);
    }

    #[inline(always)]
    fn end_task(
        &self,
        (node, start, busy, cancelled): TaskEnd,
        shared: &mut Shared,
        sink: &mut impl Output,
    ) {
        let start = shared.end_task((node, start));
        let ending = if cancelled { Ending::Cancelled } else { Ending::Finished };
        let busy_ns = Some(self.clock.length(busy));
        if let Some(task) = shared.task((node, start), self.now, busy_ns, ending) {
            sink.task(&task);
        }
    }

    #[inline(never)]
    fn any_record(&mut self, event: &[u8], shared: &mut Shared, sink: &mut impl Output) {
        // Borrowed, since moving it costs as much as decoding it.
        let Ok(record) = &Record::deserialize(&mut Deserializer::from_bytes(&event[2..])) else {
            shared.unknown += 1;
            return;
        };
        let process = shared.process;
        let shown = |site| {
            let is_within =
                shared.is_within(self.stack.iter().filter_map(|open| self.step(open).path));
            process
                .ids
                .site(site)
                .filter(|site| self.inside_cut && is_within && shared.keeps(*site))
        };
        match *record {
            Record::Thread { tid, name, ref innermost, .. } => {
                self.restate(tid, name, innermost, shared, sink)
            }
            Record::ThreadEnd => {
                self.end_all(Ending::Unfinished, shared, sink);
                self.has_thread = false;
            }
            Record::Time(time) => self.jump_to(time, shared, sink),
            Record::Start { number, resumed } => self.start(number, resumed, shared, sink),
            Record::Measure { above, .. } => {
                shared.values += 1;
                self.attach_below(above, event);
            }
            Record::Counter { site, value } => {
                if let Some(site) = shown(site) {
                    sink.counter(&self.thread, self.now, site, value);
                }
                shared.values += 1;
            }
            Record::Mark { site, ref values } => {
                if let Some(site) = shown(site) {
                    sink.mark(&self.thread, self.now, site, values);
                }
                shared.values += 1;
            }
            Record::TaskStart => {
                self.stack.last().into_iter().for_each(|it| self.start_task(*it, shared))
            }
            Record::TaskEnd { node, start, busy, cancelled } => {
                self.end_task((node, start, busy, cancelled), shared, sink)
            }
            Record::Work(ref work) if !shared.is_work_done => shared.give_work(work, sink),
            Record::Work(_) => {}
            Record::Lengthened { node, length, added, waited } => {
                let ago = |ticks| process.moment(Ticks(self.ticks.0.saturating_sub(ticks)));
                if let Owner::Path(path) = process.owner(node)
                    && shared.keeps_path(path)
                {
                    let (start, earlier_end) = (ago(length), ago(added));
                    let whole = |end: Nanos| shared.holds(start, end).then(|| end.since(start));
                    let waited = shared.clip(earlier_end, ago(added.saturating_sub(waited)));
                    sink.lengthened(&Lengthened {
                        path,
                        end: self.now,
                        earlier_ns: whole(earlier_end),
                        length_ns: whole(self.now),
                        waited_ns: waited.map_or(0, |(from, to)| to.since(from)),
                    });
                }
            }
            Record::Stated { node, at, site, value } => {
                shared.values += 1;
                let at = process.moment(at);
                if let (Owner::Path(path), Some(site)) =
                    (process.owner(node), process.ids.site(site))
                    && shared.keeps_path(path)
                    && shared.holds(at, at)
                {
                    sink.stated(path, site, value);
                }
            }
            Record::Pause { length, for_core } => {
                let start = process.moment(Ticks(self.ticks.0.saturating_sub(length)));
                if shared.holds(start, self.now) {
                    let for_core_ns = for_core.map(|ticks| self.clock.length(ticks.min(length)));
                    sink.pause(&self.thread, &Pause { start, end: self.now, for_core_ns });
                }
            }
            Record::Memory(memory) => {
                shared.values += 1;
                let at = process.moment(memory.at);
                if at <= shared.to {
                    let memory = memory.with(at, shared.launch(memory.launch));
                    shared.blocks.add(memory, shared.reached, sink);
                }
            }
        }
    }

    fn restate(
        &mut self,
        tid: u32,
        name: &str,
        open: &[u32],
        shared: &mut Shared,
        sink: &mut impl Output,
    ) {
        if !self.has_thread || self.thread.tid != tid {
            self.end_all(Ending::Unfinished, shared, sink);
            (self.thread.tid, self.has_thread) = (tid, true);
            name.clone_into(&mut self.thread.name);
            sink.thread(&self.thread);
        }
        if std::mem::take(&mut self.lost) {
            open.iter().for_each(|number| self.start(*number, true, shared, sink));
        }
    }
}

/// How the innermost span ends, if that is what the event says.
#[inline(always)]
fn ending(head: u16) -> Option<Ending> {
    let ending = if head & word::PAUSE == 0 { Ending::Finished } else { Ending::Paused };
    (head & 0b1 == 0).then_some(ending)
}

/// False if the record is left to postcard.
#[inline(never)]
pub fn read_work(body: &[u8], length: usize, shared: &mut Shared, sink: &mut impl Output) -> bool {
    if !shared.is_work_done {
        let Some(work) = unpacking::work(body, length, &mut shared.era) else { return false };
        shared.give_work(&work, sink);
    }
    true
}
