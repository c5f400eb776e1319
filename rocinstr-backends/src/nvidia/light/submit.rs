//! The long way for a launch, under the lock of its context's books; and the waits and the ends of
//! streams, which show that work has ended.

use std::time::Instant;

use rocinstr_core::format::{Id, Lost};
use rocinstr_core::recorder::{self, Flight, Launch};

use super::books::{Destination, Entry, Marker, Stratum, StreamKey};
use super::driver::Driver;
use super::epoch;
use super::functions::{Request, What};
use super::meter::{self, Meter};
use super::sample::{Sample, pause};
use super::shortcut::Key;
use super::stopwatch::Conditions;
use crate::gpu::estimate::Pace;
use crate::nvidia::sys::{self, Handle, Status};
use crate::nvidia::trace::{catalog, records};

/// A stream that one thread has launched on this many times in a row is taken to be its alone.
/// Where threads share one, each launch must be known of as it is made.
const SOLE_USE: u32 = 16;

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

impl Submission {
    /// Counts a launch on a stream that is not capturing, and begins `sample` if one is due.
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
        if stream.user.0 != launch.tid {
            if stream.user.1 >= SOLE_USE {
                epoch::advance();
            }
            stream.user = (launch.tid, 0);
        }
        stream.user.1 = stream.user.1.saturating_add(1);
        let awaited_after = request.is_awaited.then_some(stream.latest_turn);
        let (queue, stratum) =
            (stream.queue, (launch.record().node, operation.unwrap_or_default(), request.class));
        if !books.countdown(stratum).skip() {
            *sample = Sample::begin(meter, books, key, Some((request, stratum)), launch);
        } else {
            drop(books);
        }
        let operation = operation.filter(|_| queue != Id::default());
        let flight = operation.and_then(|it| recorder::take_off(Some(*launch), it, queue));
        Some(Self { meter, key, stratum, bytes: request.bytes, flight, awaited_after })
    }

    /// With a `route`, launches like this one may take the quick way from now on.
    pub fn end(self, sample: Option<Sample>, route: Option<Key>, status: Status) {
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
            if marker.is_ok_and(|it| it.lap.has_gate_given_up()) {
                books.paces.entry(stratum).and_modify(Pace::retry);
            }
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
                books.entries.push(Entry { turn, stream: stream.number, stratum, bytes, flight });
                let is_sole_user = stream.user.1 >= SOLE_USE && stream.launching == 0;
                if let Some(route) = route.filter(|_| is_sole_user) {
                    route.add_route(meter, books, Destination { stream: key, stratum, flight });
                }
            }
            None => recorder::lose(Lost::WorkWithoutRoom, 1),
        }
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
