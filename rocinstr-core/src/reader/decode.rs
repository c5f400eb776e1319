//! Turning one lane's words into slices and events.

use postcard::Deserializer;
use serde::Deserialize;

use super::output::Output;
use super::shared::Shared;
use super::skim;
use super::time::Clock;
use super::tree::Step;
use super::{Begin, Ending, Lengthened, Nanos, Owner, Slice, Thread};
use crate::format::chunk::Snapshot;
use crate::format::{Id, Record, Ticks, word};

struct Open {
    step: Step,
    start: Nanos,
    resumed: bool,
    /// The sink has been told that it began.
    shown: bool,
    /// Where its details start in the lane's.
    details: usize,
}

pub struct LaneReader {
    /// Those that the filter drops have no path.
    steps: Vec<Step>,
    clock: Clock,
    thread: Thread,
    has_thread: bool,
    ticks: Ticks,
    now: Nanos,
    next_sequence: u64,
    /// The open spans are not known until a `Thread` record restates them.
    lost: bool,
    stack: Vec<Open>,
    details: Vec<u8>,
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
        self.pass(start.0.saturating_sub(self.ticks.0), shared, sink);
        let (words, mut at) = (events.as_chunks::<2>().0, 0);
        let word_at = |at: usize| words.get(at).copied().map(u16::from_le_bytes);
        while let Some(head) = word_at(at) {
            let ticks = u64::from(head >> 2);
            // A guard for the ends keeps this from becoming a jump table, which is slower.
            at += match head & 0b11 {
                _ if head & 0b1 == 0 => {
                    self.pass(ticks, shared, sink);
                    let ending =
                        if head & 0b11 == word::PAUSE { Ending::Paused } else { Ending::Finished };
                    self.end(ending, shared, sink);
                    1
                }
                word::START => {
                    let number = word_at(at + 1)?;
                    self.pass(ticks, shared, sink);
                    let resumed = number & word::RESUMED != 0;
                    self.start((number & !word::RESUMED).into(), resumed, shared, sink);
                    2
                }
                _ if head & 0b1111 == word::ADVANCE => {
                    let ticks = u64::from(head >> 4) << 16 | u64::from(word_at(at + 1)?);
                    self.pass(ticks, shared, sink);
                    2
                }
                _ => {
                    let length = 1 + word::payload_bytes(head).div_ceil(2);
                    let event = words.get(at..at + length)?.as_flattened();
                    if head & 0b1111 == word::FIELDS {
                        self.attach(0, event);
                    } else if !(shared.is_work_done && skim::is_work(event)) {
                        self.record(event, &events[2 * at..], shared, sink);
                    }
                    length
                }
            };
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

    #[inline(always)]
    fn pass(&mut self, ticks: u64, shared: &Shared, sink: &mut impl Output) {
        self.ticks.0 = self.ticks.0.wrapping_add(ticks);
        // In a damaged journal the time may wrap around.
        self.now = self.now.max(self.clock.moment(self.ticks));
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
            for open in &mut self.stack {
                (open.start, open.resumed) = (shared.from, true);
                open.show(&self.thread, sink);
            }
        }
        self.edge = Nanos(shared.to.0.saturating_add(1));
        if self.now > shared.to {
            let mut details = &self.details[..];
            for open in self.stack.iter_mut().rev() {
                let own;
                (details, own) = details.split_at(open.details);
                open.close(shared.to, Ending::Clipped, own, &self.thread, shared, sink);
            }
            (self.inside_cut, self.edge) = (false, Nanos(u64::MAX));
        }
    }

    #[inline(always)]
    fn start(&mut self, number: u32, resumed: bool, shared: &mut Shared, sink: &mut impl Output) {
        let step = self.steps.get(number as usize).copied().unwrap_or_default();
        let mut open =
            Open { step, start: self.now, resumed, shown: false, details: self.details.len() };
        shared.spans += u64::from(!resumed);
        if self.inside_cut {
            open.show(&self.thread, sink);
        }
        self.stack.push(open);
    }

    #[inline(always)]
    fn end(&mut self, ending: Ending, shared: &Shared, sink: &mut impl Output) {
        // After a gap, only the innermost spans are restated: the others end unseen.
        let Some(mut open) = self.stack.pop() else { return };
        let details = self.details.get(open.details..).unwrap_or_default();
        open.close(self.now, ending, details, &self.thread, shared, sink);
        self.details.truncate(open.details);
    }

    fn end_all(&mut self, ending: Ending, shared: &Shared, sink: &mut impl Output) {
        while !self.stack.is_empty() {
            self.end(ending, shared, sink);
        }
    }

    /// Keeps an event with the span that has `above` others open above it.
    fn attach(&mut self, above: u32, bytes: &[u8]) {
        let Some(index) = self.stack.len().checked_sub(above as usize + 1) else { return };
        let Some(&Open { details: end, .. }) = self.stack.get(index + 1) else {
            return self.details.extend_from_slice(bytes);
        };
        self.details.splice(end..end, bytes.iter().copied());
        self.stack[index + 1..].iter_mut().for_each(|open| open.details += bytes.len());
    }

    /// `rest` is the chunk from the event's start on.
    #[inline(never)]
    fn record(&mut self, event: &[u8], rest: &[u8], shared: &mut Shared, sink: &mut impl Output) {
        match &Record::unpack_frequent(&rest[2..], event.len() - 2) {
            Some(record) => self.frequent_record(record, shared, sink),
            None => self.any_record(event, shared, sink),
        }
    }

    #[inline(always)]
    fn frequent_record(&mut self, record: &Record, shared: &mut Shared, sink: &mut impl Output) {
        match *record {
            Record::TaskStart => {
                if let Some(open) = self.stack.last() {
                    shared.start_task((open.step.node, self.ticks));
                }
            }
            Record::TaskEnd { node, start, busy, cancelled } => {
                shared.end_task((node, start));
                let ending = if cancelled { Ending::Cancelled } else { Ending::Finished };
                let busy_ns = Some(shared.process.clock.length(busy));
                if let Some(task) = shared.task((node, start), self.now, busy_ns, ending) {
                    sink.task(&task);
                }
            }
            Record::Work(ref work) => shared.give_work(work, sink),
            _ => {}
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
            let is_within = shared.is_within(self.stack.iter().filter_map(|open| open.step.path));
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
            Record::Time(time) => self.pass(time.0.saturating_sub(self.ticks.0), shared, sink),
            Record::Start { number, resumed } => self.start(number, resumed, shared, sink),
            Record::Measure { above, .. } => {
                shared.values += 1;
                self.attach(above, event);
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
            Record::TaskStart | Record::TaskEnd { .. } | Record::Work(_) => {
                self.frequent_record(record, shared, sink)
            }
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

impl Open {
    #[inline(always)]
    fn show(&mut self, thread: &Thread, sink: &mut impl Output) {
        let Step { path, site, .. } = self.step;
        if let Some(path) = path {
            self.shown = true;
            sink.begin(thread, &Begin { path, site, at: self.start, resumed: self.resumed });
        }
    }

    #[inline(always)]
    fn close(
        &mut self,
        end: Nanos,
        ending: Ending,
        details: &[u8],
        thread: &Thread,
        shared: &Shared,
        sink: &mut impl Output,
    ) {
        let Self { step: Step { path, site, .. }, start, resumed, .. } = *self;
        if let Some(path) = path.filter(|_| std::mem::take(&mut self.shown)) {
            let ids = &shared.process.ids;
            sink.end(thread, &Slice { path, site, start, end, resumed, ending, details, ids });
        }
    }
}
