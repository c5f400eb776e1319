//! Keeps an intercepted queue's hardware ring from filling, on ROCm 5.
//!
//! The program writes to a ring in front of the hardware's, so it no longer waits for the device.
//! When the hardware ring is full, ROCm 5 keeps one packet aside but goes on to the next: it then
//! reorders them, or fails an assertion. So we make the queue four times the size asked for, mark
//! each eighth of it with an empty barrier, and wait when the device is six marks behind. Even if
//! each of its packets became two, the program would by then have waited for the ring that it asked
//! for.

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use super::sys::{Packet, Signal};

const MARKS_AHEAD: usize = 6;

/// The ring for a queue of `asked` packets. A size that is out of range is the runtime's to refuse.
pub(super) fn ring_size(asked: u32, largest: u32) -> u32 {
    let is_valid = asked.is_power_of_two() && (64..=largest).contains(&asked);
    if is_valid { asked.saturating_mul(4).min(largest) } else { asked }
}

pub(super) struct Pace {
    stride: usize,
    since_mark: usize,
    marks: VecDeque<Signal>,
}

impl Pace {
    pub fn new(ring_size: u32) -> Self {
        Self { stride: ring_size as usize / 8, since_mark: 0, marks: VecDeque::new() }
    }

    /// Returns once `count` more packets fit, with a mark to write before them if one is due.
    pub fn admit(&mut self, count: usize) -> Option<Packet> {
        self.since_mark += count;
        if self.since_mark <= self.stride {
            return None;
        }
        self.since_mark = count + 1;
        let mark = if self.marks.len() < MARKS_AHEAD { Signal::new() } else { self.oldest() }?;
        self.marks.push_back(mark);
        Some(Packet::barrier(0, mark))
    }

    fn oldest(&mut self) -> Option<Signal> {
        let mark = self.marks.pop_front()?;
        while !mark.is_done() {
            thread::sleep(Duration::from_micros(100));
        }
        mark.rearm();
        Some(mark)
    }

    pub fn signals(&mut self) -> impl Iterator<Item = Signal> {
        self.marks.drain(..)
    }
}
