//! The packet processor of a compute queue. It runs AQL packets one after another.

use std::sync::atomic::{AtomicI64, AtomicU16, AtomicU32, AtomicU64, Ordering};

use crate::kernels::Dispatch;
use crate::queue::Queue;
use crate::{clock, event};

const VENDOR_SPECIFIC: u16 = 0;
const INVALID: u16 = 1;
const KERNEL_DISPATCH: u16 = 2;
const BARRIER_AND: u16 = 3;
const BARRIER_OR: u16 = 5;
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

pub fn run(queue: &Queue) -> Option<()> {
    let slots = queue.ring_bytes as u64 / 64;
    // Producers may ring out of order; the highest value counts.
    let mut rung = 0;
    for index in 0.. {
        let slot = queue.ring + (index % slots) as usize * 64;
        // SAFETY: the slot is in the ring, which the runtime keeps until it destroys the queue.
        let header = unsafe { &*(slot as *const AtomicU16) };
        let kind = || header.load(Ordering::Acquire) & 0xff;
        queue.wait(|| {
            if index >= rung {
                rung = rung.max(queue.doorbell.load(Ordering::Acquire).wrapping_add(1));
            }
            index < rung && kind() != INVALID
        })?;
        // SAFETY: as above, and a valid header publishes the rest of the packet.
        let (kind, words) = (kind(), unsafe { *(slot as *const [u64; 8]) });
        let start = clock::now();
        let end = execute(queue, kind, &words, start)?;
        header.store(INVALID, Ordering::Relaxed);
        queue.read_index().store(index + 1, Ordering::Release);
        if let Some(done) = signal(words[7]) {
            complete(queue, done, start, end);
        }
    }
    None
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
                node: queue.node,
            };
            // SAFETY: the packet comes from the runtime.
            let end = start + unsafe { dispatch.run() }.as_nanos() as u64;
            clock::sleep_until(end);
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
        // PM4 commands, with which the runtime flushes caches that the rig does not have.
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
        done.start.store(clock::gpu_ticks(queue.node, start), Ordering::Relaxed);
        done.end.store(clock::gpu_ticks(queue.node, end), Ordering::Relaxed);
    }
    // Read first: the signal's owner may destroy it as soon as the value drops.
    let interrupt = (done.mailbox != 0).then_some(done.event);
    done.value.fetch_sub(1, Ordering::Release);
    if let Some(id) = interrupt {
        event::raise(id);
    }
}

/// Like the hardware, a queue writes timestamps only when its `amd_queue_t` asks for them.
fn profiling(queue: &Queue) -> bool {
    const READ_INDEX_TO_PROPERTIES: usize = 52;
    const ENABLE_PROFILING: u32 = 1 << 3;
    let read_index: *const AtomicU64 = queue.read_index();
    // SAFETY: both fields are in the runtime's `amd_queue_t`.
    let properties = unsafe { &*read_index.byte_add(READ_INDEX_TO_PROPERTIES).cast::<AtomicU32>() };
    properties.load(Ordering::Relaxed) & ENABLE_PROFILING != 0
}
