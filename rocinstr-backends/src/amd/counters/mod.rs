//! Hardware counters of AMD GPUs, through rocprofiler-sdk's dispatch counting.
//!
//! `hsa` times every kernel, with or without this module, and the SDK is not loaded until counters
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

pub(crate) use agents::device;

use super::sys::{Agent, Packet};
use super::trace::router::{self, Dispatch, ROUTER, Router};
use super::trace::{self, sdk};
use crate::gpu::counters::{self, Error, Kernel, Ticket};
use catalog::Catalog;
use patience::Watch;
use runner::Runner;

/// How long to wait for the next counted kernel to be recorded.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_AT_EXIT: Duration = Duration::from_millis(200);

static HAS_ASKED: AtomicBool = AtomicBool::new(false);

/// Lets launches be counted. `trace::attach` must follow. `sites` are the program's annotations.
pub fn attach(sites: impl IntoIterator<Item = &'static Site>) {
    let is_annotated = sites.into_iter().any(|site| !site.info().counters.is_empty());
    HAS_ASKED.fetch_or(is_annotated, Relaxed);
    let has_asked = || HAS_ASKED.load(Relaxed) || Settings::current().0.counters.is_some();
    let initialize = service::initialize;
    sdk::CLIENT.get_or_init(|| sdk::Client { initialize, has_asked, on_unseen_kernel });
    let is_wanted = |work: &Work| counters::is_wanted(site_of(work));
    ROUTER.get_or_init(|| Router { route, is_wanted, unfinished });
}

/// As [`attach`], for a program that opens a device itself.
fn ask() {
    HAS_ASKED.store(true, Relaxed);
    attach([]);
}

/// Waits briefly for the last counted kernels.
pub fn finish() {
    wait(PATIENCE_AT_EXIT);
}

/// Records the kernels and copies that the device has finished.
pub(crate) fn flush() {
    wait(PATIENCE);
    trace::collector::collect(usize::MAX);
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
    let site = site_of(dispatch.work);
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
    let Work { grid, block, shared_bytes, .. } = *dispatch.work;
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
