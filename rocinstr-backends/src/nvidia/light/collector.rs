//! Learns how far each stream has come, and gives the launches up to there their times.
//!
//! A stream runs in order. So a sample that has begun, a wait that has returned, or a stream found
//! idle shows that all before it has ended. The rest stays in flight.

use std::mem;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::format::{Id, Lost};
use rocinstr_core::recorder::{self, Launch, Work};
use rocinstr_core::sync::lock;

use super::books::{Entry, Marker, Stratum, Stream, StreamKey};
use super::driver::Driver;
use super::handover;
use super::meter::{self, Meter};
use super::stopwatch::{self, Lap, Stopwatch};
use crate::gpu::estimate::{Estimator, Measured, Outlook};
use crate::gpu::ledger;
use crate::nvidia::sys::{self, Status};
use crate::nvidia::trace::flusher::Flusher;
use crate::nvidia::trace::subscriber::quiet;
use crate::nvidia::trace::{catalog, faults, graph_capture};
use crate::process::Error;
use crate::process::fork::Birthplace;
use crate::process::system_heap::{self, List, Map};

/// Short, so that a kernel's length is soon known, and a fault leaves few samples unread.
const ROUND: Duration = Duration::from_millis(25);

static FLUSHER: Flusher = Flusher::new(Lost::CudaLastLook, "the CUDA driver");
static STARTED: OnceLock<Birthplace> = OnceLock::new();
/// By the meter's index.
static ACCOUNTS: Mutex<List<Account>> = Mutex::new(system_heap::list());
/// Held while the driver is asked about a stream of the program's.
static ASKING: Mutex<()> = Mutex::new(());

/// One stream's launches that are not known to have ended.
struct Line {
    entries: List<Entry>,
    markers: List<Marker>,
    /// The turn of the first, and when it was found to be that.
    head: (u64, Ticks),
}

/// What is known of one context's launches.
pub(super) struct Account {
    /// By the stream's number.
    lines: Map<u32, Line>,
    /// With the launch of the latest sample.
    estimators: Map<Stratum, (Estimator, Launch)>,
    /// Takes turns with that of the books, so that neither is allocated again.
    entries: List<Entry>,
    /// Launches that have ended before the first sample of their kind, which is on another stream.
    early: List<(Entry, Id)>,
    has_failed: bool,
}

/// One look at a context, and what it has for the books.
struct Look {
    /// `None` once the context is gone.
    stopwatch: Option<Stopwatch>,
    tick_ns: f64,
    fault: Option<Status>,
    outlooks: List<(Stratum, Outlook)>,
    free_laps: List<Lap>,
}

pub(super) fn start() -> Result<(), Error> {
    extern "C" fn at_exit() {
        recorder::guard(stop);
    }
    STARTED.get_or_init(Birthplace::here);
    // SAFETY: the C library runs the handler before it unloads this code. CUDA is running, so the
    // driver's own handler comes after it.
    unsafe { libc::atexit(at_exit) };
    let round = || {
        flush();
        handover::rest_if_unwanted();
    };
    FLUSHER.start(ROUND, round, flush)
}

/// A forked child cannot use CUDA if its parent had, and any lock may be held for good.
#[inline]
pub(super) fn is_forked() -> bool {
    STARTED.get().is_some_and(|birthplace| !birthplace.is_here())
}

/// Records the work that has ended. It waits for no device.
pub(crate) fn flush() {
    if !is_forked() {
        quiet(|| meter::all().for_each(|meter| collect(meter, None)));
    }
}

/// Takes a last look. What has not ended stays in flight.
pub(crate) fn stop() {
    if !is_forked() {
        FLUSHER.stop();
    }
}

/// Once this returns, no stream that has been closed or has begun a capture is asked about.
pub(super) fn await_questions() {
    drop(lock(&ASKING));
}

fn accounts(meter: &Meter) -> MutexGuard<'static, List<Account>> {
    let mut accounts = lock(&ACCOUNTS);
    let count = accounts.len().max(meter.index + 1);
    accounts.resize_with(count, Account::new);
    accounts
}

/// `fault` is an error that the program has met.
pub(super) fn collect(meter: &Meter, fault: Option<Status>) {
    let account = &mut accounts(meter)[meter.index];
    let books = meter.books();
    if books.stopwatch.is_some() && books.endings == 0 && !account.has_failed {
        let (context, look) = (books.context, Look::new(books.stopwatch, fault));
        drop(books);
        Driver::get().within(context, || account.update(meter, look));
    }
}

/// Keeps the collector out of a context that may be about to be destroyed.
pub(super) fn begin_ending(meter: &Meter) {
    collect(meter, None);
    let _between_looks = lock(&ACCOUNTS);
    meter.books().endings += 1;
}

/// Lets it in again; or if the context `is_gone`, takes all its work to have ended.
pub(super) fn finish_ending(meter: &Meter, is_gone: bool) {
    let account = &mut accounts(meter)[meter.index];
    if is_gone && !account.has_failed {
        meter.books().streams.values_mut().for_each(|stream| stream.reach(u64::MAX));
        account.update(meter, Look::new(None, None));
    }
    let mut books = meter.books();
    books.endings = books.endings.saturating_sub(1);
    if is_gone {
        books.clear();
        *account = Account::new();
    }
}

impl Look {
    fn new(stopwatch: Option<Stopwatch>, fault: Option<Status>) -> Self {
        let (outlooks, free_laps) = (system_heap::list(), system_heap::list());
        Self { stopwatch, tick_ns: Driver::get().tick_ns(), fault, outlooks, free_laps }
    }

    /// A query's answer. An error is none, and may be the device's fault.
    fn hear(&mut self, answer: Result<bool, Status>) -> Option<bool> {
        self.fault = self.fault.or(answer.err().filter(|status| sys::FAULTS.contains(status)));
        answer.ok()
    }
}

impl Account {
    fn new() -> Self {
        let (lines, estimators) = (system_heap::map(), system_heap::map());
        Self {
            lines,
            estimators,
            entries: system_heap::list(),
            early: system_heap::list(),
            has_failed: false,
        }
    }

    fn line(&mut self, stream: u32) -> &mut Line {
        let (entries, markers) = (system_heap::list(), system_heap::list());
        self.lines.entry(stream).or_insert(Line { entries, markers, head: (0, Ticks(0)) })
    }

    fn update(&mut self, meter: &Meter, mut look: Look) {
        let (mut streams, mut entries) =
            (system_heap::list(), mem::replace(&mut self.entries, system_heap::list()));
        let mut books = meter.books();
        mem::swap(&mut entries, &mut books.entries);
        let markers = mem::replace(&mut books.markers, system_heap::list());
        streams.extend(books.streams.iter().map(|(key, stream)| (*key, *stream)));
        let ordinal = books.ordinal;
        drop(books);
        markers.into_iter().for_each(|marker| self.line(marker.stream).markers.push(marker));
        entries.drain(..).for_each(|entry| self.line(entry.stream).entries.push(entry));
        self.entries = entries;

        for (key, stream) in &mut streams {
            let Some(mut line) = self.lines.remove(&stream.number) else { continue };
            let is_busy = line.find_progress(meter, *key, stream, &mut look);
            self.land(&mut line, stream, &mut look);
            if is_busy {
                self.note_if_stuck(&mut line, look.tick_ns);
            }
            if !line.entries.is_empty() || !line.markers.is_empty() {
                self.lines.insert(stream.number, line);
            }
        }
        self.land_early(&mut look);
        if let Some(status) = look.fault {
            self.has_failed = true;
            self.note_fault(status, ordinal);
        }

        let books = &mut *meter.books();
        books.free_laps.extend(look.free_laps);
        for (stratum, outlook) in look.outlooks {
            books.paces.entry(stratum).and_modify(|pace| pace.learn(outlook));
        }
        for (key, seen) in streams {
            let same = books.streams.get_mut(&key).filter(|it| it.number == seen.number);
            same.into_iter().for_each(|stream| stream.reach(seen.ended_turn));
            if key.handle == 0 && !self.lines.contains_key(&seen.number) {
                books.streams.remove(&key);
            }
        }
    }

    /// Enters the launches that have ended in the journal.
    fn land(&mut self, line: &mut Line, stream: &Stream, look: &mut Look) {
        let ended = line.markers.partition_point(|it| it.turn <= stream.ended_turn);
        look.free_laps.extend(line.markers[..ended].iter().map(|it| it.lap));
        let mut markers = line.markers.drain(..ended).peekable();
        let ended = line.entries.partition_point(|it| it.turn <= stream.ended_turn);
        for entry in line.entries.drain(..ended) {
            while markers.next_if(|it| it.turn < entry.turn).is_some() {}
            let read = |it: Marker| Some((look.stopwatch?.read(it.lap, it.conditions)?, it.launch));
            let sample = markers.next_if(|it| it.turn == entry.turn).and_then(read);
            if self.enter(&entry, stream.queue, sample, look).is_none() {
                self.early.push((entry, stream.queue));
            }
        }
    }

    /// Enters those that now have a sample, and drops the rest if none can come.
    fn land_early(&mut self, look: &mut Look) {
        let may_come = look.fault.is_none() && self.lines.values().any(|it| !it.markers.is_empty());
        for (entry, queue) in mem::replace(&mut self.early, system_heap::list()) {
            match self.enter(&entry, queue, None, look) {
                Some(()) => {}
                None if may_come => self.early.push((entry, queue)),
                None => {
                    recorder::lose(Lost::WorkUntimed, 1);
                    recorder::land(Some(entry.flight));
                }
            }
        }
    }

    /// `None` if nothing is known of how long such work takes.
    fn enter(
        &mut self,
        &Entry { stratum, bytes, flight, .. }: &Entry,
        queue: Id,
        sample: Option<(Measured, Launch)>,
        look: &mut Look,
    ) -> Option<()> {
        let (estimate, launch) = match sample {
            Some((measured, launch)) => {
                let (estimator, latest) =
                    self.estimators.entry(stratum).or_insert((Estimator::new(measured), launch));
                let elapsed = clock::now().0.saturating_sub(mem::replace(latest, launch).at.0);
                let estimate =
                    estimator.timed(measured, elapsed as f64 * look.tick_ns, look.tick_ns);
                look.outlooks.push((stratum, estimator.outlook()));
                (estimate, launch)
            }
            None => {
                let (estimator, latest) = self.estimators.get_mut(&stratum)?;
                (estimator.skipped(look.tick_ns), *latest)
            }
        };
        let (operation, launch) = (stratum.1, Some(launch));
        recorder::estimated_work(
            &Work { operation, queue, bytes, launch, ..Work::default() },
            &estimate,
        );
        recorder::land(Some(flight));
        Some(())
    }

    /// Marks the launches of which one is running, once they are overdue.
    fn note_if_stuck(&self, line: &mut Line, tick_ns: f64) {
        let (Some(first), now) = (line.entries.first(), clock::now()) else { return };
        if line.head.0 != first.turn {
            line.head = (first.turn, now);
        }
        let length_ns =
            |it: &Entry| self.estimators.get(&it.stratum).map(|it| it.0.outlook().length_ns);
        // The last may be the one that runs, and may have begun only after all the others.
        let lead_ns: f64 = line.suspects().iter().rev().skip(1).filter_map(length_ns).sum();
        let since = Ticks(line.head.1.0 + (lead_ns / tick_ns) as u64);
        if since <= now {
            line.suspects().iter().for_each(|it| it.flight.seen_running(since, now));
        }
    }

    fn note_fault(&self, status: Status, ordinal: u32) {
        // Where CUPTI traces, it tells of the fault itself.
        if self.lines.values().any(|line| !line.entries.is_empty()) || !handover::is_awake() {
            let suspects = self.lines.values().flat_map(Line::suspects).map(|it| it.flight);
            let words = faults::words(status);
            ledger::blame(
                catalog::device(ordinal),
                str::from_utf8(&words).unwrap_or_default(),
                suspects,
            );
        }
    }
}

impl Line {
    /// Moves the stream's ended turn on, and says whether the device is known to be short of the rest.
    fn find_progress(
        &self,
        meter: &Meter,
        key: StreamKey,
        stream: &mut Stream,
        look: &mut Look,
    ) -> bool {
        let known = self.markers.partition_point(|it| it.turn <= stream.ended_turn);
        for marker in &self.markers[known..] {
            let has_ended = look.hear(marker.lap.has_ended());
            if has_ended == Some(true) && !marker.conditions.is_disturbed {
                stream.reach(marker.turn);
            } else if marker.lap.has_begun() {
                stream.reach(marker.turn_before);
            }
            // After a fault, only the later gates can still tell.
            if has_ended == Some(false) {
                return true;
            }
        }
        if stream.ended_turn >= stream.latest_turn {
            return false;
        }
        let is_idle = ask(meter, key, stream.number).and_then(|answer| look.hear(answer));
        // A destroyed stream's last marker is behind all of its work.
        if is_idle == Some(true) || key.handle == 0 && look.fault.is_none() {
            stream.reach(stream.latest_turn);
        }
        is_idle.map_or(stream.waiting > 0, |is_idle| !is_idle)
    }

    /// The launches of which one is at the head of the stream.
    fn suspects(&self) -> &[Entry] {
        let first = self.entries.first().map_or(0, |it| it.turn);
        let is_telling = |it: &&Marker| it.turn >= first && !it.conditions.is_disturbed;
        let end = self.markers.iter().find(is_telling).map_or(u64::MAX, |it| it.turn);
        // A sample that has not begun is behind the head, unless nothing is before it.
        let before = self.entries.partition_point(|it| it.turn < end);
        let is_sure = self.markers.iter().find(is_telling).is_some_and(|it| it.conditions.is_gated);
        let count = if is_sure && before > 0 { before } else { before + 1 };
        &self.entries[..count.min(self.entries.len())]
    }
}

/// Whether a stream is idle. `None` where it cannot be asked: it is another thread's own, it has
/// been destroyed, or the question could end a capture.
fn ask(meter: &Meter, key: StreamKey, number: u32) -> Option<Result<bool, Status>> {
    let _asking = lock(&ASKING);
    let is_open = meter.books().streams.get(&key).is_some_and(|it| it.number == number);
    let can_ask = is_open && key.handle != 0 && !key.is_per_thread() && !graph_capture::any_open();
    can_ask.then(|| stopwatch::is_idle(key.handle))
}
