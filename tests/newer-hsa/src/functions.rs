//! The functions that later runtimes add, made of those that this one has.

use std::sync::Mutex;
use std::{slice, thread};

use crate::is_asked;
use crate::table::*;

const INVALID_ARGUMENT: u32 = 0x1001;

/// Each with its slot in AMD's table.
pub fn all() -> Vec<(usize, *const ())> {
    let mut all = vec![
        (10, set_cu_mask as _),
        (39, set_priority as _),
        (68, queue_get_info as _),
        (76, counted_queue_acquire as _),
        (77, counted_queue_release as _),
        (78, batch_copy as _),
        (86, queue_create as _),
        (99, future_queue_create as _),
    ];
    if is_asked("trace_copies") {
        all.extend([(15, traced_copy::<false> as _), (16, traced_copy::<true> as _)]);
    }
    if is_asked("stall") {
        all.push((4, stall as _));
    }
    all
}

/// Nothing else shows a queue's priority.
extern "C" fn set_priority(queue: usize, priority: u32) -> u32 {
    eprintln!("queue {queue:#x} has priority {priority}");
    SET_PRIORITY.call(&[queue, priority as usize]) as u32
}

/// ROCm 7.0 does not give back the mask that was set.
extern "C" fn set_cu_mask(queue: usize, bits: u32, mask: *const u32) -> u32 {
    // SAFETY: the caller passes null, or at least one word.
    eprintln!("queue {queue:#x} has mask {:?} of {bits} bits", unsafe { mask.as_ref() });
    SET_CU_MASK.call(&[queue, bits as usize, mask as usize]) as u32
}

extern "C" fn stall() {
    loop {
        thread::park();
    }
}

extern "C" fn future_queue_create(agent: usize, queue: *mut usize) -> u32 {
    QUEUE_CREATE.call(&[agent, 64, 0, 0, 0, 0, 0, queue as usize]) as u32
}

/// A descriptor has 12 words: the version, flags and engine; the size and priority; the callback
/// and its data; the queue; and from the sixth on the engine's parameters.
extern "C" fn queue_create(agent: usize, first: *mut [usize; 12], count: u32) -> u32 {
    let make = |descriptor: &mut [usize; 12]| {
        let [head, size, callback, data, _, _, kind, ..] = *descriptor;
        let (engine, bytes) = (head >> 32 & 0xff, size & 0xffff_ffff);
        descriptor[4] = 0;
        if head & 0xffff != 1 || !bytes.is_power_of_two() {
            return INVALID_ARGUMENT;
        }
        if engine != 0 {
            descriptor[4] = Box::into_raw(Box::new([0usize; 5])) as usize;
            return 0;
        }
        let out = &raw mut descriptor[4] as usize;
        QUEUE_CREATE.call(&[agent, bytes / 64, kind, callback, data, kind >> 32, 0, out]) as u32
    };
    // SAFETY: the caller passes that many.
    let descriptors = unsafe { slice::from_raw_parts_mut(first, count as usize) };
    descriptors.iter_mut().map(make).fold(0, |first, next| if first == 0 { next } else { first })
}

/// The handles that are lent. The runtime's share hardware queues; these count as if all did.
static COUNTED: Mutex<Vec<usize>> = Mutex::new(Vec::new());

extern "C" fn counted_queue_acquire(
    agent: usize,
    _kind: u32,
    _priority: u32,
    _callback: usize,
    _data: usize,
    _flags: u64,
    queue: &mut usize,
) -> u32 {
    let status = future_queue_create(agent, queue);
    COUNTED.lock().unwrap().push(*queue);
    status
}

extern "C" fn counted_queue_release(queue: usize) -> u32 {
    let released = COUNTED.lock().unwrap().extract_if(.., |it| *it == queue).count();
    if released == 1 { 0 } else { INVALID_ARGUMENT }
}

extern "C" fn queue_get_info(queue: usize, attribute: u32, value: &mut i32) -> u32 {
    const USE_COUNT: u32 = 2;
    if attribute != USE_COUNT {
        return Slot::Amd(68).call(&[queue, attribute as usize, &raw mut *value as usize]) as u32;
    }
    let lent = COUNTED.lock().unwrap();
    *value = if lent.contains(&queue) { lent.len() as i32 } else { -1 };
    0
}

/// Linear copies only. An operation has 16 words: the version, kind and number of entries; the
/// signal; the source and its agent; the destination's agent; the destination; and the size.
extern "C" fn batch_copy(first: *const [usize; 16], count: u32, waits: u32, on: usize) -> u32 {
    // SAFETY: the caller passes that many.
    for operation in unsafe { slice::from_raw_parts(first, count as usize) } {
        let [head, signal, from, from_agent, to_agent, to, size, ..] = *operation;
        let entries = head >> 32 & 0xffff;
        // An operation counts its signal down once.
        SIGNAL_ADD.call(&[signal, entries.saturating_sub(1)]);
        for entry in 0..entries.max(1) {
            let of_entry = |field| match entries {
                0 => field,
                // SAFETY: an operation with entries points to a list for each such field.
                _ => unsafe { *(field as *const usize).add(entry) },
            };
            let [to, to_agent, from, size] = [to, to_agent, from, size].map(of_entry);
            let arguments = [to, to_agent, from, from_agent, size, waits as usize, on, signal];
            assert_eq!(ASYNC_COPY.call(&arguments) as u32, 0);
        }
    }
    0
}

#[allow(clippy::too_many_arguments, reason = "those of hsa_amd_memory_async_copy_on_engine")]
#[rustfmt::skip]
extern "C" fn traced_copy<const ON_ENGINE: bool>(
    to: usize, to_agent: usize, from: usize, from_agent: usize, size: usize, waits: usize,
    on: usize, theirs: usize, engine: usize, is_forced: usize,
) -> usize {
    const BELOW_ONE: [usize; 2] = [2, 1];
    extern "C" fn pass_on(_value: i64, theirs: usize) -> bool {
        SIGNAL_ADD.call(&[theirs, -1isize as usize]);
        false
    }
    let mut ours = 0usize;
    SIGNAL_CREATE.call(&[1, 0, 0, &raw mut ours as usize]);
    ASYNC_HANDLER.call(&[ours, BELOW_ONE[0], BELOW_ONE[1], pass_on as *const () as usize, theirs]);
    let copy = if ON_ENGINE { ASYNC_COPY_ON_ENGINE } else { ASYNC_COPY };
    copy.call(&[to, to_agent, from, from_agent, size, waits, on, ours, engine, is_forced])
}
