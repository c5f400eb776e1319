//! The packet processor of a compute queue. It runs AQL packets one after another.

use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU32, AtomicU64, Ordering};

use crate::kernels::Dispatch;
use crate::queue::Queue;
use crate::{clock, counters, event, pm4, poll};

const VENDOR_SPECIFIC: u16 = 0;
const INVALID: u16 = 1;
const KERNEL_DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;
const BARRIER_OR: u16 = 5;
const AMD_PM4: u64 = 1;
const AMD_BARRIER_VALUE: u64 = 2;

/// `amd_signal_t`.
#[repr(C)]
struct Signal {
    kind: i64,
    value: AtomicI64,
    mailbox: u64,
    event: u32,
    start: AtomicU64,
    end: AtomicU64,
}

fn signal<'a>(handle: u64) -> Option<&'a Signal> {
    // SAFETY: a handle is the signal's address, and a signal outlives the packets that name it.
    unsafe { (handle as *const Signal).as_ref() }
}

/// The place in the ring of packet `index`, which starts with the packet's header.
fn slot(queue: &Queue, index: u64) -> &AtomicU16 {
    let offset = index as usize * 64 % queue.ring_bytes;
    // SAFETY: the slot is in the ring, which the runtime keeps until it destroys the queue.
    unsafe { &*((queue.ring + offset) as *const AtomicU16) }
}

fn kind_of(slot: &AtomicU16) -> u16 {
    slot.load(Ordering::Acquire) & 0xff
}

fn words_of(slot: &AtomicU16) -> [u64; 8] {
    // SAFETY: a slot is that long, and a valid header publishes the rest of it.
    unsafe { *slot.as_ptr().cast() }
}

pub fn run(queue: &Queue) -> Option<()> {
    // Producers may ring out of order; the highest value counts.
    let rung = AtomicU64::new(0);
    for index in 0.. {
        let slot = slot(queue, index);
        queue.wait(|| {
            let was_rung = || index < rung.load(Ordering::Relaxed);
            if !was_rung() {
                let count = queue.doorbell.load(Ordering::Acquire).wrapping_add(1);
                rung.fetch_max(count, Ordering::Relaxed);
            }
            was_rung() && kind_of(slot) != INVALID
        })?;
        let (kind, words) = (kind_of(slot), words_of(slot));
        let start = clock::now();
        let end = execute(queue, kind, &words, start)?;
        slot.store(INVALID, Ordering::Relaxed);
        queue.read_index.store(index + 1, Ordering::Release);
        if let Some(done) = signal(words[7]) {
            complete(queue, done, start, end);
        }
    }
    None
}

/// The packet that the queue is at, for the report of a hang.
pub fn describe(queue: &Queue) -> String {
    let index = queue.read_index.load(Ordering::Acquire);
    let slot = slot(queue, index);
    match kind_of(slot) {
        INVALID => format!("idle after {index} packets"),
        KERNEL_DISPATCH => format!("packet {index} is a kernel"),
        BARRIER_AND | BARRIER_OR => {
            let words = words_of(slot);
            let signals = words[1..6].iter().filter_map(|&it| Some((it, value(signal(it)?))));
            format!("packet {index} waits for (signal, value) {:x?}", Vec::from_iter(signals))
        }
        _ => format!("packet {index} is {:x?}", words_of(slot)),
    }
}

/// Returns when the packet is done, with the time at which it was.
fn execute(queue: &Queue, kind: u16, words: &[u64; 8], start: u64) -> Option<u64> {
    let values = || words[1..6].iter().filter_map(|&handle| signal(handle)).map(value);
    match kind {
        KERNEL_DISPATCH => {
            let dispatch = Dispatch {
                workgroup: [words[0] >> 32, words[0] >> 48, words[1]].map(|size| size as u16),
                grid: [words[1] >> 32, words[2], words[2] >> 32].map(|size| size as u32),
                kernel_object: words[4] as *const u8,
                arguments: words[5] as *const u8,
                gpu: queue.gpu,
                errors: queue.errors,
            };
            // SAFETY: the packet comes from the runtime.
            let (kernel, work) = unsafe { dispatch.identify() };
            counters::of(queue.gpu).begin(work);
            // SAFETY: it is the function for this kernel's arguments.
            let end = start + unsafe { kernel(&dispatch) }.as_nanos() as u64;
            clock::sleep_until(end);
            counters::of(queue.gpu).end(work);
            return Some(end);
        }
        BARRIER_AND => queue.wait(|| values().all(|value| value == 0))?,
        BARRIER_OR => queue.wait(|| values().any(|value| value == 0))?,
        VENDOR_SPECIFIC if words[0] >> 16 & 0xff == AMD_BARRIER_VALUE => {
            let (wanted, mask) = (words[2] as i64, words[3] as i64);
            let holds = |value: i64| match words[4] as u32 {
                0 => value == wanted,
                1 => value != wanted,
                2 => value < wanted,
                _ => value >= wanted,
            };
            queue.wait(|| signal(words[1]).is_none_or(|it| holds(value(it) & mask)))?;
        }
        VENDOR_SPECIFIC if words[0] >> 16 & 0xff == AMD_PM4 => {
            // Behind the header is one command, which jumps to a buffer of more.
            let jump = [words[0] >> 32, words[1], words[1] >> 32, words[2]];
            // SAFETY: the packet comes from the runtime or from aqlprofile.
            unsafe { pm4::run(queue.gpu, &jump.map(|word| word as u32)) };
        }
        VENDOR_SPECIFIC => {}
        _ => panic!("the rig does not know AQL packet type {kind}"),
    }
    Some(clock::now())
}

fn value(signal: &Signal) -> i64 {
    signal.value.load(Ordering::Acquire)
}

fn complete(queue: &Queue, done: &Signal, start: u64, end: u64) {
    if profiling(queue) {
        done.start.store(clock::gpu_ticks(queue.gpu, start), Ordering::Relaxed);
        done.end.store(clock::gpu_ticks(queue.gpu, end), Ordering::Relaxed);
    }
    // Read first: the signal's owner may destroy it as soon as the value drops.
    let interrupt = (done.mailbox != 0).then_some(done.event);
    done.value.fetch_sub(1, Ordering::Release);
    if let Some(id) = interrupt {
        event::raise(id);
    }
    poll::look();
}

/// Like the hardware, a queue writes timestamps only when its `amd_queue_t` asks for them.
fn profiling(queue: &Queue) -> bool {
    const READ_INDEX_TO_PROPERTIES: usize = 52;
    const ENABLE_PROFILING: u32 = 1 << 3;
    let read_index: *const AtomicU64 = queue.read_index;
    // SAFETY: both fields are in the runtime's `amd_queue_t`.
    let properties = unsafe { &*read_index.byte_add(READ_INDEX_TO_PROPERTIES).cast::<AtomicU32>() };
    properties.load(Ordering::Relaxed) & ENABLE_PROFILING != 0
}
