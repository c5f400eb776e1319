//! Lets hardware counting move a kernel to a queue of its own.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rocinstr_core::hooks::Role;
use rocinstr_core::recorder::Work;

use super::finished::Launched;
use crate::amd::sys::{self, Agent, Packet};

/// A kernel on its way to the device.
pub(crate) struct Dispatch<'a> {
    pub packet: &'a Packet,
    pub launched: &'a Launched,
    pub name: &'a str,
    pub agent: Agent,
    /// The program's handle.
    pub queue: *mut sys::Queue,
    /// Its `id`, which is never reused.
    pub queue_id: u64,
    /// False for HIP's copy and fill kernels.
    pub is_kernel: bool,
    /// Why it cannot move to another queue.
    pub obstacle: Option<&'static str>,
}

/// Adds the packets that run the kernel on the program's queue, and time it.
pub(crate) type Send<'a> = &'a mut dyn FnMut(&mut Vec<Packet>);

pub(crate) struct Router {
    /// It adds three packets to `out`, or at most one and calls `send`. `out` may hold earlier
    /// kernels, which reach the device only after it returns.
    pub route: fn(&Dispatch, out: &mut Vec<Packet>, send: Send),
    /// Whether a launch from a kernel site goes to `route` though the router is not armed.
    pub is_wanted: fn(&Work) -> bool,
    /// How many moved kernels are not yet recorded.
    pub unfinished: fn() -> usize,
}

pub(crate) static ROUTER: Role<Router> = Role::new();
/// The moved kernels that are running, by the `id` of the queue that each is from.
pub(crate) static MOVED: Mutex<BTreeMap<u64, Launched>> = Mutex::new(BTreeMap::new());
/// While it is set, every kernel goes to the router.
pub(crate) static IS_ARMED: AtomicBool = AtomicBool::new(false);

/// The router, if this work must go to it.
#[inline]
pub(super) fn of(work: &Work) -> Option<&'static Router> {
    let has_site = || work.launch.is_some_and(|launch| launch.kernel_site().is_some());
    ROUTER.get().filter(|router| IS_ARMED.load(Relaxed) || has_site() && (router.is_wanted)(work))
}
