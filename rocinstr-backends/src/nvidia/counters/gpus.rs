//! The devices that count, each opened when it is first asked for.

use super::metrics::{Listen, Metrics};
use super::profiler::Profiler;
use super::support;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::Mutex;

use rocinstr_core::format::Definition;

use crate::gpu::counters::{Counting, Error, lock};
use crate::nvidia::libraries;
use crate::nvidia::sys::Driver;
use crate::nvidia::sys::profiler as sys;
use crate::nvidia::sys::profiler::Api;
use crate::nvidia::sys::{Context, SUCCESS};
use crate::nvidia::trace::catalog;
use crate::nvidia::trace::subscriber::{self, quiet};
use crate::process;
use crate::process::library;

pub(super) struct Gpu {
    pub api: &'static Api,
    driver: &'static Driver,
    pub ordinal: u32,
    pub metrics: &'static Metrics,
    pub counting: Counting,
    /// A device profiles one context at a time.
    pub profiler: Mutex<Option<Profiler>>,
}

impl Gpu {
    /// Runs `action` with a live context of this device current.
    pub fn within(&self, context: Context, action: impl FnOnce()) {
        // SAFETY: the context is alive: its destruction ends its pass and its profiler first.
        let was_pushed = unsafe { self.driver.cuCtxPushCurrent_v2(context as usize) } == SUCCESS;
        action();
        if was_pushed {
            // SAFETY: the pointer is valid.
            unsafe { self.driver.cuCtxPopCurrent_v2(&mut 0) };
        }
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the call takes no pointer. A kernel's fault is sticky, so the program sees it too.
        let status = unsafe { self.driver.cuCtxSynchronize() };
        (status == SUCCESS).then_some(()).ok_or(Error::NotCounted("a kernel has faulted"))
    }
}

static GPUS: Mutex<BTreeMap<u32, Result<&'static Gpu, Error>>> = Mutex::new(BTreeMap::new());

/// Ends the profilers that `is_done` picks, and says whether there were any.
pub(super) fn end_profilers(is_done: impl Fn(&Profiler) -> bool) -> bool {
    let gpus: Vec<_> = lock(&GPUS).values().flatten().copied().collect();
    let end = |gpu: &&Gpu| {
        let profiler = lock(&gpu.profiler).take_if(|profiler| is_done(profiler));
        profiler.map(|profiler| quiet(|| gpu.within(profiler.context, || drop(profiler)))).is_some()
    };
    gpus.into_iter().filter(end).count() > 0
}

/// `listen` is called before a session counts on the device.
pub(super) fn gpu(ordinal: u32, listen: Listen) -> Result<&'static Gpu, Error> {
    if subscriber::is_forked() {
        return Err(Error::Unavailable("CUPTI does not work after a fork without an exec".into()));
    }
    lock(&GPUS).entry(ordinal).or_insert_with(|| quiet(|| open(ordinal, listen))).clone()
}

fn open(ordinal: u32, listen: Listen) -> Result<&'static Gpu, Error> {
    let (driver, api) = (&libraries::driver()?.functions, Api::get()?);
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
        let asked = sys::ChipName { deviceIndex: ordinal as usize, ..Default::default() };
        let named = api.call(sys::Initialize::default()).and_then(|_| api.call(asked));
        let named = named.map_err(|error| support::explain(api, ordinal, error))?;
        library::text(named.pChipName)
    };
    // Asking what is available takes 120 ms, and only a chip newer than CUPTI needs it.
    let metrics = Metrics::new(api, &chip, None, listen)
        .or_else(|_| Metrics::new(api, &chip, Some(availability(api)?), listen))?;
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

impl Api {
    /// Those of the library that tracing uses.
    pub fn get() -> Result<&'static Self, Error> {
        static API: LazyLock<Result<Api, process::Error>> =
            LazyLock::new(|| Api::load(&libraries::cupti()?.library));
        Ok(API.as_ref().map_err(Clone::clone)?)
    }
}
