//! Interrupts: the events on which the runtime sleeps while it waits for a signal.

use std::collections::BTreeSet;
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

static RAISED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
static CHANGED: Condvar = Condvar::new();

/// Wakes whoever waits for event `id`, now or next.
pub fn raise(id: u32) {
    if RAISED.lock().unwrap().insert(id) {
        CHANGED.notify_all();
    }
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
    event.map(|event| RAISED.lock().unwrap().remove(&{ event.id }));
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
    let none_raised = |raised: &mut BTreeSet<u32>| {
        events.iter().filter(|event| raised.remove(&{ event.id })).count() == 0
    };
    let (_guard, wait) =
        CHANGED.wait_timeout_while(RAISED.lock().unwrap(), limit, none_raised).unwrap();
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
