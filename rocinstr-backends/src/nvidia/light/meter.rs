//! Each context's books, which launching threads write and the collector reads.
//!
//! The driver is never called with the books locked: a call can block for as long as a kernel
//! hangs, and the collector must then still get in.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use allocator_api2::alloc::System;
use allocator_api2::boxed::Box;
use rocinstr_core::format::Id;
use rocinstr_core::recorder::{Flight, Launch};
use rocinstr_core::sync::lock;

use super::driver::Driver;
use super::handover;
use super::stopwatch::{self, Conditions, Lap, MOST_LAPS, Stopwatch, Words};
use crate::gpu::estimate::{Budget, Pace};
use crate::nvidia::sys::light::STREAM_LEGACY;
use crate::nvidia::sys::{Handle, STREAM_PER_THREAD, SUCCESS};
use crate::nvidia::trace::catalog;
use crate::process::system_heap::{self, List, Map};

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
    pub entries: List<Entry>,
    pub markers: List<Marker>,
    pub free_laps: List<Lap>,
    pub laps_made: usize,
    streams_made: u32,
}

/// One context's place, which a later context takes over.
pub(super) struct Meter {
    /// Its place among all.
    pub index: usize,
    books: Mutex<Books>,
    words: &'static [Words; MOST_LAPS],
}

static METERS: Mutex<List<&'static Meter>> = Mutex::new(system_heap::list());

thread_local!(static LATEST: Cell<Option<&'static Meter>> = const { Cell::new(None) });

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
            entries: system_heap::list(),
            markers: system_heap::list(),
            free_laps: system_heap::list(),
            laps_made: 0,
            streams_made: 0,
        }
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static Meter> {
    (0..).map_while(|index| lock(&METERS).get(index).copied())
}

impl Meter {
    #[inline]
    pub fn books(&self) -> MutexGuard<'_, Books> {
        lock(&self.books)
    }

    /// The meter of a stream that is not capturing, with the stream in its books.
    #[inline]
    pub fn of_stream(key: StreamKey) -> Option<(&'static Self, MutexGuard<'static, Books>)> {
        // A default stream is the current context's.
        let current = (key.handle <= STREAM_PER_THREAD as Handle).then(|| Driver::get().current());
        if let Some(meter) = LATEST.get() {
            let books = meter.books();
            if current.is_none_or(|it| it == books.context) && books.streams.contains_key(&key) {
                return Some((meter, books));
            }
        }
        Self::find_stream(key)
    }

    #[cold]
    fn find_stream(key: StreamKey) -> Option<(&'static Self, MutexGuard<'static, Books>)> {
        let (driver, mut context, mut id) = (Driver::get(), 0, 0);
        // SAFETY: the pointer is valid, and the program has just given the driver this stream.
        (unsafe { driver.timing.cuStreamGetCtx(key.handle, &mut context) } == SUCCESS)
            .then_some(())?;
        let meter = Self::of_context(context)?;
        LATEST.set(Some(meter));
        let books = meter.books();
        books.stopwatch?;
        if books.streams.contains_key(&key) {
            return Some((meter, books));
        }
        let ordinal = books.ordinal;
        drop(books);
        // SAFETY: as above. The call would end a capture, so that is ruled out first.
        let is_known = !driver.is_capturing(key.handle)
            && unsafe { driver.timing.cuStreamGetId(key.handle, &mut id) } == SUCCESS;
        let queue = is_known.then(|| catalog::queue(ordinal, id as u32).unwrap_or_default())?;
        let mut books = meter.books();
        books.streams_made = books.streams_made.wrapping_add(1);
        let stream = Stream { number: books.streams_made, queue, ..Stream::default() };
        books.streams.entry(key).or_insert(stream);
        Some((meter, books))
    }

    /// Sets a context up at its first call, before it has any work.
    pub fn of_context(context: Handle) -> Option<&'static Self> {
        static OPENING: Mutex<()> = Mutex::new(());
        let holding = |context| all().find(|meter| meter.books().context == context);
        (context != 0).then_some(())?;
        holding(context).or_else(|| {
            let _turn = lock(&OPENING);
            holding(context).or_else(|| Some(holding(0).or_else(Self::add)?.open(context)))
        })
    }

    /// Sets the thread's context up, unless it is the one that this thread used last.
    pub fn prepare_current() {
        let current = Driver::get().current();
        if LATEST.get().is_none_or(|meter| meter.books().context != current) {
            LATEST.set(Self::of_context(current));
        }
    }

    fn add() -> Option<&'static Self> {
        let (mut meters, books) = (lock(&METERS), Mutex::new(Books::new()));
        let meter = Self { index: meters.len(), books, words: stopwatch::map_words()? };
        meters.push(Box::leak(Box::new_in(meter, System)));
        meters.last().copied()
    }

    fn open(&'static self, context: Handle) -> &'static Self {
        let (driver, mut ordinal) = (Driver::get(), 0);
        let opened = driver.within(context, || {
            // SAFETY: the pointer is valid.
            unsafe { driver.base.cuCtxGetDevice(&mut ordinal) };
            Stopwatch::new(self.words)
        });
        let mut books = self.books();
        (books.context, books.ordinal, books.laps_made) = (context, ordinal as u32, 1);
        match opened {
            Ok((stopwatch, lap)) => {
                books.stopwatch = Some(stopwatch);
                books.free_laps.push(lap);
            }
            Err(_) => handover::give_way("the driver did not take the kernel that times a sample"),
        }
        self
    }
}
