//! Queues from the runtime's shared pool (`hsa_amd_counted_queue_acquire`).
//!
//! Those cannot be intercepted, so the program gets an intercept queue in place of each. We keep
//! the runtime's, which answers for the pool's counts. Work goes on after a release, so ours is
//! never destroyed, but lent again.

use rocinstr_core::format::Lost;
use std::sync::Mutex;

use super::create::Request;
use super::{held, original, queues};
use crate::amd::sys::{self, Agent, Pointer, STATUS_SUCCESS, Status};

/// `HSA_QUEUE_INFO_USE_COUNT` and `HSA_QUEUE_INFO_HW_ID`.
const POOL_ATTRIBUTES: [u32; 2] = [2, 3];

struct Substitute {
    /// The agent, the priority, the error callback and its data.
    made_for: (Agent, u32, usize, usize),
    ours: usize,
    /// The runtime's queue, while ours is lent.
    theirs: Option<usize>,
}

static SUBSTITUTES: Mutex<Vec<Substitute>> = Mutex::new(Vec::new());

pub(super) fn forget() {
    held(SUBSTITUTES.lock()).clear();
}

pub(super) unsafe fn acquire(
    agent: Agent,
    priority: u32,
    callback: Pointer,
    data: Pointer,
    out: Pointer,
    acquire: impl FnOnce() -> Status,
) -> Status {
    let status = acquire();
    if status != STATUS_SUCCESS {
        return status;
    }
    let (slot, made_for) = (out.cast::<usize>(), (agent, priority, callback.addr(), data.addr()));
    let mut all = held(SUBSTITUTES.lock());
    let idle = all.iter().position(|it| it.made_for == made_for && it.theirs.is_none());
    // SAFETY: the call has just written a queue to the slot, and the request is the program's.
    unsafe {
        let make = || {
            let &sys::Queue { size, kind, .. } = &*(*slot as *const sys::Queue);
            let ours =
                Request { agent, size, kind, callback, data, scratch: 0, lds: 0 }.intercept()?;
            original::hsa_amd_queue_set_priority(ours.cast(), priority);
            all.push(Substitute { made_for, ours: ours as usize, theirs: None });
            Some(all.len() - 1)
        };
        match idle.or_else(make) {
            Some(index) => all[index].theirs = Some(slot.replace(all[index].ours)),
            None => queues::miss(Lost::UnseenQueue, 1),
        }
    }
    status
}

pub(super) unsafe fn release(handle: Pointer, release: impl FnOnce() -> Status) -> Status {
    let mut all = held(SUBSTITUTES.lock());
    let theirs =
        all.iter_mut().find(|it| it.ours == handle as usize).and_then(|it| it.theirs.take());
    drop(all);
    // SAFETY: the runtime lent that queue, and it has not been released.
    theirs.map_or_else(release, |it| unsafe { original::hsa_amd_counted_queue_release(it as _) })
}

pub(super) unsafe fn get_info(
    handle: Pointer,
    attribute: u32,
    value: Pointer,
    get: impl FnOnce() -> Status,
) -> Status {
    let find = || held(SUBSTITUTES.lock()).iter().find(|it| it.ours == handle as usize)?.theirs;
    match POOL_ATTRIBUTES.contains(&attribute).then(find).flatten() {
        // SAFETY: the program's own call, on the queue that it stands for.
        Some(theirs) => unsafe { original::hsa_amd_queue_get_info(theirs as _, attribute, value) },
        None => get(),
    }
}
