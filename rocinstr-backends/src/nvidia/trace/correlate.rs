//! Joins CUPTI's records with their launches, and enters them in the journal. Every launch ends up
//! timed or counted as dropped, or else stays in flight.

use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard};

use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::format::{Id, Lost};
use rocinstr_core::hooks::Hooks;
use rocinstr_core::recorder::{self, Flight, Launch, Work};
use rocinstr_core::sync::lock;

use super::calls::Yields;
use super::inbox::{self, Message};
use super::peek::Snapshot;
use super::pending_launches::{Owner, Pending};
use super::{graph_nodes, records};
use crate::gpu::ledger::{self, Unfinished};
use crate::nvidia::sys::{self, Cupti, Record, Source};
use crate::process::system_heap::{self, List, Map};

/// A look reads no more of the buffers than this, the oldest first.
const MOST_LOOKED_BYTES: usize = 8 << 20;

/// Shown every kernel's record, with the kernel's name.
pub(crate) static ON_KERNEL: Hooks<fn(&sys::Kernel, &CStr)> = Hooks::new();

/// How much one buffer held.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub records: u64,
    pub busy_ticks: u64,
}

/// A buffer that CUPTI has.
struct Lent {
    bytes: usize,
    turn: u64,
    /// How many of its first records a look has entered.
    entered: usize,
    /// The records that looks have reached, those first ones included.
    seen: List<Held>,
}

/// A record that was not finished when it was seen.
#[derive(Clone, Copy, Default)]
struct Held {
    /// The launch that is kept for it.
    id: Option<u32>,
    /// `None` for rocinstr's own work.
    work: Option<Left>,
}

/// Work that has not ended.
#[derive(Clone, Copy)]
struct Left {
    unfinished: Unfinished,
    device: u32,
    launched: Ticks,
}

pub(super) struct Correlator {
    pending: Pending<Launch, Flight>,
    messages: List<Message>,
    turn: u64,
    /// By address.
    lent: Map<usize, Lent>,
    /// When tracing started, and the ticks in a second.
    clock: (Ticks, u64),
    possible_times: RangeInclusive<Ticks>,
    /// The latest end of any work.
    last_end: Ticks,
    /// During a forced flush, the records that it has cut short.
    left: Option<List<Left>>,
    /// The records that CUPTI says it dropped, and whose launches have not been swept yet.
    excused: u64,
}

/// The one correlator, once it has read its messages.
pub(super) fn correlator() -> MutexGuard<'static, Correlator> {
    static CORRELATOR: Mutex<Correlator> = Mutex::new(Correlator {
        pending: Pending::new(),
        messages: system_heap::list(),
        turn: 0,
        lent: system_heap::map(),
        clock: (Ticks(0), 0),
        possible_times: Ticks(1)..=Ticks(u64::MAX),
        last_end: Ticks(0),
        left: None,
        excused: 0,
    });
    let mut correlator = lock(&CORRELATOR);
    correlator.read_messages();
    correlator
}

impl Correlator {
    pub fn set_clock(&mut self, started: Ticks, second: u64) {
        self.clock = (started, second);
    }

    fn read_messages(&mut self) {
        inbox::take(&mut self.messages);
        let (pending, now) = (&mut self.pending, clock::now());
        for message in self.messages.drain(..) {
            self.turn += 1;
            let returned = match message {
                Message::Launch { id, launch, yields, flight, outcome } => {
                    pending.park(id, self.turn, launch, yields, flight);
                    outcome.map(|outcome| (id, outcome))
                }
                Message::Returned { id, outcome } => Some((id, outcome)),
                Message::Quiet { id } => {
                    pending.park_quiet(id);
                    None
                }
                Message::Buffer { address, bytes } => {
                    let (turn, seen) = (self.turn, system_heap::list());
                    self.lent.insert(address, Lent { bytes, turn, entered: 0, seen });
                    None
                }
            };
            if let Some((id, outcome)) = returned {
                recorder::land(pending.note_return(id, outcome, self.turn, now));
            }
        }
        self.possible_times = records::possible_times(self.clock.0, self.clock.1);
    }

    /// It grows with every call and buffer.
    pub fn turn(&self) -> u64 {
        self.turn
    }

    /// The turn of the oldest buffer that CUPTI has.
    pub fn oldest_buffer(&self) -> Option<u64> {
        self.lent.values().map(|lent| lent.turn).min()
    }

    /// Enters the records of a buffer that has come back. `None` stands for a kind that is not ours.
    pub fn enter_buffer<'a>(
        &mut self,
        address: usize,
        records: impl Iterator<Item = Option<Record<'a>>>,
    ) -> Tally {
        let (lent, mut tally) = (self.lent.remove(&address), Tally::default());
        let (entered, seen) = lent.as_ref().map_or((0, &[][..]), |it| (it.entered, &it.seen));
        for (index, record) in records.enumerate() {
            tally.records += 1;
            let Some(record) = record else { continue };
            tally.busy_ticks += self.length(&record).unwrap_or(0);
            if index >= entered {
                self.enter(&record, seen.get(index).copied().unwrap_or_default());
            }
        }
        tally
    }

    fn length(&self, record: &Record) -> Option<u64> {
        let Source { start, end, .. } = record.source();
        let is_possible = [start, end].iter().all(|at| self.possible_times.contains(&Ticks(*at)));
        end.checked_sub(start).filter(|_| is_possible)
    }

    fn enter(&mut self, record: &Record, held: Held) {
        if let Record::Kernel(kernel, name) = record {
            ON_KERNEL.each(|see| see(kernel, name));
        }
        let source = record.source();
        if source.end == 0 && self.left.is_some() {
            let held = if held.id.is_some() { held } else { self.hold(record) };
            return self.left.iter_mut().for_each(|left| left.extend(held.work));
        }
        let Held { id, work: noted } = held;
        id.into_iter().for_each(|id| self.pending.release(id));
        let (owner, flight) =
            self.pending.claim(source.correlation_id, record.is_programs_kernel());
        if !matches!(owner, Owner::Profiler) {
            let work = record.work();
            if self.length(record).is_none() {
                recorder::lose(Lost::WorkUntimed, 1);
            } else if [work.operation, work.queue].contains(&Id::default()) {
                recorder::lose(Lost::WorkWithoutRoom, 1);
            } else {
                recorder::device_work(&Work { launch: launch_of(&source, owner, true), ..work });
                self.last_end = self.last_end.max(work.end);
            }
        }
        recorder::land(flight);
        recorder::land(noted.map(|it| it.unfinished.flight));
    }

    /// Gives an unfinished record an entry in the ledger, with its stream and its node's callers.
    fn hold(&mut self, record: &Record) -> Held {
        let source = record.source();
        let (owner, flight) = self.pending.hold(source.correlation_id, record.is_programs_kernel());
        let note = || {
            let (Work { operation, queue, .. }, launch) =
                (record.work(), launch_of(&source, owner, false));
            let (flight, launched) =
                (recorder::take_off(launch, operation, queue)?, launch.map(|it| it.at));
            let unfinished =
                Unfinished { flight, queue, since: launched.unwrap_or_else(clock::now) };
            Some(Left { unfinished, device: source.device, launched: unfinished.since })
        };
        let work = if matches!(owner, Owner::Profiler) { None } else { note() };
        recorder::land(flight);
        Held { id: Some(source.correlation_id), work }
    }

    /// Reads the buffers that a flush has just left with CUPTI: enters what has finished, and notes
    /// what has not. False if it could not read them all.
    pub fn look(&mut self, cupti: &Cupti) -> bool {
        let mut order = system_heap::list();
        order.extend(self.lent.iter().map(|(address, lent)| (lent.turn, *address, lent.bytes)));
        order.sort_unstable();
        let (mut room, mut is_whole, mut oldest) = (MOST_LOOKED_BYTES, true, None::<Left>);
        for (_, address, bytes) in order {
            room = room.saturating_sub(bytes);
            let snapshot = (room > 0).then(|| Snapshot::of(cupti, address, bytes)).flatten();
            let Some((snapshot, mut lent)) =
                snapshot.and_then(|it| Some((it, self.lent.remove(&address)?)))
            else {
                is_whole = false;
                continue;
            };
            let first = self.look_in(&snapshot, &mut lent);
            self.lent.insert(address, lent);
            oldest = oldest.into_iter().chain(first).min_by_key(|it| it.launched);
        }
        // CUPTI does not look past the oldest unfinished record, so other streams are not known.
        ledger::note_running(oldest.map(|it| self.since_last_end(it)));
        is_whole
    }

    /// Gives the buffer's first unfinished work.
    fn look_in(&mut self, snapshot: &Snapshot, lent: &mut Lent) -> Option<Left> {
        let (count, mut first) = (snapshot.records().len(), None);
        let settled = Ticks(clock::now().0.saturating_sub(self.clock.1 / 50));
        for (index, (record, is_complete)) in snapshot.records().enumerate().skip(lent.entered) {
            // SAFETY: the snapshot has a whole record there.
            let id = unsafe { Source::at(record) }.map(|it| it.correlation_id);
            let is_known = id.is_some_and(|id| self.pending.knows(id));
            let in_call = id.and_then(|id| self.pending.in_call(id));
            if index + 1 == count && (!is_known || in_call.is_some_and(|it| it.at > settled)) {
                // A launching thread may be in the middle of writing it.
                break;
            }
            // SAFETY: it is the record of a call that we saw, so CUPTI wrote the name's address.
            let record = is_known.then(|| unsafe { Record::at(record) }).flatten();
            if index == lent.seen.len() {
                lent.seen.push(Held::default());
            }
            let held = &mut lent.seen[index];
            if is_complete && index == lent.entered && (is_known || id.is_none()) {
                record.inspect(|record| self.enter(record, *held));
                lent.entered += 1;
            } else if let Some(record) = record.filter(|_| held.id.is_none()) {
                *held = self.hold(&record);
            }
            if !is_complete {
                first = first.or(Some(held.work));
            }
        }
        first.flatten()
    }

    fn since_last_end(&self, left: Left) -> Unfinished {
        Unfinished { since: left.launched.max(self.last_end), ..left.unfinished }
    }

    /// Forgets the calls that can have no more records, and counts those that had none. `is_whole`
    /// says that every record there is has been seen.
    pub fn sweep(&mut self, is_whole: bool, is_last: bool) {
        let turn = self.oldest_buffer().filter(|_| !is_whole).unwrap_or(u64::MAX);
        let patience = if is_last { u64::MAX } else { clock::now().0.saturating_sub(self.clock.1) };
        let missing = self.pending.sweep(turn, Ticks(patience), |it| recorder::land(Some(it)));
        let excused = missing.min(self.excused);
        self.excused -= excused;
        recorder::lose(Lost::CuptiNoRecord, missing - excused);
        let graphs = self.pending.launches().filter(|(_, yields)| *yields == Yields::Graph);
        graph_nodes::forget_former(graphs.map(|(launch, _)| launch.at).min());
    }

    /// CUPTI has stopped, so what has no record by now is dropped.
    pub fn give_up(&mut self) {
        self.pending.assume_returned(self.turn, clock::now());
        self.sweep(true, true);
    }

    pub fn count_dropped(&mut self, records: u64) {
        self.excused += records;
        recorder::lose(Lost::CuptiDropped, records);
    }

    /// From now until one of the two functions below, a record with no times is unfinished work.
    pub fn begin_forced_flush(&mut self) {
        self.left.get_or_insert_with(system_heap::list);
    }

    /// What is left stays in flight.
    pub fn end_last_flush(&mut self) {
        let left = self.left.take().into_iter().flatten().min_by_key(|it| it.launched);
        ledger::note_running(left.map(|it| self.since_last_end(it)));
    }

    /// What is left on the device that failed stays in flight. Other work will never be timed now.
    pub fn end_flush_after_fault(&mut self, ordinal: Option<u32>, device: Option<Id>, error: &str) {
        let mut left = system_heap::list();
        left.extend(self.left.take().into_iter().flatten().enumerate());
        // Not a stable sort, which would use the program's allocator.
        left.sort_unstable_by_key(|(order, it)| (it.launched, *order));
        let has_failed = |it: &Left| ordinal.is_none_or(|ordinal| ordinal == it.device);
        let left = || left.iter().map(|(_, it)| it);
        ledger::note_fault(
            device,
            error,
            left().filter(|it| has_failed(it)).map(|it| it.unfinished),
        );
        for other in left().filter(|it| !has_failed(it)) {
            recorder::lose(Lost::WorkUntimed, 1);
            recorder::land(Some(other.unfinished.flight));
        }
        self.sweep(false, false);
    }
}

/// `has_run` counts the bytes and FLOPs of a graph's node.
fn launch_of(source: &Source, owner: Owner<Launch>, has_run: bool) -> Option<Launch> {
    let launcher = if let Owner::Launch(launch) = owner { Some(launch) } else { None };
    let Some((node, launcher)) = graph_nodes::find(source, launcher) else { return launcher };
    Some(if has_run { node.run_by(launcher) } else { node.launched_by(launcher) })
}
