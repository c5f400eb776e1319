//! A context's books, which launching threads write and the collector reads.
//!
//! The driver is never called with the books locked: a call can block for as long as a kernel
//! hangs, and the collector must then still get in.

use std::mem;
use std::time::Instant;

use rocinstr_core::format::Id;
use rocinstr_core::recorder::{Flight, Launch};

use super::stopwatch::{Conditions, Lap, Stopwatch};
use crate::gpu::estimate::{Budget, Countdown, Pace};
use crate::gpu::ring::Ring;
use crate::nvidia::sys::light::STREAM_LEGACY;
use crate::nvidia::sys::{Handle, STREAM_PER_THREAD};
use crate::process::system_heap::{self, List, Map};

/// How many kinds of launch a thread can have a [shortcut](super::shortcut) for.
pub(super) const ROUTES: usize = 1024;

/// A thread's launches on the quick way. Each is its bytes times [`ROUTES`], plus its route.
pub(super) type Log = Ring<1024>;

/// A stream, as a context knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct StreamKey {
    /// 0 once it has been destroyed.
    pub handle: Handle,
    /// Tells streams with one handle apart: each thread's own, and the destroyed ones.
    pub owner: usize,
}

/// A *turn* numbers a context's launches in the order that their calls returned.
#[derive(Clone, Copy, Default)]
pub(super) struct Stream {
    /// No other stream of the context has had it.
    pub number: u32,
    pub queue: Id,
    pub latest_turn: u64,
    /// Its work up to this turn has ended.
    pub ended_turn: u64,
    /// The threads that are launching on it, and those that wait for it.
    pub launching: u32,
    pub waiting: u32,
    /// The thread that launched on it last, and how many times in a row the long way.
    pub user: (u32, u32),
    /// While one thread takes a sample, the others hold their launches back until then.
    pub held_until: Option<Instant>,
}

/// The caller's node, the operation, and the class of size.
pub(super) type Stratum = (Id, Id, u8);

/// A launch that the driver has taken.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub turn: u64,
    pub stream: u32,
    pub stratum: Stratum,
    pub bytes: u64,
    pub flight: Flight,
}

/// A lap that is on a stream.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    /// That of the launch in it, if there is one.
    pub turn: u64,
    /// The stream's latest turn when it began.
    pub turn_before: u64,
    pub stream: u32,
    pub lap: Lap,
    pub launch: Launch,
    pub conditions: Conditions,
}

/// What the launches of a route are entered as.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub stream: StreamKey,
    pub stratum: Stratum,
    pub flight: Flight,
}

pub(super) struct ThreadLog {
    pub words: &'static Log,
    /// By route.
    pub destinations: Map<usize, Destination>,
    /// False once its thread has ended.
    pub is_taken: bool,
}

pub(super) struct Books {
    pub context: Handle,
    pub ordinal: u32,
    /// `None` where there is no context, or it cannot be timed.
    pub stopwatch: Option<Stopwatch>,
    /// The calls in flight that may destroy it. The collector stays out meanwhile.
    pub endings: u32,
    pub turn: u64,
    pub streams: Map<StreamKey, Stream>,
    pub paces: Map<Stratum, Pace>,
    pub budget: Budget,
    pub logs: List<ThreadLog>,
    pub entries: List<Entry>,
    pub markers: List<Marker>,
    pub free_laps: List<Lap>,
    pub laps_made: usize,
    streams_made: u32,
}

impl StreamKey {
    /// In a `_ptsz` or `_ptds` function, null is the thread's own stream.
    #[inline]
    pub fn new(given: Handle, is_per_thread: bool) -> Self {
        let default = if is_per_thread { STREAM_PER_THREAD } else { STREAM_LEGACY };
        let key = Self { handle: if given == 0 { default as Handle } else { given }, owner: 0 };
        // SAFETY: it has no preconditions.
        let owner = if key.is_per_thread() { unsafe { libc::pthread_self() as usize } } else { 0 };
        Self { owner, ..key }
    }

    /// Whether it is the current context that says which stream this is.
    #[inline]
    pub fn is_default(self) -> bool {
        self.handle <= STREAM_PER_THREAD as Handle
    }

    #[inline]
    pub fn is_per_thread(self) -> bool {
        self.handle == STREAM_PER_THREAD as Handle
    }
}

impl Stream {
    /// Notes that its work up to this turn has ended.
    pub fn reach(&mut self, turn: u64) {
        self.ended_turn = self.ended_turn.max(turn);
    }

    /// Whether all its work is known to have ended.
    pub fn is_settled(&self) -> bool {
        self.launching == 0 && self.ended_turn >= self.latest_turn
    }
}

impl Books {
    pub fn new() -> Self {
        Self {
            context: 0,
            ordinal: 0,
            stopwatch: None,
            endings: 0,
            turn: 0,
            streams: system_heap::map(),
            paces: system_heap::map(),
            budget: Budget::default(),
            logs: system_heap::list(),
            entries: system_heap::list(),
            markers: system_heap::list(),
            free_laps: system_heap::list(),
            laps_made: 0,
            streams_made: 0,
        }
    }

    /// Empties them for another context. What threads' routes point to is used again.
    pub fn clear(&mut self) {
        let Self { mut paces, logs, .. } = mem::replace(self, Self::new());
        paces.values_mut().for_each(|pace| *pace = Pace::new(pace.countdown()));
        (self.paces, self.logs) = (paces, logs);
    }

    pub fn add_stream(&mut self, key: StreamKey, queue: Id) {
        self.streams_made = self.streams_made.wrapping_add(1);
        self.streams.entry(key).or_insert(Stream {
            number: self.streams_made,
            queue,
            ..Stream::default()
        });
    }

    pub fn countdown(&mut self, stratum: Stratum) -> &'static Countdown {
        let new = || Pace::new(system_heap::keep(Countdown::default()));
        self.paces.entry(stratum).or_insert_with(new).countdown()
    }

    /// The place of a log that no thread has.
    pub fn take_log(&mut self) -> usize {
        let index = self.logs.iter().position(|it| !it.is_taken).unwrap_or(self.logs.len());
        if index == self.logs.len() {
            let (words, destinations) = (system_heap::keep(Log::new()), system_heap::map());
            self.logs.push(ThreadLog { words, destinations, is_taken: false });
        }
        self.logs[index].is_taken = true;
        index
    }

    /// Enters the launches that took the quick way.
    #[inline]
    pub fn read_logs(&mut self) {
        let Self { logs, streams, entries, turn, .. } = self;
        for ThreadLog { words, destinations, .. } in logs {
            words.drain(|word| {
                let Some(to) = destinations.get(&(word as usize % ROUTES)) else { return };
                let Some(stream) = streams.get_mut(&to.stream) else { return to.flight.land() };
                *turn += 1;
                stream.latest_turn = *turn;
                let (Destination { stratum, flight, .. }, bytes) = (*to, word / ROUTES as u64);
                entries.push(Entry { turn: *turn, stream: stream.number, stratum, bytes, flight });
            });
        }
    }
}
