//! The quick way for a launch that is like an earlier one of its thread, and is not to be timed.
//!
//! It takes no lock and reads no clock. The thread remembers a *route* for such launches, and for
//! each pushes one word to a log, which whoever next has the books enters in them.

use std::cell::RefCell;
use std::hash::BuildHasher;

use rocinstr_core::recorder::{self, Flight, guard};
use rustc_hash::FxBuildHasher;

use super::books::{Books, Destination, Log, ROUTES, StreamKey};
use super::driver::Driver;
use super::epoch;
use super::functions::{Arguments, Request, Target, What};
use super::meter::Meter;
use crate::gpu::estimate::Countdown;
use crate::nvidia::sys::{self, Handle, Status};
use crate::nvidia::trace::subscriber::quiet;
use crate::process::fork::Birthplace;
use crate::process::system_heap::{self, List};

/// All that makes two launches alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    what: u64,
    stream: Handle,
    place: usize,
    class_and_epoch: u64,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Route {
    key: Key,
    /// For a default stream, the context that must be current; else 0.
    context: Handle,
    log: &'static Log,
    countdown: &'static Countdown,
    flight: Flight,
}

struct Routes {
    /// Empty until there is one.
    slots: List<Option<Route>>,
    /// The thread's log in each meter, by its place in the books.
    logs: List<(&'static Meter, usize, Birthplace)>,
}

thread_local! {
    static ROUTES_HERE: RefCell<Routes> =
        const { RefCell::new(Routes { slots: system_heap::list(), logs: system_heap::list() }) };
}

impl Drop for Routes {
    fn drop(&mut self) {
        let own = self.logs.iter().filter(|(.., birthplace)| birthplace.is_here());
        own.for_each(|(meter, index, _)| meter.books().logs[*index].is_taken = false);
    }
}

impl Key {
    /// `None` unless the mode is `light` and the thread is recording.
    #[inline(always)]
    pub fn of(request: &Request, stream: StreamKey) -> Option<Self> {
        // No handle is as low as these.
        let what = match request.what {
            What::Kernel(kernel) => kernel as u64,
            What::Graph => 1,
            What::Fill => 2,
            What::Copy(direction) => 3 + u64::from(direction),
        };
        let class_and_epoch = epoch::current() << 8 | u64::from(request.class);
        Some(Self { what, stream: stream.handle, place: recorder::light_place()?, class_and_epoch })
    }

    /// Where its route may be. With one slot each, two of a model's few dozen kinds of launch would
    /// usually evict each other at every step.
    #[inline]
    fn slots(self) -> [usize; 2] {
        let lasting = Self { class_and_epoch: self.class_and_epoch & 0xff, ..self };
        let first = FxBuildHasher.hash_one(lasting) as usize % ROUTES;
        [first, first ^ 1]
    }

    #[inline(always)]
    fn route_in(self, slot: usize) -> Option<(usize, Route)> {
        let find = |routes: &RefCell<Routes>| *routes.try_borrow().ok()?.slots.get(slot)?;
        Some((slot, ROUTES_HERE.try_with(find).ok()?.filter(|it| it.key == self)?))
    }

    fn epoch(self) -> u64 {
        self.class_and_epoch >> 8
    }

    /// Lets later launches with this key take the quick way. The thread's log must be empty.
    pub fn add_route(self, meter: &'static Meter, books: &mut Books, to: Destination) {
        let Some(pace) = books.paces.get(&to.stratum) else { return };
        let (countdown, context) =
            (pace.countdown(), if to.stream.is_default() { books.context } else { 0 });
        let _ = ROUTES_HERE.try_with(|routes| {
            let Routes { slots, logs } = &mut *routes.borrow_mut();
            let known = logs.iter().find(|it| it.0.index == meter.index).map(|it| it.1);
            let index = known.unwrap_or_else(|| books.take_log());
            logs.extend(known.is_none().then(|| (meter, index, Birthplace::here())));
            let log = &mut books.logs[index];
            slots.resize(ROUTES, None);
            let is_rival = |it: Route| it.key != self && it.key.epoch() == self.epoch();
            let [first, second] = self.slots();
            let slot = if slots[first].is_some_and(is_rival) { second } else { first };
            log.destinations.insert(slot, to);
            slots[slot] =
                Some(Route { key: self, context, log: log.words, countdown, flight: to.flight });
        });
    }
}

/// A launch on the quick way, whose call is in flight.
pub(super) struct Shortcut {
    log: &'static Log,
    word: u64,
    flight: Flight,
}

impl Shortcut {
    /// Counts the launch, if it has a route and no sample is due.
    #[inline(always)]
    pub fn take(key: Key, bytes: u64) -> Option<Self> {
        let (slot, Route { context, log, countdown, flight, .. }) =
            key.slots().into_iter().find_map(|slot| key.route_in(slot))?;
        let word = bytes.checked_mul(ROUTES as u64)? + slot as u64;
        let is_open = context == 0 || context == Driver::get().current();
        (is_open && log.has_room() && countdown.skip()).then(|| {
            flight.take_off_again();
            Self { log, word, flight }
        })
    }

    /// Makes the call, quietly so that CUPTI passes over it.
    #[inline(always)]
    pub fn follow(self, real: Target, arguments: &Arguments) -> Status {
        let status = quiet(|| real.call(arguments));
        if status == sys::SUCCESS {
            self.log.push(self.word);
        } else {
            std::hint::cold_path();
            guard(|| recorder::land(Some(self.flight)));
        }
        status
    }
}
