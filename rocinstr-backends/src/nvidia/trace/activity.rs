//! CUPTI's activity buffers: handing them out, and getting them back soon enough that a kill
//! loses little.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{iter, ptr, thread};

use rocinstr_core::clock::{self, Reading};
use rocinstr_core::format::Lost;
use rocinstr_core::hooks::Hooks;
use rocinstr_core::recorder;

use super::correlate::{self, Tally};
use super::subscriber::{self, quiet};
use super::trace_setting::Extent;
use super::{buffers, catalog};
use crate::nvidia::libraries;
use crate::nvidia::sys::{self, Cupti};
use crate::process::Error;
use crate::process::signal_mask;

const COPY_KINDS: [u32; 3] =
    [sys::ACTIVITY_KIND_MEMCPY, sys::ACTIVITY_KIND_MEMCPY2, sys::ACTIVITY_KIND_MEMSET];
/// How often CUPTI's worker looks for full buffers. Left to itself it is woken by the launching
/// thread, which costs each launch about 0.1 µs.
const WORKER_PERIOD_MS: u32 = 50;
/// How often buffers that are not full are asked for.
const FLUSH_PERIOD: Duration = Duration::from_millis(250);
const LONGEST_LAST_FLUSH: Duration = Duration::from_secs(5);

/// CUPTI keeps a buffer until all the work in it has ended, so one holds about this much.
const BUFFER_WORK_NS: f64 = 250e6;
/// Room for any one record: a kernel's takes 216 bytes in CUDA 13.0.
const RECORD_BYTES: usize = 256;
const FEWEST_RECORDS: usize = 8;
const MOST_RECORDS: usize = buffers::FULL_BYTES / RECORD_BYTES;

/// Called on the flusher's thread before each of its flushes.
pub(crate) static BEFORE_FLUSH: Hooks<fn()> = Hooks::new();
static RUNNING: AtomicBool = AtomicBool::new(false);
static STARTED: OnceLock<Reading> = OnceLock::new();
static BUFFER_RECORDS: AtomicUsize = AtomicUsize::new(FEWEST_RECORDS);
/// Dropping the sender asks the flusher for its last flush, and it drops its own when done.
static FLUSHER: Mutex<Option<(Sender<()>, Receiver<()>)>> = Mutex::new(None);

pub(crate) fn start() -> Result<(), Error> {
    extern "C" fn now() -> u64 {
        clock::now().0
    }
    let cupti = &libraries::cupti()?.functions;
    STARTED.get_or_init(Reading::now);
    catalog::prepare();
    let (key, mut yes, mut version) = (sys::ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 1u8, 0);
    // SAFETY: the attribute is one byte, `give_buffer` does zero, and the callbacks stay loaded.
    unsafe {
        cupti.cuptiGetVersion(&mut version);
        let status = cupti.cuptiActivitySetAttribute(key, &mut 1, (&raw mut yes).cast());
        cupti.check("cuptiActivitySetAttribute", status)?;
        // CUPTI maps the device's timestamps onto this clock.
        let status = cupti.cuptiActivityRegisterTimestampCallback(now);
        cupti.check("cuptiActivityRegisterTimestampCallback", status)?;
        let status = cupti.cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
        cupti.check("cuptiActivityRegisterCallbacks", status)?;
        cupti
            .check("cuptiActivityFlushPeriod", cupti.cuptiActivityFlushPeriod(WORKER_PERIOD_MS))?;
    }
    switch(sys::ACTIVITY_KIND_CONCURRENT_KERNEL, true)?;
    if Extent::current().copies {
        COPY_KINDS.into_iter().try_for_each(|kind| switch(kind, true))?;
    }
    start_flusher(cupti)?;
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

fn start_flusher(cupti: &'static Cupti) -> Result<(), Error> {
    let ((stop, stopped), (done, is_done)) = (mpsc::channel(), mpsc::channel());
    let flush_until_stopped = move || {
        while stopped.recv_timeout(FLUSH_PERIOD) == Err(RecvTimeoutError::Timeout) {
            recorder::guard(|| {
                BEFORE_FLUSH.each(|hook| hook());
                flush();
                // Launches without records, as in a long capture, must not pile up.
                correlate::enter(iter::empty());
            });
        }
        recorder::guard(|| BEFORE_FLUSH.each(|hook| hook()));
        // SAFETY: the call takes no pointer.
        unsafe { cupti.cuptiActivityFlushAll(sys::ACTIVITY_FLAG_FLUSH_FORCED) };
        drop(done);
    };
    let flusher = thread::Builder::new().name("rocinstr-cuda".into());
    signal_mask::blocked(|| flusher.spawn(|| quiet(flush_until_stopped)))
        .map_err(|error| Error::Refused(format!("cannot start a thread: {error}")))?;
    if let Ok(mut flusher) = FLUSHER.lock() {
        *flusher = Some((stop, is_done));
    }
    Ok(())
}

/// Call it once CUDA runs: the driver's and CUPTI's own exit handlers then come after this one.
pub(crate) fn stop_at_exit() {
    extern "C" fn at_exit() {
        recorder::guard(stop);
    }
    // SAFETY: the handler takes nothing, and the C library runs it before unloading this code.
    unsafe { libc::atexit(at_exit) };
}

/// Takes every buffer back, finished or not. The flusher does it, so that exit cannot hang.
pub(crate) fn stop() {
    let take = || FLUSHER.lock().ok()?.take();
    let Some((stop, is_done)) = is_running().then(take).flatten() else { return };
    drop(stop);
    if is_done.recv_timeout(LONGEST_LAST_FLUSH) == Err(RecvTimeoutError::Timeout) {
        recorder::say(format_args!("CUPTI did not return its last records in time"));
        recorder::lose(Lost::CuptiLastFlush, 1);
    }
    RUNNING.store(false, Relaxed);
}

unsafe extern "C" fn give_buffer(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let bytes = BUFFER_RECORDS.load(Relaxed) * RECORD_BYTES;
    // SAFETY: CUPTI passes valid pointers. It takes a null buffer as a refusal, and counts the
    // records that it then drops.
    unsafe {
        *buffer = recorder::guard(|| buffers::take(bytes)).unwrap_or_default();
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
        let tally = correlate::enter(iter::from_fn(next));
        if let Some(records) = records_for_next_buffer(tally, tick_ns()) {
            BUFFER_RECORDS.store(records, Relaxed);
        }
        let mut dropped = 0;
        // SAFETY: the context and stream are CUPTI's own, and the pointer is valid.
        unsafe { cupti.cuptiActivityGetNumDroppedRecords(context, stream, &mut dropped) };
        recorder::lose(Lost::CuptiDropped, dropped as u64);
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
