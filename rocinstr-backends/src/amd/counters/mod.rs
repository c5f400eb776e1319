//! Hardware counters of AMD GPUs, through rocprofiler-sdk's dispatch counting.
//!
//! `trace` times every kernel, with or without this module, and the SDK is not loaded until counters
//! are asked for. A kernel that is chosen is then moved out of the program's queue: `turns` gives
//! it the device to itself, and `runner` runs it on a side queue, the only one that the SDK sees.

mod agents;
mod catalog;
mod patience;
mod runner;
mod service;
mod side_queue;
mod turns;

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rocinstr_core::Site;
use rocinstr_core::recorder::{Launch, Work};
use rocinstr_core::settings::Settings;

use super::sys::{Agent, Packet};
use super::trace::router::{self, Dispatch, ROUTER, Router};
use super::trace::{self, sdk};
use crate::gpu::counters::{self, Counting, Error, Kernel, Ticket};
use catalog::Catalog;
use patience::Watch;
use runner::Runner;

/// How long to wait for the next counted kernel to be recorded.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_AT_EXIT: Duration = Duration::from_millis(200);

static HAS_ASKED: AtomicBool = AtomicBool::new(false);

/// Lets launches be counted. `trace::attach` must follow. `has_asked` loads the SDK at the start.
pub(super) fn attach(has_asked: bool) {
    static AS_CLIENT: sdk::Client = sdk::Client {
        initialize: service::initialize,
        has_asked: || HAS_ASKED.load(Relaxed) || Settings::current().0.counters.is_some(),
        on_unseen_kernel,
    };
    static AS_ROUTER: Router =
        Router { route, is_wanted: |work| counters::is_wanted(site_of(work)), unfinished };
    HAS_ASKED.fetch_or(has_asked, Relaxed);
    sdk::CLIENT.give_to(&AS_CLIENT);
    ROUTER.give_to(&AS_ROUTER);
}

/// The counters of a HIP device.
pub(super) fn device(index: u32) -> Result<&'static Counting, Error> {
    // A process that records nothing has not hooked the runtime yet, which HIP is about to start.
    attach(true);
    trace::attach();
    Ok(&agents::of_hip_device(index)?.gpu()?.counting)
}

/// Waits briefly for the last counted kernels.
pub(super) fn finish() {
    wait(PATIENCE_AT_EXIT);
}

/// Waits for the counted kernels to be recorded.
pub(crate) fn flush() {
    wait(PATIENCE);
}

fn runners() -> impl Iterator<Item = &'static Runner> {
    agents::known().iter().filter(|_| service::is_started()).filter_map(|slot| slot.runner())
}

fn wait(patience: Duration) {
    let mut watch = Watch::new();
    loop {
        let left = unfinished();
        if left == 0 || watch.stalled_for(left) > patience {
            return;
        }
        watch.pause();
    }
}

fn runner_of(agent: Agent) -> Option<&'static Runner> {
    agents::known().iter().find(|slot| slot.is_of(agent))?.runner()
}

fn unfinished() -> usize {
    runners().map(|runner| runner.turns.unfinished()).sum()
}

fn site_of(work: &Work) -> Option<&'static Site> {
    work.launch?.kernel_site()
}

fn route(dispatch: &Dispatch, out: &mut Vec<Packet>, send: router::Send) {
    let site = site_of(&dispatch.launched.work);
    let chosen = match dispatch.is_kernel && counters::is_wanted(site) {
        true => choose(dispatch, site).unwrap_or_else(|cause| {
            counters::warn(format!("no counters on AMD GPUs: {cause}"));
            None
        }),
        false => None,
    };
    let Some(runner) = runner_of(dispatch.agent) else { return send(out) };
    let admission = runner.turns.admit(dispatch.queue_id);
    if !chosen.is_some_and(|chosen| runner.take(&admission, dispatch, chosen, out)) {
        out.extend(admission.barrier());
        send(out);
    }
}

/// Decides whether to count a kernel. If so, its device has a runner.
fn choose(
    dispatch: &Dispatch,
    site: Option<&'static Site>,
) -> Result<Option<(&'static Catalog, Ticket)>, Error> {
    let slot = agents::of_agent(dispatch.agent)?;
    // A session on another device is no reason to start on this one.
    if slot.runner().is_none() && !site.is_some_and(counters::asks) {
        return Ok(None);
    }
    let gpu = slot.gpu()?;
    if let Some(obstacle) = dispatch.obstacle {
        gpu.counting.refuse(site, obstacle);
        return Ok(None);
    }
    HAS_ASKED.store(true, Relaxed);
    slot.start()?;
    let Work { grid, block, shared_bytes, .. } = dispatch.launched.work;
    let (name, handle) = (dispatch.name, dispatch.packet.kernel_object);
    let kernel = Kernel { name, handle, grid, block, shared_bytes };
    let ticket = gpu.counting.select(site, &kernel).ok();
    if ticket.is_some() {
        stop_before_the_sdk_does();
    }
    Ok(ticket.map(|ticket| (gpu.catalog, ticket)))
}

/// Exit handlers run in reverse order, so this one comes before those of the SDK.
fn stop_before_the_sdk_does() {
    extern "C" fn at_exit() {
        rocinstr_core::recorder::guard(|| {
            if service::is_started() {
                finish();
                runner::stop_counting();
            }
        });
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler is a plain function.
    REGISTERED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

fn on_unseen_kernel(launch: &Launch) -> bool {
    if counters::is_wanted(launch.kernel_site()) {
        counters::warn(
            "no counters on queues that this ROCm makes in a way that is new to rocinstr",
        );
    }
    service::is_started()
}
