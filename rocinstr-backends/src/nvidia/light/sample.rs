//! Putting one launch between events, with no other beside it.

use std::sync::MutexGuard;
use std::thread;
use std::time::{Duration, Instant};

use rocinstr_core::clock;
use rocinstr_core::recorder::Launch;

use super::books::{Books, Marker, Stratum, StreamKey};
use super::driver::Driver;
use super::functions::{Request, What};
use super::meter::Meter;
use super::stopwatch::{self, Conditions, Lap, MOST_LAPS, Stopwatch};
use crate::nvidia::sys::Handle;

/// Work that is longer is timed well enough with no gate, which would delay it.
const LONGEST_GATED_NS: f64 = 200e3;
/// The longest that threads which share a stream wait for each other, so that a sample has only
/// its own launch in it.
const LONGEST_HOLD: Duration = Duration::from_micros(100);

/// A lap that has begun.
pub(super) struct Sample {
    marker: Marker,
    context: Handle,
    has_begun: bool,
    called: Instant,
}

/// Lets other threads have the books.
#[cold]
pub(super) fn pause(meter: &'static Meter, books: MutexGuard<Books>) -> MutexGuard<'static, Books> {
    drop(books);
    thread::yield_now();
    meter.books()
}

impl Sample {
    /// With no request, the lap only shows when the stream's work so far has ended.
    #[cold]
    pub fn begin(
        meter: &'static Meter,
        mut books: MutexGuard<'static, Books>,
        key: StreamKey,
        request: Option<(&Request, Stratum)>,
        launch: &Launch,
    ) -> Option<Self> {
        let (driver, stopwatch, context) = (Driver::get(), books.stopwatch?, books.context);
        (!books.free_laps.is_empty() || books.laps_made < MOST_LAPS).then_some(())?;
        let mut outlook = None;
        if let Some((_, stratum)) = request {
            let Books { paces, budget, .. } = &mut *books;
            let pace = paces.get_mut(&stratum)?;
            outlook = pace.claim(budget, clock::raw_ns() as f64).then(|| pace.outlook())?;
        }
        let (free, index) = (books.free_laps.pop(), books.laps_made);
        books.laps_made += usize::from(free.is_none());
        let until = Instant::now() + LONGEST_HOLD;
        books.streams.get_mut(&key)?.held_until = Some(until);
        while books.streams.get(&key)?.launching > 1 && Instant::now() < until {
            books = pause(meter, books);
        }
        let stream = *books.streams.get(&key)?;
        let is_alone = || books.streams.iter().all(|(other, it)| *other == key || it.is_settled());
        let gate = match request.map(|it| it.0) {
            _ if driver.do_launches_block => Gate::Never,
            _ if outlook.is_some_and(|it| it.length_ns > LONGEST_GATED_NS) => Gate::Never,
            Some(Request { what: What::Kernel(_), .. }) => Gate::Always,
            Some(Request { may_block: false, .. }) if is_alone() => Gate::IfIdle,
            _ => Gate::Never,
        };
        drop(books);
        driver.within(context, || {
            let lap = free.or_else(|| stopwatch.new_lap(index).ok())?;
            let (is_gated, has_begun) = gate.begin(&stopwatch, lap, key.handle);
            let is_kernel = request.is_some_and(|it| matches!(it.0.what, What::Kernel(_)));
            let starts_last = is_kernel && !driver.do_launches_block;
            let marker = Marker {
                turn: 0,
                turn_before: stream.latest_turn,
                stream: stream.number,
                lap,
                launch: *launch,
                conditions: Conditions { is_gated, starts_last, ..Conditions::default() },
            };
            Some(Self { marker, context, has_begun, called: Instant::now() })
        })
    }

    /// Gives the lap back alone if the driver did not take its events.
    #[cold]
    pub fn end(self, key: StreamKey) -> Result<Marker, Lap> {
        let Self { marker: Marker { lap, conditions, .. }, .. } = self;
        let call_ns = self.called.elapsed().as_nanos() as f64;
        Driver::get().within(self.context, || {
            lap.end(key.handle).ok().filter(|()| self.has_begun).ok_or(lap)?;
            let was_ahead = !conditions.is_gated && !lap.has_begun();
            Ok(Marker {
                conditions: Conditions { call_ns, was_ahead, ..conditions },
                ..self.marker
            })
        })
    }
}

/// When a sample gets a gate. That is a kernel, so it needs room on the device, which a copy does
/// not. It must not come before a copy that a kernel which fills the device is waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Gate {
    Always,
    /// No other stream has work, so on an idle one it starts at once.
    IfIdle,
    Never,
}

impl Gate {
    /// Whether there is a gate, and whether all went well.
    fn begin(self, stopwatch: &Stopwatch, lap: Lap, stream: Handle) -> (bool, bool) {
        let is_gated =
            self == Self::Always || self == Self::IfIdle && stopwatch::is_idle(stream) == Ok(true);
        (is_gated, stopwatch.begin(lap, stream, is_gated).is_ok())
    }
}
