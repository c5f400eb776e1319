//! Running kernels one at a time while a counting context is started, with the real SDK's faults.
//!
//! Starting or stopping the context sets a barrier, which the next kernel of each queue waits at. It
//! is cleared by as many completions as there were kernels in flight. But kernels from before the
//! first start never report theirs; each report comes before the count is lowered; and a cleared
//! barrier's signal is destroyed while packets still name it, so the next one may take its handle.

use std::sync::Mutex;

use crate::lock;
use crate::runtime::{new_signal, signal_destroy, signal_store};

static STATE: Mutex<State> = Mutex::new(State {
    is_on: false,
    was_on: false,
    in_flight: 0,
    barriers: Vec::new(),
    last_turn: 0,
    ran_alone: 0,
});

struct State {
    is_on: bool,
    was_on: bool,
    in_flight: usize,
    barriers: Vec<Barrier>,
    /// The signal that falls when the latest kernel to run alone has ended.
    last_turn: u64,
    ran_alone: u64,
}

struct Barrier {
    signal: u64,
    awaited: usize,
    /// The queues that have a packet for it.
    queues: Vec<u64>,
}

/// A kernel in flight.
pub struct Place {
    reports: bool,
    turn: Option<u64>,
}

pub fn was_ever_on() -> bool {
    lock(&STATE).was_on
}

pub fn ran_alone() -> u64 {
    lock(&STATE).ran_alone
}

pub fn switch(is_on: bool, has_queues: bool) {
    let mut state = lock(&STATE);
    (state.is_on, state.was_on) = (is_on, true);
    if has_queues {
        state.destroy_cleared();
        let (signal, awaited) = (new_signal(), state.in_flight);
        signal_store(signal, i64::from(awaited > 0));
        state.barriers.push(Barrier { signal, awaited, queues: Vec::new() });
    }
}

/// Also gives the signals that the kernel must wait for.
pub fn enqueue(queue: u64) -> (Place, Vec<u64>) {
    let state = &mut *lock(&STATE);
    let mut awaited = Vec::new();
    state.in_flight += 1;
    if let Some(barrier) = state.barriers.last_mut()
        && barrier.awaited > 0
        && !barrier.queues.contains(&queue)
    {
        barrier.queues.push(queue);
        awaited.push(barrier.signal);
    }
    let turn = state.is_on.then(new_signal);
    if let Some(turn) = turn {
        awaited.push(std::mem::replace(&mut state.last_turn, turn));
        state.ran_alone += 1;
    }
    (Place { reports: state.was_on, turn }, awaited)
}

pub fn complete(place: &Place) {
    if place.reports {
        let mut state = lock(&STATE);
        state.destroy_cleared();
        for barrier in state.barriers.iter_mut().filter(|barrier| barrier.awaited > 0) {
            barrier.awaited -= 1;
            signal_store(barrier.signal, i64::from(barrier.awaited > 0));
        }
    }
    place.turn.inspect(|turn| signal_store(*turn, 0));
    lock(&STATE).in_flight -= 1;
}

impl State {
    fn destroy_cleared(&mut self) {
        let cleared = self.barriers.iter().take_while(|barrier| barrier.awaited == 0).count();
        self.barriers.drain(..cleared).for_each(|barrier| signal_destroy(barrier.signal));
    }
}
