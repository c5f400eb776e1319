//! One thread's events: writing them to its chunk, and handing a full chunk to the file.

use super::heap::Slab;
use super::journal::Journal;
use super::lane::Lane;
use super::space::Chunk;
use super::switch::Stretch;
use crate::Value;
use crate::errno::Errno;
use crate::format::Lost;
use crate::format::cell::{Cell, lane};
use crate::format::{Mode, Record, Ticks, chunk, fields, word};
use crate::sync::own::{AtomicU16, Ordering::Relaxed, Publish};

/// A chunk restates at most this many open spans.
const RESTATED: usize = 64;
/// Words that spans are written to, and forgotten, when only totals are kept. The span path is
/// then the same in every mode, with no test for it.
const SCRATCH_WORDS: usize = if cfg!(all(loom, test)) { 8 } else { 512 };

pub struct Events {
    words: &'static [AtomicU16],
    used: usize,
    offset: u64,
    sequence: u64,
    start: Ticks,
    /// Set aside at the start: when the disk is full, memory may be too.
    scratch: &'static [AtomicU16],
    frozen: bool,
    /// While frozen: the chunk, if it ever had one, and how much of that is used.
    kept: (&'static [AtomicU16], usize),
    /// The mode that it follows, and that which says where its chunk goes.
    pub stretch: Stretch,
    chunk_mode: Mode,
}

impl Events {
    pub fn new(journal: &Journal, cell: &Cell, now: Ticks) -> Option<Self> {
        let scratch = &*Slab::new(SCRATCH_WORDS, |_| AtomicU16::new(0))?.leak();
        let stretch = journal.stretch(now);
        let mut events = Self {
            words: &[],
            used: 0,
            offset: 0,
            sequence: 0,
            start: now,
            scratch,
            frozen: false,
            kept: (&[], 0),
            stretch,
            chunk_mode: stretch.mode(),
        };
        let space = &journal.space;
        let wanted = stretch.mode().keeps_events();
        match wanted.then(|| journal.checked(space.chunk(space.sizes.chunks[0]))).flatten() {
            Some(Chunk { offset, words }) => (events.offset, events.words) = (offset, words),
            None => events.freeze(cell),
        }
        Some(events)
    }

    pub fn is_empty(&self) -> bool {
        self.used == 0 && !self.frozen
    }

    /// Empties the chunk; its events will count from `start`.
    pub fn restart(&mut self, cell: &Cell, start: Ticks) {
        (self.used, self.start) = (0, start);
        chunk::reuse(cell, self.sequence, self.offset, start);
    }

    /// Ends the timeline. The chunk stays in the mapping as its last part.
    fn freeze(&mut self, cell: &Cell) {
        cell[lane::FROZEN].store(self.used as u64 + 1, Publish::Events.ordering());
        (self.kept, self.frozen) = ((self.words, self.used), true);
        self.use_scratch();
    }

    /// In mode `off` there is no room for any event, which sends each span to the slow path.
    fn use_scratch(&mut self) {
        let is_off = self.stretch.mode() == Mode::Off;
        (self.words, self.used) = (if is_off { &[] } else { self.scratch }, 0);
    }

    /// Writes whole events, or nothing if they do not fit.
    #[inline(always)]
    fn put<const COUNT: usize>(&mut self, cell: &Cell, words: [u16; COUNT]) -> bool {
        self.put_after(cell, words, || {})
    }

    /// As [`Events::put`], running `first` once they are known to fit.
    #[inline(always)]
    fn put_after<const COUNT: usize>(
        &mut self,
        cell: &Cell,
        words: [u16; COUNT],
        first: impl FnOnce(),
    ) -> bool {
        let (used, chunk) = (self.used, self.words.as_ptr());
        let end = used + COUNT;
        if end > self.words.len() {
            return false;
        }
        first();
        // A debug build would make a call for each step of an iterator or of `get_unchecked`.
        let mut index = 0;
        while index < COUNT {
            // SAFETY: `used + index` is below `end`, which is within the chunk.
            unsafe { &*chunk.wrapping_add(used + index) }.store(words[index], Relaxed);
            index += 1;
        }
        self.commit(cell, end);
        true
    }

    /// Writes a whole record, or gives the length of one that does not fit.
    #[inline(always)]
    fn put_record(&mut self, cell: &Cell, record: &Record) -> Result<(), usize> {
        let length = record.pack(self.words.get(self.used + 1..).unwrap_or_default());
        let end = self.used + 1 + length.div_ceil(2);
        match self.words.get(self.used..end) {
            Some([head, ..]) if length <= word::MAX_RECORD => {
                head.store((length as u16) << 3 | word::RECORD, Relaxed);
                self.commit(cell, end);
                Ok(())
            }
            _ => Err(length),
        }
    }

    #[inline(always)]
    fn commit(&mut self, cell: &Cell, used: usize) {
        self.used = used;
        cell[lane::USED].store(used as u64, Publish::Events.ordering());
    }
}

#[inline(always)]
fn start_words(number: u32, ticks: u64, resumed: bool) -> [u16; 2] {
    [(ticks as u16) << 2 | word::START, number as u16 | if resumed { word::RESUMED } else { 0 }]
}

impl Lane {
    /// Writes any record, at the time given.
    #[inline(always)]
    pub(super) fn record(&mut self, now: Ticks, record: &Record) {
        self.advance(now);
        self.write(record);
    }

    /// Gives the innermost span values for its site's fields, from the one at `first`.
    #[inline(always)]
    pub fn fields(&mut self, first: usize, values: &[Value]) {
        let most = fields::most_words(values);
        if most > word::MAX_RECORD / 2 {
            return self.journal.lose(Lost::LongRecord, 1);
        }
        if !self.events.frozen && self.events.used + most >= self.events.words.len() {
            self.hand_over(most + 1);
        }
        let Events { words, used, frozen: false, .. } = self.events else { return };
        let Some([head, body @ ..]) = words.get(used..=used + most) else {
            return self.journal.lose(Lost::NoRoom, 1);
        };
        let length = fields::encode(first as u16, values, body);
        head.store((length as u16) << 4 | word::FIELDS, Relaxed);
        self.events.commit(self.cell, used + 1 + length);
    }

    /// Writes a start in two words, if that is possible. The caller spends the ticks that it gives.
    #[inline(always)]
    pub(super) fn write_short_start(
        &mut self,
        number: u32,
        now: Ticks,
        resumed: bool,
    ) -> Option<u64> {
        let ticks = now.0.wrapping_sub(self.last);
        let is_written = ticks < word::SHORT_TICKS
            && number < word::RESUMED as u32
            && self.events.put(self.cell, start_words(number, ticks, resumed));
        if is_written { Some(ticks) } else { None }
    }

    pub(super) fn write_start(&mut self, number: u32, now: Ticks, resumed: bool) {
        if let Some(ticks) = self.write_short_start(number, now, resumed) {
            return self.spend(ticks);
        }
        // Asking takes longer than many a span, so it goes to the pause. It may lose the core, too.
        if self.advance_and_ask(now, true) && self.advance_and_ask(crate::clock::now(), true) {
            self.pass(crate::clock::now());
        }
        if number < word::RESUMED as u32 {
            self.write_words(start_words(number, 0, resumed));
        } else {
            self.write(&Record::Start { number, resumed });
        }
    }

    /// The same for an end, in one word. `count` runs just before it is written.
    #[inline(always)]
    pub(super) fn write_short_end(
        &mut self,
        now: Ticks,
        how: u16,
        count: impl FnOnce(),
    ) -> Option<u64> {
        let ticks = now.0.wrapping_sub(self.last);
        let is_written = ticks < word::SHORT_TICKS
            && self.events.put_after(self.cell, [(ticks as u16) << 2 | how], count);
        if is_written { Some(ticks) } else { None }
    }

    pub(super) fn write_end(&mut self, now: Ticks, how: u16) {
        if let Some(ticks) = self.write_short_end(now, how, || {}) {
            return self.spend(ticks);
        }
        self.advance(now);
        self.write_words([how]);
    }

    /// Moves the lane's time to `now`. After a pause, it looks for a change of mode first.
    #[inline]
    pub(super) fn advance(&mut self, now: Ticks) {
        self.advance_and_ask(now, self.depth > 0);
    }

    /// Whether it asked the kernel about the pause, which it does only if that `matters`.
    #[inline]
    fn advance_and_ask(&mut self, now: Ticks, matters: bool) -> bool {
        let ticks = now.0.saturating_sub(self.last);
        let is_pause = ticks >= word::SHORT_TICKS;
        if is_pause {
            self.follow(now);
        }
        self.pass(now);
        is_pause && matters && self.explain_pause(ticks)
    }

    #[inline(always)]
    pub(super) fn pass(&mut self, now: Ticks) {
        let ticks = now.0.saturating_sub(self.last);
        match ticks {
            0 => return,
            1..word::ADVANCE_TICKS => {
                self.write_words([((ticks >> 16) as u16) << 4 | word::ADVANCE, ticks as u16]);
            }
            _ => self.write_time(now),
        }
        self.spend(ticks);
        self.journal.calibrate(now);
    }

    #[cold]
    #[inline(never)]
    fn write_time(&mut self, now: Ticks) {
        self.write(&Record::Time(now));
    }

    #[inline]
    fn write_words<const COUNT: usize>(&mut self, words: [u16; COUNT]) {
        if !self.events.put(self.cell, words) {
            self.hand_over(0);
            self.follow(Ticks(self.last));
            self.events.put(self.cell, words);
        }
    }

    /// Writes a record at the time of the latest event. Inlined, only its own kind's code is left.
    #[inline(always)]
    pub(super) fn write(&mut self, record: &Record) {
        if !self.events.frozen
            && let Err(length) = self.events.put_record(self.cell, record)
        {
            self.write_to_next_chunk(record, length);
        }
    }

    #[cold]
    #[inline(never)]
    fn write_to_next_chunk(&mut self, record: &Record, length: usize) {
        if length > word::MAX_RECORD {
            return self.journal.lose(Lost::LongRecord, 1);
        }
        self.hand_over(length / 2 + 2);
        if !self.events.frozen && self.events.put_record(self.cell, record).is_err() {
            self.journal.lose(Lost::NoRoom, 1);
        }
    }

    /// Appends the chunk to the file and starts the next, with room for `words`.
    #[cold]
    #[inline(never)]
    fn hand_over(&mut self, words: usize) {
        let Self { events, journal, cell, .. } = self;
        if events.frozen {
            events.used = 0;
            return;
        }
        let (space, full) = (&journal.space, &events.words[..events.used]);
        let _errno = Errno::save();
        let appended =
            space.append(events.chunk_mode, self.id, events.sequence, events.start, full);
        if journal.checked(appended).is_none() {
            return events.freeze(cell);
        }
        // The second size holds the longest record, whatever the budget says.
        let (size, second) = (events.words.len(), space.sizes.chunks[1]);
        let must_grow = 2 * words > size && size < second;
        let larger = if must_grow { space.chunk(second).ok() } else { space.larger_chunk(size) };
        if let Some(Chunk { offset, words }) = larger {
            (events.offset, events.words) = (offset, words);
        }
        (events.sequence, events.chunk_mode) = (events.sequence + 1, events.stretch.mode());
        events.restart(cell, Ticks(self.last));
        self.restate();
    }

    /// Ends the timeline or begins it again, as the stretch's mode says.
    #[cold]
    #[inline(never)]
    pub(super) fn adopt(&mut self, stretch: Stretch) {
        let (events, mode) = (&mut self.events, stretch.mode());
        if std::mem::replace(&mut events.stretch, stretch) == stretch {
            return;
        }
        match (events.frozen, mode.keeps_events()) {
            // No ring may overwrite an event of a timeline.
            (false, true) if mode == Mode::Timeline => events.chunk_mode = mode,
            (false, true) => {}
            (false, false) => events.freeze(self.cell),
            (true, keeps_events) => {
                events.use_scratch();
                keeps_events.then(|| self.thaw());
            }
        }
    }

    /// `None` if there is no room, and the lane stays frozen.
    fn thaw(&mut self) -> Option<()> {
        let Self { events, journal, cell, .. } = self;
        let (space, (mut chunk, used), _errno) = (&journal.space, events.kept, Errno::save());
        if chunk.is_empty() {
            Chunk { offset: events.offset, words: chunk } =
                journal.checked(space.chunk(space.sizes.chunks[0]))?;
        } else if used > 0 {
            let append =
                |mode| space.append(mode, self.id, events.sequence, events.start, &chunk[..used]);
            // A timeline that is at its cap must not hold up a ring.
            journal
                .checked(append(events.chunk_mode).or_else(|_| append(events.stretch.mode())))?;
        }
        // The number that is skipped tells the reader of the gap.
        (events.sequence, events.chunk_mode) = (events.sequence + 2, events.stretch.mode());
        (events.words, events.frozen) = (chunk, false);
        events.restart(cell, Ticks(self.last));
        self.restate();
        Some(())
    }

    /// Says whose events follow and which spans are open.
    pub(super) fn restate(&mut self) {
        let open = &self.stack[1..=self.depth];
        let innermost = &open[open.len().saturating_sub(RESTATED)..];
        let mut numbers = [0; RESTATED];
        numbers.iter_mut().zip(innermost).for_each(|(number, open)| *number = open.node.number);
        let (thread, depth) = (self.thread, self.depth as u32);
        let innermost = numbers[..innermost.len()].into();
        self.write(&Record::Thread { tid: thread.tid, name: thread.name(), depth, innermost });
    }
}
