//! A copy engine. It runs the SDMA commands that the runtime builds.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;
use std::{ptr, slice};

use crate::chip::Gpu;
use crate::queue::Queue;
use crate::speeds::COPY_BYTES_PER_NS;
use crate::{clock, event, memory, poll};

// Operation in the low byte, variant in the next.
const NOP: u16 = 0;
const COPY_LINEAR: u16 = 1;
const COPY_RECTANGLE: u16 = 4 << 8 | 1;
const FENCE: u16 = 5;
const TRAP: u16 = 6;
const POLL: u16 = 8;
const ATOMIC_ADD: u16 = 10;
const FILL: u16 = 11;
const FLUSH_CACHES: u16 = 1 << 8 | 17;
const TIMESTAMP: u16 = 2 << 8 | 13;

/// The bits of a length. Older chips have 22, and their runtime leaves the others zero.
const LENGTH: u32 = (1 << 30) - 1;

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
            let address = |index: usize| memory::on_host::<u8>(long(index) as usize);
            let mut spend = |bytes: usize| {
                time += copy_time(bytes).as_nanos() as u64;
                copied = true;
            };
            match word(0) as u16 {
                NOP => 1,
                FLUSH_CACHES => 5,
                COPY_LINEAR => {
                    let bytes = (word(1) & LENGTH) as usize + 1;
                    ptr::copy(address(3), address(5), bytes);
                    spend(bytes);
                    7
                }
                COPY_RECTANGLE => {
                    spend(copy_rectangle(queue.gpu, &*command.cast()));
                    13
                }
                FILL => {
                    let words = (word(4) & LENGTH) as usize / 4 + 1;
                    slice::from_raw_parts_mut(address(1).cast(), words).fill(word(3));
                    spend(4 * words);
                    5
                }
                TIMESTAMP => {
                    if !copied {
                        time = clock::now();
                    }
                    *(long(1) as *mut u64) = clock::gpu_ticks(queue.gpu, time);
                    3
                }
                ATOMIC_ADD => {
                    clock::sleep_until(time);
                    copied = false;
                    (*(long(1) as *const AtomicU64)).fetch_add(long(3), Ordering::Release);
                    poll::look();
                    8
                }
                // Where the platform has no atomics, this is what completes a copy.
                FENCE => {
                    clock::sleep_until(time);
                    copied = false;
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
                    let (wanted, mask) = (word(3), word(4));
                    queue.wait(|| polled.load(Ordering::Acquire) & mask == wanted)?;
                    6
                }
                other => panic!("the rig does not know SDMA command {other:#x}"),
            }
        };
        read += 4 * length;
        queue.read_index.store(read, Ordering::Release);
    }
}

/// Copies a box of elements, and returns its bytes. Sizes and pitches are stored less one.
unsafe fn copy_rectangle(gpu: Gpu, command: &[u32; 13]) -> usize {
    let field =
        |word: usize, shift: u32, bits: u32| (command[word] as usize >> shift) & ((1 << bits) - 1);
    let is_gfx12 = gpu.chip().version >= 12_00_00;
    let (side_bits, depth_bits, pitch_shift) = if is_gfx12 { (16, 14, 16) } else { (14, 11, 13) };
    let element = 1 << field(0, 29, 3);
    // Source and destination each have five words: an address, an offset and two pitches.
    let row = |first: usize, y: usize, z: usize| {
        let x = field(first + 2, 0, side_bits);
        let y = y + field(first + 2, 16, side_bits);
        let z = z + field(first + 3, 0, depth_bits);
        let pitch = field(first + 3, pitch_shift, 32 - pitch_shift) + 1;
        let slice = field(first + 4, 0, 32) + 1;
        let base = field(first, 0, 32) | field(first + 1, 0, 32) << 32;
        memory::on_host::<u8>(base + (x + y * pitch + z * slice) * element)
    };
    let bytes = (field(11, 0, side_bits) + 1) * element;
    let (rows, slices) = (field(11, 16, side_bits) + 1, field(12, 0, depth_bits) + 1);
    for z in 0..slices {
        for y in 0..rows {
            // SAFETY: the caller's command names valid memory.
            unsafe { ptr::copy(row(1, y, z), row(6, y, z), bytes) };
        }
    }
    bytes * rows * slices
}
