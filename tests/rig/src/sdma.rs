//! A copy engine. It runs the SDMA commands that the runtime builds for gfx9.

use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use crate::queue::Queue;
use crate::{clock, event};

/// The speed of every copy and fill on the rig.
pub const COPY_BYTES_PER_NS: u64 = 10;

// Operation in the low byte, variant in the next.
const NOP: u16 = 0;
const COPY_LINEAR: u16 = 1;
const FENCE: u16 = 5;
const TRAP: u16 = 6;
const POLL: u16 = 8;
const ATOMIC_ADD: u16 = 10;
const TIMESTAMP: u16 = 2 << 8 | 13;

pub fn copy_time(bytes: usize) -> Duration {
    Duration::from_nanos((bytes as u64).div_ceil(COPY_BYTES_PER_NS))
}

pub fn run(queue: &Queue) -> Option<()> {
    let mut read = 0;
    // The time on this engine's schedule, which copies advance by their nominal duration alone.
    let mut time = 0;
    let mut copied = false;
    loop {
        queue.wait(|| queue.doorbell.load(Ordering::Acquire) > read)?;
        let command = (queue.ring + read as usize % queue.ring_bytes) as *const u32;
        // SAFETY: the runtime never lets a command wrap around the ring, and the addresses in a
        // command stay valid until it is done.
        let length = unsafe {
            let word = |index: usize| *command.add(index);
            let long = |index: usize| command.add(index).cast::<u64>().read_unaligned();
            match word(0) as u16 {
                NOP => 1,
                COPY_LINEAR => {
                    let bytes = (word(1) & 0x3f_ffff) as usize + 1;
                    ptr::copy(long(3) as *const u8, long(5) as *mut u8, bytes);
                    time += copy_time(bytes).as_nanos() as u64;
                    copied = true;
                    7
                }
                TIMESTAMP => {
                    if !copied {
                        time = clock::now();
                    }
                    *(long(1) as *mut u64) = clock::gpu_ticks(queue.node, time);
                    3
                }
                ATOMIC_ADD => {
                    clock::sleep_until(time);
                    copied = false;
                    (*(long(1) as *const AtomicU64)).fetch_add(long(3), Ordering::Release);
                    8
                }
                FENCE => {
                    (*(long(1) as *const AtomicU32)).store(word(3), Ordering::Release);
                    4
                }
                TRAP => {
                    event::raise(word(1));
                    2
                }
                // The top bit says memory; without it the command flushes a register.
                POLL if word(0) >> 31 == 0 => 6,
                POLL => {
                    let polled = &*(long(1) as *const AtomicU32);
                    queue.wait(|| polled.load(Ordering::Acquire) & word(4) == word(3))?;
                    6
                }
                other => panic!("the rig does not know SDMA command {other:#x}"),
            }
        };
        read += 4 * length;
        queue.read_index().store(read, Ordering::Release);
    }
}
