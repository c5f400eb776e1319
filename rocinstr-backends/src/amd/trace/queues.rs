//! The intercept queues that we follow, and who writes each of their packets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};

use rocinstr_core::format::Lost;
use rocinstr_core::recorder;

use super::dispatch::{Queue, Setting, UNSENT, Unsent};
use super::graphs::run;
use super::launcher::{self, launcher};
use super::state::STATE;
use super::table::Slots;
use super::{batch, borrowed_signals, held, original};
use crate::amd::sys::{self, Agent, Pointer, STATUS_SUCCESS, Signal, Status};

static QUEUES: RwLock<Vec<Arc<Queue>>> = RwLock::new(Vec::new());
static BEFORE_ROCM_6: AtomicBool = AtomicBool::new(false);
/// The program has a queue whose packets do not pass through us.
static HAS_UNSEEN: AtomicBool = AtomicBool::new(false);
/// While the SDK is expected to time such queues, what would have been counted as dropped.
static EXCUSED: Mutex<Option<BTreeMap<Lost, u64>>> = Mutex::new(None);

pub(super) fn prepare(slots: &Slots, covers_unseen: bool) {
    BEFORE_ROCM_6.store(slots.before_rocm_6, Relaxed);
    HAS_UNSEEN.store(false, Relaxed);
    *held(EXCUSED.lock()) = covers_unseen.then(BTreeMap::new);
    launcher::prepare();
}

pub(super) fn before_rocm_6() -> bool {
    BEFORE_ROCM_6.load(Relaxed)
}

pub(super) fn all() -> Vec<Arc<Queue>> {
    held(QUEUES.read()).clone()
}

/// Enters in the ledger every kernel that waits in a ring of the program's. The lock keeps the
/// queues from being destroyed.
pub(super) fn enter_all_unsent() {
    held(QUEUES.read()).iter().for_each(|queue| queue.enter_unsent(queue.unsent_indices()));
}

/// The same for the packets that this thread has written last. So they are in the ledger though the
/// device's ring is full, and a graph's are matched in the order in which HIP gave them.
#[inline]
pub(super) fn enter_unsent() {
    if let Some(unsent) = UNSENT.take() {
        enter(unsent);
    }
}

#[cold]
fn enter(Unsent { doorbell, first, end }: Unsent) {
    if let Some(queue) = held(QUEUES.read()).iter().find(|queue| queue.doorbell == doorbell) {
        queue.enter_unsent(first..end);
    }
}

fn find(is_it: impl Fn(&Queue) -> bool) -> Option<Arc<Queue>> {
    held(QUEUES.read()).iter().find(|queue| is_it(queue)).cloned()
}

pub(super) fn with_handle(handle: Pointer) -> Option<Arc<Queue>> {
    find(|queue| queue.handle == handle as usize)
}

/// Whether the queue with this `id` exists, and we time its kernels.
#[cfg(feature = "rocprofiler")]
pub(crate) fn follows(id: u64) -> bool {
    find(|queue| queue.number == id).is_some()
}

/// Whether the program has had a queue whose work we cannot see.
#[cfg(feature = "replay")]
pub(crate) fn has_unseen() -> bool {
    HAS_UNSEEN.load(Relaxed)
}

/// Counts compute queues, or their packets, that do not pass through us.
pub(super) fn miss(what: Lost, count: u64) {
    HAS_UNSEEN.store(true, Relaxed);
    match &mut *held(EXCUSED.lock()) {
        Some(excused) => *excused.entry(what).or_default() += count,
        None => recorder::lose(what, count),
    }
}

/// Counts the work that was left to the SDK, if that has seen none of it either.
pub(super) fn count_uncovered() {
    let excused = held(EXCUSED.lock()).as_mut().map(std::mem::take);
    if !super::sdk::HAS_TIMED_A_KERNEL.load(Relaxed) {
        excused.into_iter().flatten().for_each(|(what, count)| recorder::lose(what, count));
    }
}

/// Counts a queue to which the program writes a copy engine's own commands.
pub(super) fn miss_copy_queue() {
    HAS_UNSEEN.store(true, Relaxed);
    recorder::lose(Lost::UnseenCopyQueue, 1);
}

/// Starts to follow a new queue. False if it is no intercept queue.
pub(super) unsafe fn adopt(agent: Agent, handle: *mut sys::Queue, setting: Setting) -> bool {
    // SAFETY: the queue is valid. `QUEUES` keeps our state for as long as the queue exists.
    unsafe {
        let queue = Arc::new(Queue::new(agent, &*handle, setting, before_rocm_6()));
        let (handler, data) = (batch::on_packets as Pointer, Arc::as_ptr(&queue) as Pointer);
        if original::hsa_amd_queue_intercept_register(handle.cast(), handler, data)
            != STATUS_SUCCESS
        {
            return false;
        }
        original::hsa_amd_profiling_set_profiler_enabled(handle.cast(), 1);
        held(QUEUES.write()).push(queue);
    }
    true
}

/// A tool adds a handler, which gets the packets before ours.
pub(super) fn add_handler(handle: Pointer, add: impl FnOnce() -> Status) -> Status {
    if let Some(queue) = with_handle(handle) {
        queue.has_tool_above.store(true, Relaxed);
    }
    add()
}

pub(super) fn destroy(handle: Pointer, destroy: impl FnOnce() -> Status) -> Status {
    let ours = held(QUEUES.write()).extract_if(.., |it| it.handle == handle as usize).next();
    let Some(queue) = ours else { return destroy() };
    queue.stop_pacing();
    if STATE.is_hooked() {
        queue.enter_unsent(queue.unsent_indices());
    }
    let status = destroy();
    // Only now is the device done with our signals, and the runtime with our state.
    // After the exit its work has been counted already.
    if STATE.is_hooked() {
        queue.close();
    }
    status
}

/// The runtime is shutting down, and frees our signals itself. It may still call the handler of
/// a queue that the program left behind, so that queue's state stays.
pub(super) fn forget() {
    let left = std::mem::take(&mut *held(QUEUES.write()));
    for queue in left {
        queue.stop_pacing();
        std::mem::forget(queue);
    }
}

/// The program may not turn off the timestamps of a queue that we follow.
pub(super) fn keep_timestamps(handle: Pointer, set: impl FnOnce() -> Status) -> Status {
    if with_handle(handle).is_some() { STATUS_SUCCESS } else { set() }
}

/// A store to a signal, which may be a queue's doorbell.
#[inline]
pub(super) fn store_signal(signal: Signal, value: i64, store: impl FnOnce()) {
    let queue = before_rocm_6().then(|| find(|queue| queue.doorbell == signal)).flatten();
    match queue.as_ref().and_then(|queue| Some((queue, queue.pace.as_ref()?))) {
        Some((queue, pace)) => pace.ring(value, || queue.unsent(), store),
        None => borrowed_signals::change(signal, store),
    }
    if UNSENT.get().is_some_and(|unsent| unsent.doorbell == signal) {
        enter_unsent();
    }
}

// A packet may reach the handler on any thread that rings the queue, or on the runtime's own. Its
// launcher is the thread that moved the write index past it, in one of these three ways.

pub(super) unsafe fn add(queue: Pointer, count: u64, add: impl FnOnce() -> u64) -> u64 {
    let advance = || {
        let first = add();
        (first, first..first.wrapping_add(count))
    };
    // SAFETY: the queue is the program's.
    unsafe { reserve(queue, advance) }
}

pub(super) unsafe fn swap(queue: Pointer, old: u64, new: u64, swap: impl FnOnce() -> u64) -> u64 {
    let advance = || {
        let found = swap();
        (found, found..if found == old { new } else { found })
    };
    // SAFETY: the queue is the program's.
    unsafe { reserve(queue, advance) }
}

pub(super) unsafe fn store(queue: Pointer, new: u64, store: impl FnOnce()) {
    // SAFETY: the queue is valid, and a program that stores the index is its only producer.
    unsafe {
        let first = original::hsa_queue_load_write_index_relaxed(queue);
        reserve(queue, || (store(), first..new));
    }
}

/// `advance` moves the write index, and gives its own result and the indices that it passed.
#[inline]
unsafe fn reserve<R>(handle: Pointer, advance: impl FnOnce() -> (R, Range<u64>)) -> R {
    enter_unsent();
    let paced = before_rocm_6().then(|| with_handle(handle)).flatten();
    if let Some(queue) = &paced
        && let Some(pace) = &queue.pace
    {
        let (result, indices) = pace.between_rings(advance);
        queue.reserve(indices, launcher(), run::current());
        return result;
    }
    let (result, indices) = advance();
    // SAFETY: the runtime has just taken it for a queue.
    let features = || unsafe { (*handle.cast::<sys::Queue>()).features };
    match held(QUEUES.read()).iter().find(|queue| queue.handle == handle as usize) {
        Some(queue) => queue.reserve(indices, launcher(), run::current()),
        None if super::sdk::is_our_thread() => {}
        None if features() & sys::QUEUE_FEATURE_KERNEL_DISPATCH != 0 => {
            let count = indices.end.saturating_sub(indices.start);
            miss(Lost::UnseenPackets, count);
        }
        None => {}
    }
    result
}

/// How many kernels that were sent on the agent's queues with these ids have not ended.
#[cfg(feature = "rocprofiler")]
pub(crate) fn in_flight(agent: Agent, keep: impl Fn(u64) -> bool) -> usize {
    let queues = all();
    let kept = queues.iter().filter(|queue| queue.agent == agent && keep(queue.number));
    kept.map(|queue| queue.collect(usize::MAX)).sum::<usize>()
        + borrowed_signals::running(|it| it.agent == agent && it.queue.is_some_and(&keep))
}
