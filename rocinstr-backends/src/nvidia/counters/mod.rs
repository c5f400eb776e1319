//! Hardware counters of NVIDIA GPUs, through CUPTI's range profiler.

mod launches;
mod metrics;
mod pass;
mod profiler;
mod sampled;
#[cfg(all(test, not(loom)))]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use rocinstr_core::format::Definition;

use super::libraries;
use super::sys::profiler as sys;
use super::sys::profiler::Api;
use super::sys::{Context, SUCCESS};
use super::trace::subscriber::{self, quiet};
use super::trace::{catalog, graph_capture, tracer};
use crate::gpu::counters::{Counting, Error, lock};
use crate::process::library;
use metrics::Metrics;
pub(crate) use pass::settle;
use profiler::Profiler;

struct Gpu {
    api: &'static Api,
    driver: sys::Driver,
    ordinal: u32,
    metrics: &'static Metrics,
    counting: Counting,
    /// A device profiles one context at a time.
    profiler: Mutex<Option<Profiler>>,
}

impl Gpu {
    /// Runs `action` with a live context of this device current.
    fn within(&self, context: Context, action: impl FnOnce()) {
        // SAFETY: the context is alive: its destruction ends its pass and its profiler first.
        let was_pushed = unsafe { self.driver.cuCtxPushCurrent_v2(context) } == SUCCESS;
        action();
        if was_pushed {
            // SAFETY: the pointer is valid.
            unsafe { self.driver.cuCtxPopCurrent_v2(&mut std::ptr::null_mut()) };
        }
    }

    fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the call takes no pointer. A kernel's fault is sticky, so the program sees it too.
        let status = unsafe { self.driver.cuCtxSynchronize() };
        (status == SUCCESS).then_some(()).ok_or(Error::NotCounted("a kernel has faulted"))
    }
}

static GPUS: Mutex<BTreeMap<u32, Result<&'static Gpu, Error>>> = Mutex::new(BTreeMap::new());

/// Starts to hear of launches, after every other listener: the rest must act outside a pass.
pub(crate) fn listen() -> Result<(), Error> {
    static LISTENING: OnceLock<Result<(), String>> = OnceLock::new();
    let listen = || graph_capture::watch().and_then(|()| subscriber::listen(&launches::Launches));
    Ok(LISTENING.get_or_init(listen).clone()?)
}

/// The counters of the device with this CUDA ordinal.
pub(crate) fn device(ordinal: u32) -> Result<&'static Counting, Error> {
    Ok(&gpu(ordinal)?.counting)
}

/// Ends the profilers that `is_done` picks, and says whether there were any.
fn end_profilers(is_done: impl Fn(&Profiler) -> bool) -> bool {
    let gpus: Vec<_> = lock(&GPUS).values().flatten().copied().collect();
    let end = |gpu: &&Gpu| {
        let profiler = lock(&gpu.profiler).take_if(|profiler| is_done(profiler));
        profiler.map(|profiler| quiet(|| gpu.within(profiler.context, || drop(profiler)))).is_some()
    };
    gpus.into_iter().filter(end).count() > 0
}

fn gpu(ordinal: u32) -> Result<&'static Gpu, Error> {
    if tracer::is_forked() {
        return Err(Error::Unavailable("CUPTI does not work after a fork without an exec".into()));
    }
    lock(&GPUS).entry(ordinal).or_insert_with(|| quiet(|| open(ordinal))).clone()
}

fn open(ordinal: u32) -> Result<&'static Gpu, Error> {
    let (driver, api) = (sys::Driver::load(&libraries::driver()?.library)?, Api::get()?);
    // SAFETY: the call takes no pointer.
    if let status @ 1.. = unsafe { driver.cuInit(0) } {
        return Err(format!("CUDA does not start (error {status})").into());
    }
    let devices = catalog::learn_devices();
    let no_such = || format!("there is no CUDA device {ordinal}: {} can be seen", devices.len());
    let Some(Definition::Device(device)) = devices.get(ordinal as usize) else {
        return Err(no_such().into());
    };
    let name = device.name.clone();
    // SAFETY: neither call is given a pointer, and the name is a static string.
    let chip = unsafe {
        api.call(sys::Initialize::default())?;
        let named =
            api.call(sys::ChipName { deviceIndex: ordinal as usize, ..Default::default() })?;
        library::text(named.pChipName)
    };
    // Asking what is available takes 120 ms, and only a chip newer than CUPTI needs it.
    let metrics = Metrics::new(api, &chip, None)
        .or_else(|_| Metrics::new(api, &chip, Some(availability(api)?)))?;
    let metrics = &*Box::leak(Box::new(metrics));
    let counting = Counting::new(metrics, name, chip);
    Ok(Box::leak(Box::new(Gpu {
        api,
        driver,
        ordinal,
        metrics,
        counting,
        profiler: Mutex::new(None),
    })))
}

/// The counters that the current context can read, in CUPTI's own encoding.
fn availability(api: &Api) -> Result<Vec<u8>, Error> {
    // SAFETY: the first call only gives the size, which the second call's image has.
    unsafe {
        let mut params = api.call(sys::Availability::default())?;
        let mut image = vec![0; params.counterAvailabilityImageSize];
        params.pCounterAvailabilityImage = image.as_mut_ptr();
        api.call(params).map(|_| image)
    }
}
