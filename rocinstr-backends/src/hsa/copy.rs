//! Copies. Asynchronous ones are timed by the device, through the program's own signal.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rocinstr_core::Value::{Address, Bool, Uint};
use rocinstr_core::format::{Definition, Id, Operation, OperationKind, Queue};
use rocinstr_core::recorder::{self, Work};

use super::sys::{self, Agent, Pointer, STATUS_SUCCESS, Signal, Status};
use super::{agents, events, held, observe, original, queues, watched};

const TO_DEVICE: &str = "copy host to device";
const TO_HOST: &str = "copy device to host";
const BETWEEN_DEVICES: &str = "copy device to device";

/// A copy's operation, and the queue that shows it.
type Track = (Id, Id);

/// By agent and direction.
static TRACKS: Mutex<BTreeMap<(u64, &str), Track>> = Mutex::new(BTreeMap::new());

pub(super) fn prepare() {
    held(TRACKS.lock()).clear();
    // SAFETY: the runtime is up.
    unsafe { original::hsa_amd_profiling_async_copy_enable(true) };
}

/// The program may not turn the timestamps off.
pub(super) fn keep_timestamps(_set: impl FnOnce() -> Status) -> Status {
    STATUS_SUCCESS
}

pub(super) fn blocking(
    to: Pointer,
    from: Pointer,
    size: usize,
    copy: impl FnOnce() -> Status,
) -> Status {
    report(to, from, size as u64, false);
    copy()
}

pub(super) fn linear(
    to: Pointer,
    to_agent: Agent,
    from: Pointer,
    from_agent: Agent,
    size: usize,
    signal: Signal,
    copy: impl FnOnce() -> Status,
) -> Status {
    report(to, from, size as u64, true);
    let is_gpu = |agent| agents::find(agent).is_some_and(|it| it.gpu_index.is_some());
    match (is_gpu(from_agent), is_gpu(to_agent)) {
        (true, true) => time(from_agent, BETWEEN_DEVICES, size as u64, signal, copy),
        (true, false) => time(from_agent, TO_HOST, size as u64, signal, copy),
        (false, true) => time(to_agent, TO_DEVICE, size as u64, signal, copy),
        // A thread of the runtime does it; no device is involved.
        (false, false) => copy(),
    }
}

/// `to` and `from` are `hsa_pitched_ptr_t`, which start with the address; `range` is in bytes,
/// rows and slices.
pub(super) unsafe fn rectangle(
    to: Pointer,
    from: Pointer,
    range: Pointer,
    agent: Agent,
    direction: u32,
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
    let name = match direction {
        sys::HOST_TO_DEVICE => TO_DEVICE,
        sys::DEVICE_TO_HOST => TO_HOST,
        _ => BETWEEN_DEVICES,
    };
    time(agent, name, bytes, signal, copy)
}

fn report(to: Pointer, from: Pointer, bytes: u64, is_async: bool) {
    observe::event(
        events::COPY,
        &[Address(to as u64), Address(from as u64), Uint(bytes), Bool(is_async)],
    );
}

fn time(
    agent: Agent,
    name: &'static str,
    bytes: u64,
    signal: Signal,
    copy: impl FnOnce() -> Status,
) -> Status {
    static COPIES: AtomicU64 = AtomicU64::new(0);
    // The runtime does nothing for the first, not even to the signal, and refuses the second.
    if bytes == 0 || signal == Signal::default() {
        return copy();
    }
    let (operation, queue) = track(agent, name);
    let (launch, correlation) = (queues::launcher(), COPIES.fetch_add(1, Ordering::Relaxed));
    let work = Work { operation, queue, launch, correlation, bytes, ..Work::default() };
    let is_watched = watched::start(signal, None, &work);
    let status = copy();
    match (is_watched, status == STATUS_SUCCESS) {
        (true, false) => watched::cancel(signal),
        (false, true) => recorder::lose("copies that share their signal with other work", 1),
        _ => {}
    }
    status
}

fn track(agent: Agent, name: &'static str) -> Track {
    let mut tracks = held(TRACKS.lock());
    // Far from the numbers of the runtime's queues, which count from zero.
    let number = 1_000_000 + tracks.len() as u64;
    *tracks.entry((agent.0, name)).or_insert_with(|| {
        let define = |definition| recorder::define(&definition).unwrap_or_default();
        let device = agents::find(agent).and_then(|agent| agent.device).unwrap_or_default();
        let operation =
            Operation { kind: OperationKind::Copy, name: name.into(), ..Operation::default() };
        let queue = Queue { device, number, name: name.into() };
        (define(Definition::Operation(operation)), define(Definition::Queue(queue)))
    })
}
