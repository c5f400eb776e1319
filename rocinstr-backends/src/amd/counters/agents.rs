//! The GPUs that can count, and which of them a HIP device index or an HSA agent means.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use super::catalog::Catalog;
use super::runner::Runner;
use super::service::{self, Service};
use crate::amd::hip::Hip;
use crate::amd::performance_level;
use crate::amd::sys::Agent;
use crate::amd::trace::agents;
use crate::amd::trace::sdk::gpus::{self, Location};
use crate::gpu::counters::{Counting, Error, warn};
use crate::process;

pub struct Gpu {
    pub catalog: &'static Catalog,
    pub counting: Counting,
}

/// One of the runtime's GPUs. Each part is made when it is first needed.
pub struct Slot {
    agent: Agent,
    location: Location,
    architecture: String,
    compute_units: u32,
    gpu: OnceLock<Result<Gpu, Error>>,
    runner: OnceLock<Result<Runner, Error>>,
}

static SLOTS: OnceLock<Vec<Slot>> = OnceLock::new();

/// The slots, if any counters have been asked for.
pub fn known() -> &'static [Slot] {
    SLOTS.get().map_or(&[], Vec::as_slice)
}

/// The service keeps the runtime up, so its agents stay the same.
fn slots(_: &Service) -> &'static [Slot] {
    let slot = |agent: agents::Agent| {
        let (gpu, runner) = (OnceLock::new(), OnceLock::new());
        let (location, compute_units) =
            (agent.location()?, agent.property("compute_units").unwrap_or(0));
        let (agent, architecture) = (Agent(agent.handle), agent.name);
        Some(Slot { agent, location, architecture, compute_units, gpu, runner })
    };
    SLOTS.get_or_init(|| agents::agents().into_iter().filter_map(slot).collect())
}

pub fn of_agent(agent: Agent) -> Result<&'static Slot, Error> {
    let found = slots(service::get()?).iter().find(|slot| slot.agent == agent);
    found.ok_or_else(|| Error::Unavailable("the runtime does not say where the GPU is".into()))
}

/// The one at `wanted`. The partitions of one card differ in the function, which older releases of
/// HIP leave out.
fn at<T>(wanted: Location, all: &[T], place: impl Fn(&T) -> Location) -> Option<&T> {
    let card = |(domain, location): Location| (domain, location >> 3);
    let on_card = all.iter().filter(|it| card(place(it)) == card(wanted));
    on_card.max_by_key(|it| place(it) == wanted)
}

impl Slot {
    pub fn gpu(&'static self) -> Result<&'static Gpu, Error> {
        let open = || {
            let api = &service::get()?.api;
            let listed = at(self.location, api.gpus(), |gpu| gpu.location).ok_or_else(|| {
                Error::Unavailable("rocprofiler-sdk does not list the GPU".into())
            })?;
            static FIRST: OnceLock<&gpus::Gpu> = OnceLock::new();
            let first = FIRST.get_or_init(|| listed);
            if api.confuses_gpus() && !first.is_like(listed) {
                return Err(Error::Unavailable(format!(
                    "this rocprofiler-sdk counts on one kind of GPU in a process, and {} came \
                     before {}; release 1.1 (ROCm 7.2) counts on both",
                    first.architecture, listed.architecture
                )));
            }
            let (name, architecture) = (listed.name.clone(), listed.architecture.clone());
            let listen = Box::new(|| self.start().map(drop));
            let catalog = Catalog::new(api, listed, self.compute_units, listen)
                .map_err(|cause| format!("{architecture}: {cause}"))?;
            let catalog = &*Box::leak(Box::new(catalog));
            Ok(Gpu { catalog, counting: Counting::new(catalog, name, architecture) })
        };
        self.gpu.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    /// Gets ready to count. From then on every launch on the device must be admitted by its turns.
    pub fn start(&self) -> Result<&Runner, Error> {
        let start = || {
            if let Some(advice) = performance_level::advice(&self.architecture, self.location) {
                warn(advice);
            }
            Runner::start(service::get()?, self.agent)
        };
        self.runner.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    /// `None` if the device has never counted.
    pub fn runner(&self) -> Option<&Runner> {
        self.runner.get()?.as_ref().ok()
    }

    pub fn is_of(&self, agent: Agent) -> bool {
        self.agent == agent
    }
}

/// The GPU of a HIP device. The match is by PCI location, so the `*_VISIBLE_DEVICES` variables hold.
pub fn of_hip_device(index: u32) -> Result<&'static Slot, Error> {
    let location = location_of(index)?;
    let slot = at(location, slots(service::get()?), |slot| slot.location);
    let unlisted = || format!("the HSA runtime does not list the GPU of HIP device {index}");
    Ok(slot.ok_or_else(unlisted)?)
}

fn location_of(index: u32) -> Result<Location, process::Error> {
    let hip = Hip::open()?;
    let devices = hip.devices()?;
    if index as usize >= devices {
        return Err(process::Error::Missing(format!(
            "there is no HIP device {index}: {devices} can be seen"
        )));
    }
    let mut text = [0u8; 32];
    // SAFETY: the buffer is longer than the length given.
    unsafe { hip.functions().hipDeviceGetPCIBusId(text.as_mut_ptr().cast(), 31, index as c_int) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    let numbers: Option<Vec<_>> =
        text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect();
    match numbers.as_deref() {
        Some(&[domain, bus, device, function]) => Ok((domain, bus << 8 | device << 3 | function)),
        _ => Err(process::Error::Missing(format!(
            "HIP gives device {index} the PCI location {text:?}"
        ))),
    }
}
