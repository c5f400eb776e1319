//! The SDK's GPUs, and which of them a HIP device index means.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use super::catalog::Catalog;
use super::sys::{self, Api, Handle};
use crate::counting::{Counting, Error};
use crate::hsa::hip::Hip;
use crate::library::{self, functions};

/// A PCI domain, and the bus, device and function as the SDK packs them.
type Location = (u32, u32);

pub struct Agent {
    id: Handle,
    location: Location,
    name: String,
    architecture: String,
    /// Made once the runtime is up, which the SDK needs to know the counters.
    gpu: OnceLock<Result<Gpu, Error>>,
}

pub struct Gpu {
    pub catalog: &'static Catalog,
    pub counting: Counting,
}

/// Every GPU of the machine, even one that the program cannot see.
fn agents(api: &Api) -> &'static [Agent] {
    static AGENTS: OnceLock<Vec<Agent>> = OnceLock::new();
    let keep = |agent: &*const sys::Agent| {
        // SAFETY: the SDK lends valid agents, with static strings.
        let (agent, [name, architecture]) = unsafe {
            (&**agent, [(**agent).product_name, (**agent).name].map(|text| library::text(text)))
        };
        let name = if name.is_empty() { architecture.clone() } else { name };
        let (id, location, gpu) = (agent.id, (agent.domain, agent.location_id), OnceLock::new());
        (agent.r#type == sys::AGENT_TYPE_GPU).then_some(Agent {
            id,
            location,
            name,
            architecture,
            gpu,
        })
    };
    let (version, size) = (sys::AGENT_INFO_VERSION_0, size_of::<sys::Agent>());
    // SAFETY: the callback and its data go to a listing function, which takes a smaller size than its own.
    let list = || unsafe {
        sys::collect(
            |each, data| {
                api.functions.rocprofiler_query_available_agents(version, each, size, data)
            },
            keep,
        )
    };
    AGENTS.get_or_init(|| list().1.into_iter().flatten().collect())
}

impl Agent {
    fn gpu(&'static self, api: &'static Api) -> Result<&'static Gpu, Error> {
        let open = || {
            let no_counters = |cause| format!("{}: {cause}", self.architecture);
            let catalog = &*Box::leak(Box::new(Catalog::new(api, self.id).map_err(no_counters)?));
            Ok(Gpu {
                catalog,
                counting: Counting::new(catalog, self.name.clone(), self.architecture.clone()),
            })
        };
        self.gpu.get_or_init(open).as_ref().map_err(Clone::clone)
    }
}

/// The GPU of a dispatch.
pub fn gpu(api: &'static Api, id: Handle) -> Result<&'static Gpu, Error> {
    let agent = agents(api).iter().find(|agent| agent.id == id);
    agent.ok_or_else(|| format!("rocprofiler-sdk does not list agent {id}"))?.gpu(api)
}

/// The counters of a HIP device. The SDK's order ignores the `*_VISIBLE_DEVICES` variables, so the
/// match is by PCI location.
pub(crate) fn device(index: u32) -> Result<&'static Counting, Error> {
    let api = &super::sdk_on_demand()?.api;
    let (domain, location) = location_of(index)?;
    let on_card =
        |agent: &&Agent| (agent.location.0, agent.location.1 >> 3) == (domain, location >> 3);
    // The partitions of one card differ in the function, which older releases of HIP leave out.
    let agent = agents(api).iter().filter(on_card).max_by_key(|agent| agent.location.1 == location);
    let unlisted = || format!("rocprofiler-sdk does not list the GPU of HIP device {index}");
    Ok(&agent.ok_or_else(unlisted)?.gpu(api)?.counting)
}

fn location_of(index: u32) -> Result<Location, String> {
    functions! {
        struct Functions {
            fn hipDeviceGetPCIBusId(text: *mut c_char, length: c_int, device: c_int) -> c_int;
        }
    }
    let hip = Hip::open()?;
    let devices = hip.devices()?;
    if index as usize >= devices {
        return Err(format!("there is no HIP device {index}: {devices} can be seen"));
    }
    let mut text = [0u8; 32];
    // SAFETY: the buffer is longer than the length given.
    unsafe {
        Functions::load(hip.library())?.hipDeviceGetPCIBusId(
            text.as_mut_ptr().cast(),
            31,
            index as c_int,
        )
    };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    let numbers: Option<Vec<_>> =
        text.split([':', '.']).map(|part| u32::from_str_radix(part, 16).ok()).collect();
    match numbers.as_deref() {
        Some(&[domain, bus, device, function]) => Ok((domain, bus << 8 | device << 3 | function)),
        _ => Err(format!("HIP gives device {index} the PCI location {text:?}")),
    }
}
