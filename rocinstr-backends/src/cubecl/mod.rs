//! Gives the kernels of CubeCL, and so of Burn, to the spans of the threads that asked for them.
//!
//! CubeCL runs each device's requests in order on threads of its own, its *runners*, and tells each
//! request which *stream* (sending thread) it came from. So whenever a thread's spans change, it sends
//! a *marker* down the same queue, and a launch belongs to its stream's latest marker.

mod devices;
mod runner;
mod sender;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rocinstr_core::os::find_loaded;
use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder::{self, Origin, RELAY, Relay};

use crate::process::fork::Birthplace;
use runner::Device;

static DEVICES: OnceLock<(Birthplace, Vec<&'static Device>)> = OnceLock::new();
static HOOKS: Relay = Relay { moved, sender: runner::current_sender };

/// Call it before `main`, or as a library is loaded.
pub fn attach() {
    RELAY.give_to(&HOOKS);
    // While a library is being loaded, a new thread would wait for the loader, and we for the thread.
    let address = (&raw const HOOKS).addr();
    if find_loaded(|it| it.holds(address).then(|| it.path().is_empty())) == Some(true) {
        join_runners();
    }
}

/// Starts the runners, ahead of the program. Joining one that is at work could hang: CubeCL holds a
/// lock until the runner has answered, which the requests ahead of ours may need. That lock is the
/// whole process's, so a spare thread cannot wait in our place. And a runner cannot join itself: CubeCL
/// panics if a service is added during another's request.
#[cold]
fn join_runners() {
    static BEGUN: AtomicBool = AtomicBool::new(false);
    if BEGUN.swap(true, Relaxed) {
        return;
    }
    let (late, free): (Vec<_>, Vec<_>) =
        devices::chosen().into_iter().partition(|it| devices::has_runner(*it));
    for index in late {
        let text = format!(
            "CubeCL used device {index} before this library's first span, so spans do not reach it"
        );
        recorder::note("cubecl", &text);
    }
    let devices = signal_mask::blocked(|| free.into_iter().map(Device::start).collect());
    let _ = DEVICES.set((Birthplace::here(), devices));
}

fn moved(origin: Origin) -> bool {
    if DEVICES.get().is_none() {
        join_runners();
    }
    // A forked child has the queues but no runners. And a runner must not wait for itself.
    DEVICES.get().is_some_and(|(birthplace, devices)| {
        birthplace.is_here()
            && !runner::is_this_thread()
            && sender::moved(devices, origin.annotated())
    })
}
