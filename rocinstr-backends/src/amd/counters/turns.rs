//! Giving a counted kernel the device to itself, while all others stay concurrent.
//!
//! The hardware's counters are for the whole device. So a counted launch waits until the kernels of
//! other queues have ended, and then closes a gate. Kernels that are launched on other queues while
//! it is closed wait for it on the device. Work only ever waits for work that was launched earlier,
//! as it does for the program's own events, so the two cannot form a cycle.
//!
//! Kernels that wait for each other can. So when the device makes no progress for a while, either
//! wait is given up, and the launch is not counted.

use std::sync::atomic::Ordering::Release;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use rocinstr_core::recorder;
use rocinstr_core::sync::lock;
use rocinstr_core::{Site, SiteInfo, SiteKind};

use super::patience::Watch;
use super::side_queue::barrier_on;
use crate::amd::sys::{Agent, Packet, Signal};
use crate::amd::trace::{original, queues, router};
use crate::gpu::counters::Error;

/// How long the device may go without ending a kernel. It halves with each wait that is given up,
/// so a kernel that never ends does not cost this much at every launch.
const PATIENCE: Duration = Duration::from_secs(2);
const LEAST_PATIENCE: Duration = Duration::from_millis(10);

static WAITING: Site = Site::new(SiteInfo {
    category: "counters",
    ..SiteInfo::new(SiteKind::Wait, "waiting to count a kernel alone")
});

/// One device's turns.
pub struct Turns {
    pub agent: Agent,
    /// Held by a launcher from its decision until its kernel is among those in flight.
    admission: Mutex<()>,
    state: Mutex<State>,
    /// Zero while the gate is open.
    gate: Signal,
    /// The number of barriers that have not passed the gate yet.
    at_gate: Signal,
}

struct State {
    /// The counted kernels that have not been recorded, all of one queue of the program's.
    unfinished: usize,
    owner: u64,
    is_closed: bool,
    /// How often the gate was opened with a kernel unfinished.
    forced: u64,
    patience: Duration,
}

/// A launcher's exclusive right to add to the device's work.
pub struct Admission<'a> {
    turns: &'a Turns,
    queue: u64,
    _guard: MutexGuard<'a, ()>,
}

/// A counted kernel's hold on the device.
pub struct Turn {
    forced: u64,
}

fn set(signal: Signal, value: i64) {
    // SAFETY: our signals are never destroyed, and the runtime stays up.
    unsafe { original::hsa_signal_store_screlease(signal, value) }
}

impl Turns {
    /// From now on, every launch is routed.
    pub fn new(agent: Agent) -> Result<Self, Error> {
        let zero = || Signal::new().inspect(|signal| set(*signal, 0));
        let (gate, at_gate) = zero().zip(zero()).ok_or("the runtime makes no signal".to_owned())?;
        let state =
            State { unfinished: 0, owner: 0, is_closed: false, forced: 0, patience: PATIENCE };
        router::IS_ARMED.store(true, Release);
        Ok(Self { agent, admission: Mutex::new(()), state: Mutex::new(state), gate, at_gate })
    }

    /// For a launch on the queue with that id.
    pub fn admit(&self, queue: u64) -> Admission<'_> {
        Admission { turns: self, queue, _guard: lock(&self.admission) }
    }

    /// The counted kernels that have not been recorded.
    pub fn unfinished(&self) -> usize {
        lock(&self.state).unfinished
    }

    /// Opens the gate if kernels have stood at it for too long: the counted kernel, or one ahead of
    /// it, may be waiting for them.
    pub fn relieve(&self, watch: &mut Watch) {
        if self.at_gate.is_done() {
            return watch.restart();
        }
        let stalled = watch.stalled_for(queues::in_flight(self.agent, |_| true));
        let mut state = lock(&self.state);
        if state.is_closed && stalled > state.patience {
            state.forced += 1;
            state.lose_patience();
            self.open(&mut state);
        }
    }

    /// Whether the kernel has had the device to itself so far.
    pub fn is_alone(&self, turn: &Turn) -> bool {
        lock(&self.state).forced == turn.forced
    }

    /// For a kernel that has ended and been recorded.
    pub fn end(&self, turn: Turn) {
        let mut state = lock(&self.state);
        state.unfinished -= 1;
        if state.forced == turn.forced {
            state.patience = PATIENCE;
        }
        if state.unfinished == 0 {
            self.open(&mut state);
        }
    }

    fn open(&self, state: &mut State) {
        state.is_closed = false;
        set(self.gate, 0);
    }
}

impl State {
    fn lose_patience(&mut self) {
        self.patience = (self.patience / 2).max(LEAST_PATIENCE);
    }
}

impl Admission<'_> {
    /// The barrier that a kernel needs ahead of it, if another queue's is being counted.
    pub fn barrier(&self) -> Option<Packet> {
        let (turns, state) = (self.turns, lock(&self.turns.state));
        if !state.is_closed || state.owner == self.queue {
            return None;
        }
        static NOTED: std::sync::Once = std::sync::Once::new();
        let note = "kernels of other streams were held back while counted ones ran, which adds \
                    to the gaps between them but not to their times";
        NOTED.call_once(|| recorder::note("counters", note));
        // SAFETY: our signals are never destroyed, and the runtime stays up.
        unsafe { original::hsa_signal_add_screlease(turns.at_gate, 1) };
        Some(barrier_on(turns.gate, turns.at_gate))
    }

    /// Waits until no other queue has a kernel in flight, and closes the gate. The launcher's own
    /// queue may be as far ahead as it likes. `None` if the others do not end.
    pub fn take_turn(&self) -> Option<Turn> {
        if !self.is_quiet() {
            let frame = recorder::enter(&WAITING);
            let is_quiet = self.wait_until_quiet();
            frame.into_iter().for_each(recorder::leave);
            if !is_quiet {
                return None;
            }
        }
        let mut state = lock(&self.turns.state);
        (state.owner, state.is_closed) = (self.queue, true);
        state.unfinished += 1;
        set(self.turns.gate, 1);
        Some(Turn { forced: state.forced })
    }

    fn is_quiet(&self) -> bool {
        let turns = self.turns;
        let is_counting_another = {
            let state = lock(&turns.state);
            state.unfinished > 0 && state.owner != self.queue
        };
        // A barrier of this queue that is still at the gate would be shut out by our own turn.
        !is_counting_another
            && turns.at_gate.is_done()
            && queues::in_flight(turns.agent, |queue| queue != self.queue) == 0
    }

    fn wait_until_quiet(&self) -> bool {
        let (turns, mut watch) = (self.turns, Watch::new());
        while !self.is_quiet() {
            let unfinished = queues::in_flight(turns.agent, |_| true) + turns.unfinished();
            let mut state = lock(&turns.state);
            if watch.stalled_for(unfinished) > state.patience {
                state.lose_patience();
                return false;
            }
            drop(state);
            watch.pause();
        }
        true
    }
}
