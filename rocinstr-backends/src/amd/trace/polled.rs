//! Copies that are timed from the host, since their signal will not hold the device's times.
//!
//! A tool below us that traces copies gives the device a signal of its own, and each copy of a
//! batch overwrites the last one's times. Such a copy is taken to start when its dependencies and
//! the copy before it are seen to be done, and to end when its own signal is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Sender;
use std::sync::{Mutex, Once};

use rocinstr_core::format::Lost;
use rocinstr_core::recorder;

use super::finished::Launched;
use super::{held, timebase};
use crate::amd::sys::{Signal, Times};

/// Work that finishes on one signal.
struct Group {
    signal: Signal,
    /// Whether it is one copy, whose times the signal may hold after all.
    is_alone: bool,
    dependencies: Vec<Signal>,
    /// When it was submitted, or its last dependency was seen to be done.
    ready: u64,
    work: Vec<Launched>,
}

struct State {
    groups: Vec<Group>,
    /// Every signal that they name, and perhaps more.
    signals: BTreeSet<Signal>,
    /// When the last copy on each track ended.
    ends: BTreeMap<u32, u64>,
}

static STATE: Mutex<State> =
    Mutex::new(State { groups: Vec::new(), signals: BTreeSet::new(), ends: BTreeMap::new() });
/// Spares other programs the lock. Whatever orders the program's change of a signal after its
/// submission of the copy orders it after this is set.
static IS_USED: AtomicBool = AtomicBool::new(false);

static COLLECTOR: Mutex<Option<Sender<()>>> = Mutex::new(None);

/// Sets where to send word when there is a first copy to poll.
pub(super) fn wake_with(collector: Option<Sender<()>>) {
    *held(COLLECTOR.lock()) = collector;
}

/// Call before the work is submitted. False unless the signal counts just these `copies`.
pub(super) fn start(
    signal: Signal,
    copies: i64,
    dependencies: &[Signal],
    work: &[Launched],
) -> bool {
    IS_USED.store(true, Relaxed);
    let mut state = held(STATE.lock());
    let is_taken =
        state.signals.contains(&signal) && state.groups.iter().any(|it| it.signal == signal);
    if is_taken || signal.value() != copies {
        return false;
    }
    let dependencies: Vec<_> = dependencies.iter().copied().filter(|it| it.0 != 0).collect();
    state.signals.extend(dependencies.iter().chain([&signal]));
    let (is_alone, ready) = (copies == 1, timebase::now());
    state.groups.push(Group { signal, is_alone, dependencies, ready, work: work.into() });
    if state.groups.len() == 1
        && let Some(collector) = &*held(COLLECTOR.lock())
    {
        let _ = collector.send(());
    }
    true
}

/// For work that could not be submitted after all.
pub(super) fn cancel(signal: Signal) {
    let mut state = held(STATE.lock());
    let refused = state.groups.extract_if(.., |group| group.signal == signal);
    refused.flat_map(|group| group.work).for_each(|it| it.cancel());
}

/// Lets go of a signal that the program is about to write or destroy.
#[inline]
pub(super) fn settle(signal: Signal) {
    if IS_USED.load(Relaxed) {
        held(STATE.lock()).settle(signal);
    }
}

/// Records the copies that have finished, and says how many have not.
pub(super) fn collect() -> usize {
    held(STATE.lock()).collect()
}

pub(super) fn forget() {
    let mut state = held(STATE.lock());
    state.groups.clear();
    state.ends.clear();
}

impl State {
    #[cold]
    fn settle(&mut self, signal: Signal) {
        if !self.signals.remove(&signal) {
            return;
        }
        self.collect();
        let changed = self.groups.extract_if(.., |group| group.signal == signal);
        changed.flat_map(|group| group.work).for_each(|it| it.lose(Lost::SignalChanged));
        // The host is opening a gate, as far as we can tell.
        self.groups.iter_mut().for_each(|group| group.pass(|it| it == signal));
    }

    fn collect(&mut self) -> usize {
        self.groups.retain_mut(|group| {
            let is_done = group.signal.is_done();
            if is_done {
                group.record(&mut self.ends);
            } else {
                group.pass(Signal::is_done);
            }
            !is_done
        });
        if self.groups.is_empty() {
            self.signals.clear();
        }
        self.groups.iter().map(|group| group.work.len()).sum()
    }
}

impl Group {
    fn pass(&mut self, is_met: impl Fn(Signal) -> bool) {
        let waiting = self.dependencies.len();
        self.dependencies.retain(|&dependency| !is_met(dependency));
        if waiting > 0 {
            // While some remain, the copy has not begun either.
            self.ready = timebase::now();
        }
    }

    fn record(&self, ends: &mut BTreeMap<u32, u64>) {
        let by_device = self.is_alone.then(|| self.signal.copy_times()).flatten();
        let end = timebase::now();
        for launched in &self.work {
            let times = by_device.unwrap_or_else(|| {
                static NOTED: Once = Once::new();
                NOTED.call_once(|| recorder::note("hsa", ESTIMATED));
                let start = ends.insert(launched.work.queue.0, end).unwrap_or(0).max(self.ready);
                Times { start, end }
            });
            launched.record(Some(times));
        }
    }
}

const ESTIMATED: &str = "some copies' times are estimated from the host, and so too long: \
    another tool or a batch took the device's own";
