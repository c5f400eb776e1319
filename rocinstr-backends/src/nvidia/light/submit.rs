//! What happens on the program's threads: launches are counted and some are timed, and a wait that
//! returns shows that work has ended.

use std::sync::MutexGuard;
use std::thread;
use std::time::{Duration, Instant};

use rocinstr_core::clock;
use rocinstr_core::format::{Id, Lost};
use rocinstr_core::recorder::{self, Flight, Launch};

use super::driver::Driver;
use super::functions::{Request, What};
use super::meter::{self, Books, Entry, Marker, Meter, Stratum, StreamKey};
use super::stopwatch::{self, Conditions, Lap, MOST_LAPS, Stopwatch};
use crate::nvidia::sys::{self, Handle, Status};
use crate::nvidia::trace::{catalog, records};

/// Work that is longer is timed well enough with no gate, which would delay it.
const LONGEST_GATED_NS: f64 = 200e3;
/// The longest that threads which share a stream wait for each other, so that a sample has only
/// its own launch in it.
const LONGEST_HOLD: Duration = Duration::from_micros(100);

/// A launch whose call is in flight.
pub(super) struct Submission {
    meter: &'static Meter,
    key: StreamKey,
    stratum: Stratum,
    bytes: u64,
    flight: Option<Flight>,
    /// The stream's latest turn before the call, if its return shows that the work has ended.
    awaited_after: Option<u64>,
}

/// A lap that has begun.
pub(super) struct Sample {
    marker: Marker,
    context: Handle,
    has_begun: bool,
    called: Instant,
}

impl Submission {
    /// Counts a launch on a stream that is not capturing, and begins `sample` if one is due.
    #[inline]
    pub fn begin(
        request: &Request,
        key: StreamKey,
        launch: &Launch,
        sample: &mut Option<Sample>,
    ) -> Option<Self> {
        let operation = match request.what {
            What::Kernel(kernel) => catalog::kernel_of((kernel as u64, 0), || {
                let driver = Driver::get();
                driver.within(driver.current(), || driver.load_kernel(kernel))
            }),
            What::Graph => catalog::graph(),
            What::Copy(direction) => records::copy(direction),
            What::Fill => records::fill(),
        };
        let (meter, mut books) = Meter::of_stream(key)?;
        let mut stream = books.streams.get_mut(&key)?;
        while let Some(until) = stream.held_until {
            stream.held_until = Some(until).filter(|until| Instant::now() < *until);
            books = pause(meter, books);
            stream = books.streams.get_mut(&key)?;
        }
        stream.launching += 1;
        let awaited_after = request.is_awaited.then_some(stream.latest_turn);
        let (queue, stratum) =
            (stream.queue, (launch.record().node, operation.unwrap_or_default(), request.class));
        let is_due = books.paces.entry(stratum).or_default().is_due();
        if is_due {
            *sample = Sample::begin(meter, books, key, Some((request, stratum)), launch);
        } else {
            drop(books);
        }
        let operation = operation.filter(|_| queue != Id::default());
        let flight = operation.and_then(|it| recorder::take_off(Some(*launch), it, queue));
        Some(Self { meter, key, stratum, bytes: request.bytes, flight, awaited_after })
    }

    #[inline]
    pub fn end(self, sample: Option<Sample>, status: Status) {
        let Self { meter, key, stratum, bytes, flight, awaited_after } = self;
        let marker = sample.map(|it| it.end(key));
        let mut locked = meter.books();
        let books = &mut *locked;
        let Some(stream) = books.streams.get_mut(&key) else { return recorder::land(flight) };
        stream.launching = stream.launching.saturating_sub(1);
        let turn = books.turn + 1;
        if let Some(marker) = marker {
            stream.held_until = None;
            let is_disturbed =
                stream.launching > 0 || marker.is_ok_and(|it| it.turn_before != stream.latest_turn);
            match marker {
                Ok(it) => books.markers.push(Marker {
                    turn,
                    conditions: Conditions { is_disturbed, ..it.conditions },
                    ..it
                }),
                Err(lap) => books.free_laps.push(lap),
            }
        }
        if awaited_after == Some(stream.latest_turn) && status == sys::SUCCESS {
            stream.ended_turn = turn;
        }
        (books.turn, stream.latest_turn) = (turn, turn);
        match flight {
            _ if status != sys::SUCCESS => recorder::land(flight),
            Some(flight) => {
                books.entries.push(Entry { turn, stream: stream.number, stratum, bytes, flight })
            }
            None => recorder::lose(Lost::WorkWithoutRoom, 1),
        }
    }
}

/// Lets other threads have the books.
#[cold]
fn pause(meter: &'static Meter, books: MutexGuard<Books>) -> MutexGuard<'static, Books> {
    drop(books);
    thread::yield_now();
    meter.books()
}

impl Sample {
    /// With no request, the lap only shows when the stream's work so far has ended.
    #[cold]
    fn begin(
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
    fn end(self, key: StreamKey) -> Result<Marker, Lap> {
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

/// Forgets a stream that is about to be destroyed. Its work goes on, so a lap shows when it ends.
pub(super) fn close(key: StreamKey) {
    let Some(meter) = meter::all().find(|it| it.books().streams.contains_key(&key)) else { return };
    let is_capturing = Driver::get().is_capturing(key.handle);
    let books = meter.books();
    let is_needed = !is_capturing && books.streams.get(&key).is_some_and(|it| !it.is_settled());
    let sample = is_needed.then(|| Sample::begin(meter, books, key, None, &Launch::default()));
    let marker = sample.flatten().and_then(|it| it.end(key).ok());
    let mut books = meter.books();
    let Some(mut stream) = books.streams.remove(&key) else { return };
    match marker {
        Some(marker) => {
            books.turn += 1;
            stream.latest_turn = books.turn;
            books.markers.push(Marker { turn: stream.latest_turn, ..marker });
        }
        None => stream.ended_turn = stream.latest_turn,
    }
    books.streams.insert(StreamKey { handle: 0, owner: stream.number as usize }, stream);
}

/// A call that waits for one stream, or for all of a context's.
pub(super) struct Wait {
    meter: &'static Meter,
    key: Option<StreamKey>,
    turn: u64,
}

impl Wait {
    pub fn for_stream(key: StreamKey) -> Option<Self> {
        let (meter, mut books) = Meter::of_stream(key)?;
        books.streams.get_mut(&key)?.waiting += 1;
        Some(Self { meter, key: Some(key), turn: books.turn })
    }

    pub fn for_context(context: Handle) -> Option<Self> {
        let meter = Meter::of_context(context)?;
        Some(Self { meter, key: None, turn: meter.books().turn })
    }

    pub fn end(self, status: Status) {
        let turn = if status == sys::SUCCESS { self.turn } else { 0 };
        let streams = &mut self.meter.books().streams;
        match self.key {
            Some(key) => streams.get_mut(&key).into_iter().for_each(|stream| {
                stream.waiting = stream.waiting.saturating_sub(1);
                stream.reach(turn);
            }),
            None => streams.values_mut().for_each(|stream| stream.reach(turn)),
        }
    }
}
