//! Changing the mode while the process runs.
//!
//! No thread waits for a [`Request`], and a span's usual path does not look for one. A lane looks
//! where it is slow anyway: after a pause of some microseconds, and when its buffer is full. The
//! first to see a request starts a new [`Stretch`], and each lane then follows by itself.

use std::time::Duration;

use super::journal::Journal;
use super::lane::Lane;
use crate::format::switch::Request;
use crate::format::{Definition, Lost, Mode, ModeSwitch, Ticks, header};
use crate::sync::own::{AtomicU64, Mutex, Ordering, Publish};

/// How many stretches back device work can be reported from, and still get the mode of its launch.
const REMEMBERED: usize = 16;

/// A mode in the low three bits of the time at which it began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch(u64);

impl Stretch {
    fn new(mode: Mode, since: u64) -> Self {
        Self(since & !7 | mode as u64)
    }

    #[inline]
    pub fn mode(self) -> Mode {
        Mode::ALL[(self.0 as usize & 7).min(Mode::ALL.len() - 1)]
    }

    #[inline(always)]
    pub fn is(self, mode: Mode) -> bool {
        self.0 & 7 == mode as u64
    }

    fn since(self) -> u64 {
        self.0 & !7
    }
}

pub struct Switch {
    current: AtomicU64,
    /// The request that `current` answers, and when that runs out. Both are stored after it.
    obeyed: AtomicU64,
    deadline: AtomicU64,
    /// The stretches before the current one, latest first. Held to change any of the above.
    earlier: Mutex<[Option<Stretch>; REMEMBERED]>,
    first: Stretch,
}

impl Switch {
    /// Puts the first request in `word`.
    pub fn new(mode: Mode, word: &AtomicU64) -> Self {
        let (request, first) = (Request::first(mode).pack(), Stretch::new(mode, 0));
        word.store(request, Ordering::Relaxed);
        Self {
            current: AtomicU64::new(first.0),
            obeyed: AtomicU64::new(request),
            deadline: AtomicU64::new(u64::MAX),
            earlier: Mutex::new([None; REMEMBERED]),
            first,
        }
    }

    #[inline]
    fn current(&self) -> Stretch {
        Stretch(self.current.load(Ordering::Relaxed))
    }
}

impl Journal {
    /// Changes the mode, for good or for a time. Other lanes than those that [follow](Lane::follow)
    /// it now do so within a few hundred events, or from a timeline within a chunk.
    pub fn switch(&self, mode: Mode, length: Option<Duration>, now: Ticks) {
        Request::make(&self.space.header[header::MODE], mode, length);
        self.stretch(now);
    }

    /// The mode that it is in, or will go back to.
    pub fn lasting_mode(&self) -> Mode {
        let request = Request::unpack(self.space.header[header::MODE].load(Ordering::Relaxed));
        request.map_or(self.switch.first.mode(), |it| it.lasting)
    }

    /// The mode that it is in, once any request has been obeyed.
    #[inline]
    pub fn mode(&self, now: Ticks) -> Mode {
        self.stretch(now).mode()
    }

    #[inline]
    pub(super) fn stretch(&self, now: Ticks) -> Stretch {
        let (switch, request) =
            (&self.switch, self.space.header[header::MODE].load(Ordering::Relaxed));
        if request != switch.obeyed.load(Ordering::Acquire)
            || now.0 >= switch.deadline.load(Ordering::Acquire)
        {
            self.obey(now);
        }
        switch.current()
    }

    /// The stretch that held at a time which is past.
    #[inline]
    pub(super) fn stretch_at(&self, then: Ticks) -> Stretch {
        let current = self.switch.current();
        let earlier = || {
            let earlier = self.switch.earlier.lock().ok()?;
            earlier.iter().flatten().copied().find(|it| it.since() <= then.0)
        };
        if current.since() <= then.0 { current } else { earlier().unwrap_or(current) }
    }

    #[cold]
    #[inline(never)]
    fn obey(&self, now: Ticks) {
        let (switch, _errno) = (&self.switch, crate::errno::Errno::save());
        let Ok(mut earlier) = switch.earlier.lock() else { return };
        let mut begin = |mode, since: u64| {
            let before = switch.current();
            if mode != before.mode() {
                if self.space.go_on_in(mode) && before == switch.first {
                    self.count_cut_stretch(before);
                }
                earlier.rotate_right(1);
                earlier[0] = Some(before);
                switch.current.store(Stretch::new(mode, since).0, Ordering::Relaxed);
            }
        };
        let (obeyed, deadline) =
            (switch.obeyed.load(Ordering::Relaxed), switch.deadline.load(Ordering::Relaxed));
        if let Some(request) = Request::unpack(obeyed).filter(|_| now.0 >= deadline) {
            begin(request.lasting, deadline);
            switch.deadline.store(u64::MAX, Publish::Switch.ordering());
        }
        // Read under the lock, it is no older than any request that another lane has obeyed.
        let word = self.space.header[header::MODE].load(Ordering::Relaxed);
        if let Some(Request { mode, milliseconds, lasting, .. }) =
            Request::unpack(word).filter(|_| word != obeyed)
        {
            let at = now.0.max(switch.current().since());
            let end = Ticks(at.saturating_add((milliseconds as f64 * 1e6 / self.tick_ns()) as u64));
            let until = (milliseconds > 0).then_some((end, lasting));
            begin(mode, at);
            self.define(&Definition::ModeSwitch(ModeSwitch { at: Ticks(at), mode, until }));
            switch.deadline.store(until.map_or(u64::MAX, |_| end.0), Publish::Switch.ordering());
        }
        switch.obeyed.store(word, Publish::Switch.ordering());
    }

    /// The timeline has had to stop. With no switch the reader counts the events that it lacks;
    /// with one, it cannot tell them from those that the modes left out.
    pub(super) fn note_stop(&self) {
        if self.switch.current() != self.switch.first {
            self.count_cut_stretch(self.switch.current());
        }
    }

    fn count_cut_stretch(&self, stretch: Stretch) {
        self.lose(Lost::StretchCut, stretch.mode().keeps_events().into());
    }
}

impl Lane {
    /// Whether that is the journal's mode, as of the last request that any thread has seen.
    #[inline]
    #[cfg(not(all(loom, test)))]
    pub(crate) fn is_latest_mode(&self, mode: Mode) -> bool {
        self.journal.switch.current().is(mode)
    }

    /// Takes on the journal's mode.
    #[cold]
    #[inline(never)]
    pub fn follow(&mut self, now: Ticks) {
        let stretch = self.journal.stretch(now);
        if stretch != self.events.stretch {
            self.catch_up(stretch, now);
        }
    }

    /// The open spans have not changed since the last event, so they are shown up to the switch, or
    /// from it.
    #[cold]
    #[inline(never)]
    fn catch_up(&mut self, stretch: Stretch, now: Ticks) {
        let edge = stretch.since().min(now.0);
        if self.is_off() {
            // Writing the time would find no room, and come back here.
            self.spend(edge.saturating_sub(self.last));
        } else {
            self.pass(Ticks(edge));
        }
        self.adopt(self.journal.switch.current());
    }

    #[inline]
    pub(super) fn is_off(&self) -> bool {
        self.events.stretch.is(Mode::Off)
    }

    /// Whether the lane is off, and is to stay so.
    #[inline]
    pub(super) fn stays_off(&mut self, now: Ticks) -> bool {
        self.is_off() && {
            self.follow(now);
            self.is_off()
        }
    }

    /// Device work is reported late, so the lane goes back to the mode of its launch. False if
    /// that was `off`.
    #[inline]
    pub(super) fn prepare_for_work(&mut self, launched: Ticks, now: Ticks) -> bool {
        let (current, then) = (self.journal.stretch(now), self.journal.stretch_at(launched));
        if then != current || then != self.events.stretch {
            // The record's own time will then have passed, so writing it does not follow again.
            self.pass(now);
            self.adopt(then);
        }
        then.mode() != Mode::Off
    }
}
