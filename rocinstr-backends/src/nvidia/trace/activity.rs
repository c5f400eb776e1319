//! CUPTI's activity buffers: handing them out, and getting them back soon enough that a kill
//! loses little.

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{iter, ptr};

use rocinstr_core::clock::{self, Reading};
use rocinstr_core::format::Lost;
use rocinstr_core::hooks::Hooks;
use rocinstr_core::recorder;

use super::correlate::{Correlator, Tally, correlator};
use super::flusher::Flusher;
use super::inbox::{self, Message};
use super::peek::RECORD_BYTES;
use super::trace_setting::Extent;
use super::{buffers, catalog, subscriber};
use crate::nvidia::{libraries, sys};
use crate::process::Error;

const COPY_KINDS: [u32; 3] =
    [sys::ACTIVITY_KIND_MEMCPY, sys::ACTIVITY_KIND_MEMCPY2, sys::ACTIVITY_KIND_MEMSET];
/// How often CUPTI's worker looks for full buffers. Left to itself it is woken by the launching
/// thread, which costs each launch about 0.1 µs.
const WORKER_PERIOD_MS: u32 = 50;
const ROUND: Duration = Duration::from_millis(125);
/// CUPTI's messages that the report shows.
const MOST_MESSAGES: usize = 8;

/// CUPTI keeps a buffer until all the work in it has ended, so one holds about this much.
const BUFFER_WORK_NS: f64 = 250e6;
const FEWEST_RECORDS: usize = 8;
const MOST_RECORDS: usize = buffers::FULL_BYTES / RECORD_BYTES;

/// Called on the flusher's thread before each of its flushes.
pub(crate) static BEFORE_FLUSH: Hooks<fn()> = Hooks::new();
static FLUSHER: Flusher = Flusher::new(Lost::CuptiLastFlush, "CUPTI");
static RUNNING: AtomicBool = AtomicBool::new(false);
static STARTED: OnceLock<Reading> = OnceLock::new();
static BUFFER_RECORDS: AtomicUsize = AtomicUsize::new(FEWEST_RECORDS);

pub(crate) fn start() -> Result<(), Error> {
    extern "C" fn now() -> u64 {
        clock::now().0
    }
    let cupti = &libraries::cupti()?.functions;
    let started = STARTED.get_or_init(Reading::now).ticks;
    catalog::prepare();
    let (key, mut yes, mut version) = (sys::ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 1u8, 0);
    // SAFETY: each attribute is one byte, `give_buffer` does zero, and the callbacks stay loaded.
    unsafe {
        cupti.cuptiGetVersion(&mut version);
        let status = cupti.cuptiActivitySetAttribute(key, &mut 1, (&raw mut yes).cast());
        cupti.check("cuptiActivitySetAttribute", status)?;
        // Times kept in the device's memory are lost in a fault, and with them which kernel failed.
        // Confidential computing refuses this.
        let key = sys::ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED;
        cupti.cuptiActivitySetAttribute(key, &mut 1, (&raw mut yes).cast());
        // CUPTI maps the device's timestamps onto this clock.
        let status = cupti.cuptiActivityRegisterTimestampCallback(now);
        cupti.check("cuptiActivityRegisterTimestampCallback", status)?;
        let status = cupti.cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
        cupti.check("cuptiActivityRegisterCallbacks", status)?;
        cupti
            .check("cuptiActivityFlushPeriod", cupti.cuptiActivityFlushPeriod(WORKER_PERIOD_MS))?;
    }
    trace_work(true)?;
    correlator().set_clock(started, (1e9 / tick_ns()) as u64);
    let mut rounds = Rounds::default();
    FLUSHER.start(ROUND, move || rounds.next(), last_round)?;
    RUNNING.store(true, Relaxed);
    recorder::debug(format_args!("tracing CUDA through CUPTI {version}"));
    Ok(())
}

/// For a replay, which needs kernel times whether or not the tracer is attached.
#[cfg(feature = "replay")]
pub(crate) fn start_alone() -> Result<(), Error> {
    static ALONE: OnceLock<Result<(), Error>> = OnceLock::new();
    let start_once = || if is_running() { Ok(()) } else { start().map(|()| stop_at_exit()) };
    ALONE.get_or_init(start_once).clone()
}

/// The length of a tick of the records' timestamps.
pub(crate) fn tick_ns() -> f64 {
    STARTED.get().map_or(1.0, |&start| Reading::now().tick_ns_since(start))
}

/// Whether device work is being recorded.
pub(crate) fn is_running() -> bool {
    RUNNING.load(Relaxed) && !subscriber::is_forked()
}

/// Switches the timing of kernels, on all threads. It adds instructions that counters would see.
pub(crate) fn trace_kernels(on: bool) -> Result<(), Error> {
    if is_running() { switch(sys::ACTIVITY_KIND_CONCURRENT_KERNEL, on) } else { Ok(()) }
}

/// Switches the timing of all the work that is recorded.
pub(super) fn trace_work(on: bool) -> Result<(), Error> {
    switch(sys::ACTIVITY_KIND_CONCURRENT_KERNEL, on)?;
    COPY_KINDS
        .into_iter()
        .filter(|_| Extent::current().copies)
        .try_for_each(|kind| switch(kind, on))
}

fn switch(kind: u32, on: bool) -> Result<(), Error> {
    let cupti = &libraries::cupti()?.functions;
    // SAFETY: neither call takes a pointer.
    let status = unsafe {
        if on { cupti.cuptiActivityEnable(kind) } else { cupti.cuptiActivityDisable(kind) }
    };
    cupti.check(if on { "cuptiActivityEnable" } else { "cuptiActivityDisable" }, status)
}

/// Records every buffer whose work has ended. It does not wait for the device.
pub(crate) fn flush() {
    if let Some(cupti) = libraries::cupti().ok().filter(|_| is_running()) {
        // SAFETY: the call takes no pointer.
        unsafe { cupti.functions.cuptiActivityFlushAll(0) };
    }
}

/// Takes every buffer back. Work that has not ended will never be timed, and goes to `then`.
pub(super) fn flush_everything(then: impl FnOnce(&mut Correlator)) {
    correlator().begin_forced_flush();
    if let Some(cupti) = libraries::cupti().ok().filter(|_| is_running()) {
        // SAFETY: the call takes no pointer.
        unsafe { cupti.functions.cuptiActivityFlushAll(sys::ACTIVITY_FLAG_FLUSH_FORCED) };
    }
    then(&mut correlator());
}

/// What the flusher remembers from one round to the next.
#[derive(Default)]
struct Rounds {
    has_rested: bool,
    turn: u64,
    oldest_buffer: Option<u64>,
}

impl Rounds {
    fn next(&mut self) {
        if !is_running() {
            return correlator().give_up();
        }
        let (turn, has_buffers) = {
            let correlator = correlator();
            (correlator.turn(), correlator.oldest_buffer().is_some())
        };
        let is_quiet = std::mem::replace(&mut self.turn, turn) == turn;
        // A flush slows the launches after it, so a busy program gets one every other round.
        self.has_rested = !(self.has_rested || is_quiet && has_buffers);
        if self.has_rested {
            return;
        }
        BEFORE_FLUSH.each(|hook| hook());
        flush();
        let mut correlator = correlator();
        let oldest = correlator.oldest_buffer();
        let is_stalled = std::mem::replace(&mut self.oldest_buffer, oldest) == oldest || is_quiet;
        let is_whole = is_stalled && look(&mut correlator);
        correlator.sweep(is_whole, false);
    }
}

fn look(correlator: &mut Correlator) -> bool {
    libraries::cupti().is_ok_and(|cupti| is_running() && correlator.look(&cupti.functions))
}

fn last_round() {
    if !is_running() {
        return correlator().give_up();
    }
    BEFORE_FLUSH.each(|hook| hook());
    flush_everything(|correlator| {
        // A profiler that has taken CUPTI over gives none of our buffers back.
        look(correlator);
        correlator.end_last_flush();
        correlator.sweep(true, true);
    });
}

/// One of CUPTI's own errors or warnings. After a fatal one it has shut itself down, and any call
/// would start it again.
pub(super) fn hear(is_fatal: bool, message: &CStr) {
    static HEARD: AtomicUsize = AtomicUsize::new(0);
    let message = message.to_str().unwrap_or_default();
    if is_fatal && RUNNING.swap(false, Relaxed) {
        recorder::say(format_args!(
            "CUPTI has given up, so no more CUDA work is recorded: {message}"
        ));
        recorder::lose(Lost::CuptiGaveUp, 1);
    }
    if is_fatal || HEARD.fetch_add(1, Relaxed) < MOST_MESSAGES {
        recorder::note("cupti", message);
    }
}

/// Call it once CUDA runs: the driver's and CUPTI's own exit handlers then come after this one.
pub(crate) fn stop_at_exit() {
    extern "C" fn at_exit() {
        recorder::guard(stop);
    }
    // SAFETY: the handler takes nothing, and the C library runs it before unloading this code.
    unsafe { libc::atexit(at_exit) };
}

/// Records what has finished. What has not stays in flight.
pub(crate) fn stop() {
    if !subscriber::is_forked() {
        FLUSHER.stop();
        RUNNING.store(false, Relaxed);
    }
}

unsafe extern "C" fn give_buffer(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let bytes = BUFFER_RECORDS.load(Relaxed) * RECORD_BYTES;
    let lend = || {
        let buffer = Some(buffers::take(bytes)).filter(|buffer| !buffer.is_null())?;
        inbox::send(Message::Buffer { address: buffer.expose_provenance(), bytes });
        Some(buffer)
    };
    // SAFETY: CUPTI passes valid pointers. It takes a null buffer as a refusal, and counts the
    // records that it then drops.
    unsafe {
        *buffer = recorder::guard(lend).flatten().unwrap_or_default();
        *size = if (*buffer).is_null() { 0 } else { bytes };
        *most_records = 0;
    }
}

unsafe extern "C" fn take_buffer(
    context: sys::Context,
    stream: u32,
    buffer: *mut u8,
    size: usize,
    used: usize,
) {
    let (Ok(cupti), false) = (libraries::cupti(), buffer.is_null()) else { return };
    let cupti = &cupti.functions;
    recorder::guard(|| {
        let mut record = ptr::null_mut();
        // SAFETY: CUPTI filled `used` bytes of the buffer, which outlives its records' use.
        let next = || unsafe {
            match cupti.cuptiActivityGetNextRecord(buffer, used, &mut record) {
                sys::SUCCESS => return Some(sys::Record::at(record)),
                sys::ERROR_MAX_LIMIT_REACHED => {}
                _ => recorder::lose(Lost::CuptiBufferCut, 1),
            }
            None
        };
        let tally = correlator().enter_buffer(buffer.addr(), iter::from_fn(next));
        if let Some(records) = records_for_next_buffer(tally, tick_ns()) {
            BUFFER_RECORDS.store(records, Relaxed);
        }
        let mut dropped = 0;
        // SAFETY: the context and stream are CUPTI's own, and the pointer is valid.
        unsafe { cupti.cuptiActivityGetNumDroppedRecords(context, stream, &mut dropped) };
        if dropped > 0 {
            correlator().count_dropped(dropped as u64);
        }
    });
    // SAFETY: `give_buffer` took it with this size, and CUPTI is done with it.
    recorder::guard(|| unsafe { buffers::put_back(buffer, size) });
}

/// Buffers grow only while they fill with short work, and shrink at once.
fn records_for_next_buffer(last: Tally, tick_ns: f64) -> Option<usize> {
    let mean_ns = last.busy_ticks.checked_div(last.records)? as f64 * tick_ns;
    let fitting = (BUFFER_WORK_NS / mean_ns) as usize;
    Some(fitting.min(4 * last.records as usize).clamp(FEWEST_RECORDS, MOST_RECORDS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_follow_the_length_of_the_work() {
        let next = |records, each_ns: u64| {
            records_for_next_buffer(Tally { records, busy_ticks: 2 * records * each_ns }, 0.5)
        };
        assert_eq!(next(0, 0), None);
        assert_eq!(next(1, 1_000), Some(FEWEST_RECORDS));
        assert_eq!(next(9, 0), Some(36));
        assert_eq!(next(500, 1_000), Some(MOST_RECORDS));
        assert_eq!(next(500, 10_000_000), Some(25));
        assert_eq!(next(500, 5_000_000_000), Some(FEWEST_RECORDS));
    }
}
