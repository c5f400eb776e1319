//! Copies by the runtime. Asynchronous ones are timed by the device, through the program's signal.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rocinstr_core::Value::{Address, Bool, Uint};
use rocinstr_core::format::Lost;
use rocinstr_core::format::{Definition, Id, OperationKind, Queue};
use rocinstr_core::recorder::{self, Work};

use super::borrowed_signals::Watch;
use super::finished::Launched;
use super::graphs::run;
use super::launcher::launcher;
use super::table::Slots;
use super::transfers::{TO_DEVICE, TO_HOST, direction, operation};
use super::{agents, borrowed_signals, events, held, observe, original, places, polled, queues};
use crate::amd::sys::{self, Agent, CopyOperation, Pointer, STATUS_SUCCESS, Signal, Status};

/// How many signals a copy waits for, and where their list is.
type Dependencies = (u32, Pointer);
/// The GPU that shows a copy, and the copy's direction.
type Route = (Agent, &'static str);

/// The queue that shows each route's copies.
static TRACKS: Mutex<BTreeMap<Route, Id>> = Mutex::new(BTreeMap::new());
/// Another tool gets the copies after us, and may replace their signals.
static TOOL_BELOW: AtomicBool = AtomicBool::new(false);
/// The layout of a batch changed under one version number until `hsa_amd_queue_create` came.
static KNOWS_BATCHES: AtomicBool = AtomicBool::new(false);

pub(super) fn prepare(slots: &Slots) {
    KNOWS_BATCHES.store(slots.has("hsa_amd_queue_create"), Relaxed);
    held(TRACKS.lock()).clear();
    TOOL_BELOW.store(slots.is_taken("hsa_amd_memory_async_copy"), Relaxed);
    // SAFETY: the runtime is up.
    unsafe { original::hsa_amd_profiling_async_copy_enable(true) };
}

/// The program may not turn the timestamps off.
pub(super) fn keep_timestamps(_set: impl FnOnce() -> Status) -> Status {
    STATUS_SUCCESS
}

/// Each end is an address and its agent. `None` between CPUs: a thread of the runtime does it, and
/// no device is involved.
fn route(from: (u64, Agent), to: (u64, Agent)) -> Option<Route> {
    let [source, target] = [from.1, to.1].map(|agent| Some(agent).filter(|&it| agents::is_gpu(it)));
    let gpu = source.or(target)?;
    Some(match source == target {
        // HIP names one GPU for both ends to choose how it copies, wherever the memory is.
        true => (gpu, direction(places::gpu_of(from.0), places::gpu_of(to.0))),
        false => (gpu, direction(source, target)),
    })
}

pub(super) fn blocking(
    to: Pointer,
    from: Pointer,
    size: usize,
    copy: impl FnOnce() -> Status,
) -> Status {
    report(to as u64, from as u64, size as u64, false);
    copy()
}

#[allow(clippy::too_many_arguments, reason = "those of hsa_amd_memory_async_copy")]
pub(super) unsafe fn linear(
    to: Pointer,
    to_agent: Agent,
    from: Pointer,
    from_agent: Agent,
    size: usize,
    after: Dependencies,
    signal: Signal,
    copy: impl FnOnce() -> Status,
) -> Status {
    report(to as u64, from as u64, size as u64, true);
    let Some(route) = route((from as u64, from_agent), (to as u64, to_agent)) else {
        return copy();
    };
    // SAFETY: the dependencies are the program's.
    submit([unsafe { Timer::start(signal, 1, after, [(route, size as u64)]) }], copy)
}

/// `to` and `from` are `hsa_pitched_ptr_t`, which start with the address; `range` is in bytes,
/// rows and slices.
#[allow(clippy::too_many_arguments, reason = "those of hsa_amd_memory_async_copy_rect")]
pub(super) unsafe fn rectangle(
    to: Pointer,
    from: Pointer,
    range: Pointer,
    agent: Agent,
    way: u32,
    after: Dependencies,
    signal: Signal,
    copy: impl FnOnce() -> Status,
) -> Status {
    if [to, from, range].iter().any(|pointer| pointer.is_null()) {
        return copy();
    }
    // SAFETY: the program passes structs of those types.
    let (to, from, range) = unsafe { (*to.cast(), *from.cast(), *range.cast::<[u32; 3]>()) };
    let bytes = range.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    report(to, from, bytes, true);
    let name = match way {
        sys::HOST_TO_DEVICE => TO_DEVICE,
        sys::DEVICE_TO_HOST => TO_HOST,
        _ => direction(places::gpu_of(from), places::gpu_of(to)),
    };
    // SAFETY: the dependencies are the program's.
    submit([unsafe { Timer::start(signal, 1, after, [((agent, name), bytes)]) }], copy)
}

/// The copies that share a signal and a direction make one record, with all their bytes.
pub(super) unsafe fn batch(
    operations: Pointer,
    count: u32,
    after: Dependencies,
    copy: impl FnOnce() -> Status,
) -> Status {
    // SAFETY: the program passes that many.
    let Some(operations) = (unsafe { known(operations.cast(), count as usize) }) else {
        let status = copy();
        if status == STATUS_SUCCESS {
            recorder::lose(Lost::UnknownCopyBatch, count.into());
        }
        return status;
    };
    let mut groups: BTreeMap<Signal, (i64, BTreeMap<Route, u64>)> = BTreeMap::new();
    for operation @ CopyOperation { completion_signal, src_agent, .. } in operations {
        let (copies, routes) = groups.entry(*completion_signal).or_default();
        *copies += 1;
        // SAFETY: the operation is the program's.
        for (to, to_agent, from, size) in unsafe { entries(operation) } {
            report(to, from, size, true);
            let (from, to) = ((from, *src_agent), (to, to_agent));
            let back = (operation.kind == CopyOperation::SWAP).then(|| route(to, from)).flatten();
            for route in route(from, to).into_iter().chain(back) {
                let bytes = routes.entry(route).or_default();
                *bytes = bytes.saturating_add(size);
            }
        }
    }
    let start = |(signal, (copies, routes))| {
        // SAFETY: the dependencies are the program's.
        unsafe { Timer::start(signal, copies, after, routes) }
    };
    submit(groups.into_iter().map(start).collect::<Vec<_>>(), copy)
}

/// The operations of a batch, if each is of a version and a kind that we know.
unsafe fn known<'a>(first: *const CopyOperation, count: usize) -> Option<&'a [CopyOperation]> {
    // SAFETY: the caller passes that many, and every version starts with its number and kind.
    unsafe {
        let is_known = |index| match first.add(index).cast::<[u16; 2]>().read() {
            [CopyOperation::VERSION, kind] => kind <= CopyOperation::LAST_KIND,
            _ => false,
        };
        let are_known = KNOWS_BATCHES.load(Relaxed) && !first.is_null() && (0..count).all(is_known);
        are_known.then(|| slice::from_raw_parts(first, count))
    }
}

/// The destination, its agent, the source and the size of each copy in an operation.
unsafe fn entries(operation: &CopyOperation) -> impl Iterator<Item = (u64, Agent, u64, u64)> {
    let count = usize::from(operation.num_entries);
    let has_one_source = count == 0 || operation.kind == CopyOperation::BROADCAST;
    (0..count.max(1)).map_while(move |entry| {
        let get = |field, is_one| match is_one {
            true => Some(field),
            // SAFETY: the field is then a list with a word for each entry.
            false => unsafe { list(field, count) }.get(entry).copied(),
        };
        let (to, agent) = (get(operation.dst, count == 0)?, get(operation.dst_agent, count == 0)?);
        let (from, size) =
            (get(operation.src, has_one_source)?, get(operation.size, has_one_source)?);
        Some((to, Agent(agent), from, size))
    })
}

/// # Safety
/// The address is null, or that of `count` values which outlive the result.
unsafe fn list<'a, T>(address: u64, count: usize) -> &'a [T] {
    // SAFETY: as the caller says.
    if address == 0 { &[] } else { unsafe { slice::from_raw_parts(address as *const T, count) } }
}

fn report(to: u64, from: u64, bytes: u64, is_async: bool) {
    observe::event(events::COPY, &[Address(to), Address(from), Uint(bytes), Bool(is_async)]);
}

/// How the copies on one signal are timed.
enum Timer {
    Watched(Signal),
    Polled(Signal),
    /// This many are not.
    Untimed(u64),
}

impl Timer {
    /// For a signal that `copies` copies count down, which move these bytes on these routes.
    unsafe fn start(
        signal: Signal,
        copies: i64,
        (count, dependencies): Dependencies,
        routes: impl IntoIterator<Item = (Route, u64)>,
    ) -> Self {
        // The runtime does nothing for an empty copy, not even to the signal.
        let routes: Vec<_> = routes.into_iter().filter(|it| it.1 > 0).collect();
        // It refuses a copy without a signal.
        if routes.is_empty() || signal == Signal::default() {
            return Self::Untimed(0);
        }
        let work: Vec<_> = routes.iter().map(|it| Launched::new(describe(*it))).collect();
        let (is_timed, timer) = match &work[..] {
            [only] if copies == 1 && !TOOL_BELOW.load(Relaxed) => {
                let (((agent, _), _), index) = (routes[0], only.work.correlation);
                let watch =
                    Watch { agent, queue: None, index, launched: Some(*only), waits: count > 0 };
                (borrowed_signals::start(signal, watch), Self::Watched(signal))
            }
            _ => {
                // SAFETY: the caller passes the program's list.
                let dependencies = unsafe { list(dependencies as u64, count as usize) };
                (polled::start(signal, copies, dependencies, &work), Self::Polled(signal))
            }
        };
        if is_timed {
            return timer;
        }
        work.iter().for_each(Launched::cancel);
        Self::Untimed(copies as u64)
    }
}

fn submit(timers: impl IntoIterator<Item = Timer>, copy: impl FnOnce() -> Status) -> Status {
    let status = copy();
    for timer in timers {
        match (timer, status == STATUS_SUCCESS) {
            (Timer::Watched(signal), false) => borrowed_signals::cancel(signal),
            (Timer::Polled(signal), false) => polled::cancel(signal),
            (Timer::Untimed(copies), true) => recorder::lose(Lost::SignalShared, copies),
            _ => {}
        }
    }
    status
}

fn describe((route, bytes): (Route, u64)) -> Work {
    static COPIES: AtomicU64 = AtomicU64::new(0);
    let (operation, queue) = (operation(OperationKind::Copy, route.1), track(route));
    let (mut launch, correlation) = (launcher(), COPIES.fetch_add(1, Relaxed));
    if let Some(graph) = run::current() {
        queues::enter_unsent();
        launch = launch.map(|launcher| graph.transfer(launcher, OperationKind::Copy, bytes));
    }
    Work { operation, queue, launch, correlation, bytes, ..Work::default() }
}

fn track(route @ (agent, name): Route) -> Id {
    let mut tracks = held(TRACKS.lock());
    // Far from the numbers of the runtime's queues, which count from zero.
    let number = 1_000_000 + tracks.len() as u64;
    *tracks.entry(route).or_insert_with(|| {
        let device = agents::device(agent).unwrap_or_default();
        let queue = Queue { device, number, name: name.into() };
        recorder::define(&Definition::Queue(queue)).unwrap_or_default()
    })
}
