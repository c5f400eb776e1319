//! The PM4 commands with which aqlprofile programs and reads the counters. The others flush caches
//! or wait for the GPU to idle, and have nothing to do here.

use std::slice;

use crate::chip::Gpu;
use crate::{counters, memory};

const PREDICATE: u8 = 0x23;
const INDIRECT_BUFFER: u8 = 0x3f;
const COPY_DATA: u8 = 0x40;
const SET_USER_REGISTER: u8 = 0x79;
const FIRST_USER_REGISTER: u32 = 0xc000;

// What `COPY_DATA` copies from and to. As a destination, 5 is memory.
const REGISTER: u32 = 0;
const CACHED_MEMORY: u32 = 2;
const COUNTER: u32 = 4;
const IMMEDIATE: u32 = 5;
const MEMORY: u32 = 5;

fn address(words: &[u32]) -> *mut u32 {
    memory::on_host(words[0] as usize | (words[1] as usize & 0xffff) << 32)
}

/// Runs commands up to the first word that starts none.
pub unsafe fn run(gpu: Gpu, mut words: &[u32]) {
    let mut die = 0;
    while let [header, rest @ ..] = words
        && header >> 30 == 3
        && let Some((body, next)) = rest.split_at_checked((*header as usize >> 16 & 0x3fff) + 1)
    {
        match (header >> 8) as u8 {
            // SAFETY: the caller's commands name valid memory.
            INDIRECT_BUFFER => unsafe {
                run(gpu, slice::from_raw_parts(address(body), body[2] as usize & 0xf_ffff))
            },
            // Only the die with this bit runs what follows.
            PREDICATE => die = (body[0] >> 24).trailing_zeros(),
            SET_USER_REGISTER => {
                counters::of(gpu).write(FIRST_USER_REGISTER + (body[0] & 0xffff), body[1])
            }
            COPY_DATA => match (body[0] & 0xf, body[0] >> 8 & 0xf) {
                (IMMEDIATE, REGISTER | COUNTER) => counters::of(gpu).write(body[3], body[1]),
                // SAFETY: as above.
                (REGISTER | COUNTER, MEMORY | CACHED_MEMORY) => unsafe {
                    *address(&body[3..]) = counters::of(gpu).read(gpu.chip(), die, body[1])
                },
                _ => {}
            },
            _ => {}
        }
        words = next;
    }
}
