//! Interrupts: the events on which the runtime sleeps while it waits for a signal.

use std::collections::BTreeMap;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::{SUCCESS, Status, WAIT_TIMEOUT};

/// `HsaEvent`, and behind it the word that a GPU writes before it interrupts.
#[repr(C, packed(4))]
struct Event {
    id: u32,
    kind: u32,
    details: [u32; 5],
    hardware_id: u64,
    mailbox_address: usize,
    hardware_data: u32,
    mailbox: u64,
}

#[derive(Default)]
struct State {
    /// Raised with nobody waiting, for whoever waits next.
    pending: bool,
    sleepers: u32,
    /// How often it has woken its sleepers.
    wakes: u64,
}

static EVENTS: Mutex<BTreeMap<u32, State>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

/// Wakes all who wait for event `id` now, or else the next one who does.
pub fn raise(id: u32) {
    let mut events = EVENTS.lock().unwrap();
    let state = events.entry(id).or_default();
    match std::mem::take(&mut state.sleepers) {
        0 => state.pending = true,
        _ => state.wakes += 1,
    }
    CHANGED.notify_all();
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtCreateEvent(
    kind: &u32,
    _manual: bool,
    raised: bool,
    out: &mut *mut Event,
) -> Status {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let id = NEXT.fetch_add(1, Ordering::Relaxed);
    // Never freed: a queue may still write the mailbox of a signal that was just destroyed.
    let event = Box::leak(Box::new(Event {
        id,
        kind: *kind,
        details: [0; 5],
        hardware_id: id.into(),
        mailbox_address: 0,
        hardware_data: id,
        mailbox: 0,
    }));
    event.mailbox_address = (&raw mut event.mailbox) as usize;
    if raised {
        raise(id);
    }
    *out = event;
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtDestroyEvent(event: Option<&Event>) -> Status {
    event.map(|event| EVENTS.lock().unwrap().remove(&{ event.id }));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtSetEvent(event: &Event) -> Status {
    raise(event.id);
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtWaitOnEvent(event: &Event, milliseconds: u32) -> Status {
    hsaKmtWaitOnMultipleEvents(&event, 1, false, milliseconds)
}

/// The runtime only ever waits for any one of the events.
#[unsafe(no_mangle)]
extern "C" fn hsaKmtWaitOnMultipleEvents(
    events: *const &Event,
    count: u32,
    _all: bool,
    milliseconds: u32,
) -> Status {
    // SAFETY: the runtime passes `count` events that we made.
    let events = unsafe { slice::from_raw_parts(events, count as usize) };
    let limit = Duration::from_millis(milliseconds.into());
    let mut states = EVENTS.lock().unwrap();
    let ids = || events.iter().map(|event| event.id);
    if ids().filter(|id| std::mem::take(&mut states.entry(*id).or_default().pending)).count() > 0 {
        return SUCCESS;
    }
    let lie_down = |id| {
        let state = states.entry(id).or_default();
        state.sleepers += 1;
        (id, state.wakes)
    };
    let before: Vec<_> = ids().map(lie_down).collect();
    let asleep = |states: &mut BTreeMap<u32, State>| {
        before.iter().all(|(id, wakes)| states.get(id).is_some_and(|it| it.wakes == *wakes))
    };
    let (mut states, wait) = CHANGED.wait_timeout_while(states, limit, asleep).unwrap();
    for (id, wakes) in before {
        if let Some(state) = states.get_mut(&id).filter(|state| state.wakes == wakes) {
            state.sleepers = state.sleepers.saturating_sub(1);
        }
    }
    if wait.timed_out() { WAIT_TIMEOUT } else { SUCCESS }
}

/// ROCm 6 passes the events' ages too, which a driver of our version does not keep.
#[unsafe(no_mangle)]
extern "C" fn hsaKmtWaitOnEvent_Ext(event: &Event, milliseconds: u32) -> Status {
    hsaKmtWaitOnEvent(event, milliseconds)
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtWaitOnMultipleEvents_Ext(
    events: *const &Event,
    count: u32,
    all: bool,
    milliseconds: u32,
) -> Status {
    hsaKmtWaitOnMultipleEvents(events, count, all, milliseconds)
}
