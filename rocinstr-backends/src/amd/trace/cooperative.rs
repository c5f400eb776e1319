//! Cooperative queues.
//!
//! The runtime has one for each GPU, and counts its users. Destroying an intercept queue around it
//! would delete it in spite of that count. So the program's users share one intercept queue, which
//! is one user to the runtime, and which is switched off and abandoned when the last has gone.

use std::sync::Mutex;

use super::{held, original, queues};
use crate::amd::sys::{self, Pointer, STATUS_SUCCESS, Status};

struct Shared {
    theirs: usize,
    ours: usize,
    users: usize,
}

static SHARED: Mutex<Vec<Shared>> = Mutex::new(Vec::new());

pub(super) fn forget() {
    held(SHARED.lock()).clear();
}

/// Adds a user to the intercept queue around `theirs`, which `make` makes for the first.
pub(super) fn share(
    theirs: *mut sys::Queue,
    make: impl FnOnce() -> Option<*mut sys::Queue>,
) -> Option<*mut sys::Queue> {
    let (mut all, theirs) = (held(SHARED.lock()), theirs as usize);
    if let Some(shared) = all.iter_mut().find(|it| it.theirs == theirs) {
        shared.users += 1;
        return Some(shared.ours as _);
    }
    make().inspect(|&ours| all.push(Shared { theirs, ours: ours as usize, users: 1 }))
}

/// Takes a user from the queue. `None` if it is not one of these.
pub(super) fn release(handle: Pointer) -> Option<Status> {
    let mut all = held(SHARED.lock());
    let position = all.iter().position(|it| it.ours == handle as usize)?;
    all[position].users -= 1;
    if all[position].users > 0 {
        return Some(STATUS_SUCCESS);
    }
    let theirs = all.swap_remove(position).theirs;
    // SAFETY: both queues exist, and no one uses either any more.
    Some(queues::destroy(handle, || unsafe {
        original::hsa_queue_inactivate(handle);
        original::hsa_queue_destroy(theirs as _)
    }))
}
