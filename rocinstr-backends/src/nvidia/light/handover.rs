//! Has CUPTI record the launches while the process is in another mode than `light` or `off`.
//!
//! Each launch is decided for on its own thread, so one of the two records it and never both.
//! CUPTI is put to rest only when no call that was left to it is in flight.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use rocinstr_core::clock;
use rocinstr_core::format::Mode;
use rocinstr_core::recorder;
use rocinstr_core::sync::lock;

use super::epoch;
use crate::nvidia::trace::{failure, graphs, subscriber, tracer};
use crate::process::Error;

/// How many calls CUPTI has.
static CALLS: Mutex<usize> = Mutex::new(0);
/// Changed with that locked.
static IS_AWAKE: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);
/// Why CUPTI has every launch, whatever the mode.
static GIVEN_WAY: OnceLock<&str> = OnceLock::new();

/// Held during a call that CUPTI records.
pub(super) struct Lent(());

impl Drop for Lent {
    fn drop(&mut self) {
        *lock(&CALLS) -= 1;
    }
}

#[inline]
pub(super) fn is_wanted(mode: Mode) -> bool {
    mode != Mode::Off && (mode != Mode::Light || GIVEN_WAY.get().is_some())
}

pub(super) fn is_awake() -> bool {
    IS_AWAKE.load(Relaxed)
}

/// Leaves every launch to CUPTI from now on.
pub(super) fn give_way(reason: &'static str) {
    GIVEN_WAY.get_or_init(|| reason);
    epoch::advance();
}

/// The same for the counters, whose listener must come after the tracer's.
pub(crate) fn give_way_to_counters() {
    if subscriber::is_wrapped() {
        give_way("hardware counters were asked for");
        drop(lend(true));
    }
}

/// `None` if CUPTI cannot have the call. Waking it needs the program's allocator, so `may_wake`
/// only in a call that no allocator makes.
#[cold]
pub(super) fn lend(may_wake: bool) -> Option<Lent> {
    if HAS_FAILED.load(Relaxed) || !may_wake && !is_awake() {
        return None;
    }
    let mut calls = lock(&CALLS);
    if !is_awake() {
        (may_wake && !HAS_FAILED.load(Relaxed)).then_some(())?;
        subscriber::quiet(wake).inspect_err(fail).ok()?;
        IS_AWAKE.store(true, Relaxed);
    }
    *calls += 1;
    Some(Lent(()))
}

fn wake() -> Result<(), Error> {
    static STARTED: OnceLock<Result<(), Error>> = OnceLock::new();
    STARTED.get_or_init(|| tracer::attach().and_then(|()| graphs::attach())).clone()?;
    tracer::rest(false)?;
    if let Some(reason) = GIVEN_WAY.get() {
        failure::note_instead_of_light(reason.to_string());
        failure::note_why_not_light();
    }
    Ok(())
}

fn fail(cause: &Error) {
    HAS_FAILED.store(true, Relaxed);
    let text = format!("CUDA work is timed by sample at most, and is in no timeline: {cause}");
    recorder::say(format_args!("{text}"));
    recorder::note("cuda", &text);
}

/// Sheds what can be shed of CUPTI's cost, once the mode no longer needs it.
pub(super) fn rest_if_unwanted() {
    // This also has a request obeyed where no thread reads the clock.
    if !is_wanted(recorder::mode(clock::now())) && is_awake() {
        let calls = lock(&CALLS);
        if *calls == 0 {
            IS_AWAKE.store(false, Relaxed);
            _ = tracer::rest(true).inspect_err(fail);
        }
    }
}
