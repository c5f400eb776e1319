//! Keeps an intercepted queue's hardware ring from filling, on ROCm 5.
//!
//! The program writes to a ring in front of the hardware's. When the hardware's is full, ROCm 5
//! keeps one packet aside but goes on to the next: it then reorders them, or fails an assertion.
//! So our handler waits for room, which it learns of from an empty barrier in each eighth of the
//! ring. The program's own thread must not wait there, since it may be the one to open a gate
//! further up the queue: when room may run out, a thread of ours rings the doorbell for it.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder;

use super::{held, original};
use crate::amd::sys::{Packet, Signal};

/// The most that one of the program's packets becomes, with its share of the marks.
const GROWTH: u64 = 3;

pub(super) struct Pace {
    doorbell: Signal,
    hardware: Mutex<Hardware>,
    front: Mutex<Front>,
    changed: Condvar,
    is_stopped: AtomicBool,
}

/// What is known of the hardware's ring. Positions count the packets written to it.
#[derive(Default)]
struct Hardware {
    size: u64,
    written: u64,
    /// The device is past this position.
    passed: u64,
    /// The position of the latest mark.
    marked: u64,
    marks: VecDeque<(Signal, u64)>,
    spare: Vec<Signal>,
}

/// The doorbell's side. Its lock is never held while waiting for the device.
#[derive(Default)]
struct Front {
    /// A value for our thread to ring.
    due: Option<i64>,
    /// Whether our thread is ringing, and so perhaps waiting with the runtime's lock held.
    is_ringing: bool,
    thread: Option<JoinHandle<()>>,
}

impl Pace {
    pub fn new(ring_size: u32, doorbell: Signal) -> Arc<Self> {
        Arc::new(Self {
            doorbell,
            hardware: Mutex::new(Hardware { size: ring_size.into(), ..Hardware::default() }),
            front: Mutex::default(),
            changed: Condvar::new(),
            is_stopped: AtomicBool::new(false),
        })
    }

    /// Moves the write index, though not between a ring's check for room and the ring itself.
    pub fn between_rings<R>(&self, advance: impl FnOnce() -> R) -> R {
        let _front = held(self.front.lock());
        advance()
    }

    /// Rings now if the packets that are `waiting` surely fit, and else leaves it to our thread.
    pub fn ring(self: &Arc<Self>, value: i64, waiting: impl Fn() -> u64, ring: impl FnOnce()) {
        let mut front = held(self.front.lock());
        let fits = || self.hardware.try_lock().is_ok_and(|mut it| it.fits(GROWTH * waiting()));
        if !front.is_ringing && front.due.is_none() && fits() {
            return ring();
        }
        if front.thread.is_none() {
            let (pace, builder) = (Arc::clone(self), thread::Builder::new());
            let run = move || _ = recorder::guard(|| pace.ring_when_due());
            front.thread =
                signal_mask::blocked(|| builder.name("rocinstr pace".into()).spawn(run)).ok();
        }
        if front.thread.is_none() {
            drop(front);
            return ring();
        }
        if front.due.replace(value).is_none() {
            self.changed.notify_one();
        }
    }

    fn ring_when_due(&self) {
        loop {
            let mut front = held(self.front.lock());
            front.is_ringing = false;
            let is_idle = |front: &mut Front| front.due.is_none() && !self.is_stopped.load(Relaxed);
            front = held(self.changed.wait_while(front, is_idle));
            let Some(value) = front.due.take() else { return };
            front.is_ringing = true;
            drop(front);
            // SAFETY: the queue is destroyed only after `stop`, which waits for this thread.
            unsafe { original::hsa_signal_store_screlease(self.doorbell, value) };
        }
    }

    /// Returns once the packets fit, having put a mark before them if one is due. It empties them
    /// if the queue is being destroyed. `on_wait` is called before each wait.
    pub fn admit(&self, packets: &mut Vec<Packet>, on_wait: impl Fn()) {
        let mut hardware = held(self.hardware.lock());
        // Without a mark in the ring there is nothing to wait for.
        while !hardware.fits(packets.len() as u64 + 1) && !hardware.marks.is_empty() {
            if self.is_stopped.load(Relaxed) {
                // No later packet may overtake these.
                hardware.size = 0;
                return packets.clear();
            }
            on_wait();
            thread::sleep(Duration::from_micros(100));
        }
        if hardware.size == 0 {
            return packets.clear();
        }
        if let Some(mark) = hardware.mark() {
            packets.insert(0, Packet::barrier(0, mark));
        }
        hardware.written += packets.len() as u64;
    }

    /// Ends our thread, before the queue is destroyed.
    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
        let thread = held(self.front.lock()).thread.take();
        self.changed.notify_one();
        if let Some(thread) = thread {
            let _ = thread.join();
        }
    }

    /// For a queue that has been destroyed.
    pub fn close(&self) {
        let Hardware { marks, spare, .. } = &mut *held(self.hardware.lock());
        marks.drain(..).map(|mark| mark.0).chain(spare.drain(..)).for_each(Signal::destroy);
    }
}

impl Hardware {
    /// A quarter of the ring stays free, since the device's read index may lag behind a mark.
    fn fits(&mut self, count: u64) -> bool {
        while self.written + count - self.passed > self.size / 4 * 3 {
            let Some((mark, position)) = self.marks.pop_front_if(|mark| mark.0.is_done()) else {
                return false;
            };
            mark.rearm();
            self.spare.push(mark);
            self.passed = position;
        }
        true
    }

    fn mark(&mut self) -> Option<Signal> {
        if self.written - self.marked < self.size / 8 {
            return None;
        }
        let mark = self.spare.pop().or_else(Signal::new)?;
        self.written += 1;
        self.marked = self.written;
        self.marks.push_back((mark, self.written));
        Some(mark)
    }
}
