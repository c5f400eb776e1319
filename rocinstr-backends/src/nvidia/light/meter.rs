//! Finding a stream's context, and setting a context up.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use rocinstr_core::sync::lock;

use super::books::{Books, StreamKey};
use super::driver::Driver;
use super::handover;
use super::stopwatch::{self, MOST_LAPS, Stopwatch, Words};
use crate::nvidia::sys::{Handle, SUCCESS};
use crate::nvidia::trace::catalog;
use crate::process::system_heap::{self, List};

/// One context's place, which a later context takes over.
pub(super) struct Meter {
    /// Its place among all.
    pub index: usize,
    books: Mutex<Books>,
    words: &'static [Words; MOST_LAPS],
}

static METERS: Mutex<List<&'static Meter>> = Mutex::new(system_heap::list());

thread_local!(static LATEST: Cell<Option<&'static Meter>> = const { Cell::new(None) });

pub(super) fn all() -> impl Iterator<Item = &'static Meter> {
    (0..).map_while(|index| lock(&METERS).get(index).copied())
}

impl Meter {
    /// With every launch entered whose call has returned.
    #[inline]
    pub fn books(&self) -> MutexGuard<'_, Books> {
        let mut books = lock(&self.books);
        books.read_logs();
        books
    }

    /// The meter of a stream that is not capturing, with the stream in its books.
    #[inline]
    pub fn of_stream(key: StreamKey) -> Option<(&'static Self, MutexGuard<'static, Books>)> {
        // A default stream is the current context's.
        let current = key.is_default().then(|| Driver::get().current());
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
        books.add_stream(key, queue);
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
        meters.push(system_heap::keep(meter));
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
