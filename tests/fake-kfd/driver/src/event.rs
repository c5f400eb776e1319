//! Interrupts: the events on which the runtime sleeps while it waits for a signal.

use std::collections::BTreeMap;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::ioctl::Outcome;
use crate::{fault, poll};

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
        _ => {
            state.wakes += 1;
            CHANGED.notify_all();
        }
    }
}

#[repr(C)]
pub struct Create {
    mailbox_page: u64,
    trigger: u32,
    kind: u32,
    resets_itself: u32,
    node: u32,
    id: u32,
    mailbox: u32,
}

pub fn create(request: &mut Create) -> Outcome {
    const MEMORY_EXCEPTION: u32 = 8;
    const MAILBOXES: u32 = 4096;
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let id = NEXT.fetch_add(1, Ordering::Relaxed);
    if request.kind == MEMORY_EXCEPTION {
        fault::MEMORY_EVENT.store(id, Ordering::SeqCst);
    }
    // The runtime brings the page, and gives a signal a mailbox if we name any. Nothing reads them.
    (request.mailbox_page, request.mailbox) = (4096, id % MAILBOXES);
    (request.id, request.trigger) = (id, id);
    Ok(())
}

pub fn destroy(id: &mut u32) -> Outcome {
    EVENTS.lock().unwrap().remove(id);
    CHANGED.notify_all();
    Ok(())
}

pub fn set(id: &mut u32) -> Outcome {
    raise(*id);
    poll::look();
    Ok(())
}

pub fn reset(id: &mut u32) -> Outcome {
    EVENTS.lock().unwrap().entry(*id).or_default().pending = false;
    Ok(())
}

#[repr(C)]
pub struct Wait {
    events: *mut Awaited,
    count: u32,
    /// The runtime only ever waits for any one of the events.
    for_all: u32,
    milliseconds: u32,
    timed_out: u32,
}

#[repr(C)]
struct Awaited {
    details: [u64; 4],
    more: u64,
    id: u32,
}

pub unsafe fn wait(request: &mut Wait) -> Outcome {
    // The caller has probably just rung a doorbell.
    poll::look();
    // SAFETY: the runtime passes that many.
    let events = unsafe { slice::from_raw_parts_mut(request.events, request.count as usize) };
    request.timed_out = sleep(events, Duration::from_millis(request.milliseconds.into())).into();
    if let Some(fault) = fault::MEMORY_FAULT.get()
        && let Some(event) =
            events.iter_mut().find(|it| it.id == fault::MEMORY_EVENT.load(Ordering::SeqCst))
    {
        (event.details, request.timed_out) = (*fault, 0);
    }
    Ok(())
}

/// Says whether the time ran out.
fn sleep(events: &[Awaited], limit: Duration) -> bool {
    let mut states = EVENTS.lock().unwrap();
    let ids = || events.iter().map(|event| event.id);
    if ids().filter(|id| std::mem::take(&mut states.entry(*id).or_default().pending)).count() > 0 {
        return false;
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
    wait.timed_out()
}
