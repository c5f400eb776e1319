//! The runtime's processors, and their memory pools.

use std::sync::{Arc, OnceLock, RwLock};

use rocinstr_core::format::card::{BUS_ID, UUID};
use rocinstr_core::format::{Definition, Device, Id, Queue, Vendor};
use rocinstr_core::recorder;

use super::{held, numbering, original};
use crate::amd::sys::{self, Handle};
use crate::amd::{card, peaks, sensors};
use crate::gpu::peaks::Hardware;
use crate::gpu::queues::{self, SHARED_NUMBER, Use};

/// A CPU or a GPU, as the HSA runtime describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agent {
    /// Its `hsa_agent_t`, as in the `agent` fields of calls and events.
    pub handle: u64,
    /// A GPU's number in HIP; those that HIP was told to hide come last. `None` for a CPU.
    pub gpu_index: Option<u32>,
    /// A GPU's architecture, as `gfx942`; a CPU's model.
    pub name: String,
    /// The name it is sold under.
    pub product: String,
    /// Compute units, clock, PCI location and so on.
    pub properties: Vec<(&'static str, u32)>,
    uuid: String,
    device: OnceLock<Option<Id>>,
    pools: Vec<Pool>,
}

impl Agent {
    /// A GPU's definition. One that HIP hides has none until something uses it.
    pub(crate) fn device(&self) -> Option<Id> {
        let index = self.gpu_index?;
        *self.device.get_or_init(|| {
            let name = if self.product.is_empty() { &self.name } else { &self.product };
            define_device(index, [name, &self.name, &self.uuid], &self.properties)
        })
    }
}

/// Defines a GPU, whose sensors are read once it has a queue. `properties` are among [`PROPERTIES`].
pub(super) fn define_device(
    index: u32,
    [name, architecture, uuid]: [&str; 3],
    properties: &[(&str, u32)],
) -> Option<Id> {
    let property = |key| properties.iter().find(|it| it.0 == key).map(|it| it.1);
    let number = |key| property(key).unwrap_or(0);
    let hardware = Hardware {
        units: number("compute_units"),
        clock_mhz: number("max_clock_mhz").into(),
        flops_per_clock: peaks::flops_per_clock(architecture),
        memory_bus_bits: number("memory_bus_bits"),
        memory_clock_mhz: number("max_memory_clock_mhz").into(),
        transfers_per_clock: peaks::transfers_per_clock(architecture, number("memory_bus_bits")),
    };
    let mut all = Vec::from_iter(properties.iter().map(|it| (it.0.into(), it.1.to_string())));
    let location = property("pci_domain").zip(property("pci_location"));
    all.extend(location.map(|it| (BUS_ID.into(), card::bus_id(it))));
    // The runtime gives this text for every card that has no id.
    all.extend((!["", "GPU-XX"].contains(&uuid)).then(|| (UUID.into(), uuid.into())));
    all.extend(hardware.peaks().properties());
    let (name, architecture) = (name.into(), architecture.into());
    let device = Device { vendor: Vendor::Amd, index, name, architecture, properties: all };
    sensors::offer(&device, hardware.clock_mhz);
    let id = recorder::define(&Definition::Device(device))?;
    held(INDICES.write()).push((id, index));
    Some(id)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pool {
    handle: Handle,
    pub segment: &'static str,
    /// `hsa_amd_memory_pool_global_flag_t`.
    pub flags: u32,
}

const PROPERTIES: [(&str, u32); 13] = [
    ("node", sys::AGENT_INFO_NODE),
    ("compute_units", sys::AMD_AGENT_INFO_COMPUTE_UNIT_COUNT),
    ("max_clock_mhz", sys::AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY),
    ("memory_bus_bits", sys::AMD_AGENT_INFO_MEMORY_WIDTH),
    ("max_memory_clock_mhz", sys::AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY),
    ("chip_id", sys::AMD_AGENT_INFO_CHIP_ID),
    ("pci_domain", sys::AMD_AGENT_INFO_DOMAIN),
    ("pci_location", sys::AMD_AGENT_INFO_BDFID),
    ("shader_engines", sys::AMD_AGENT_INFO_NUM_SHADER_ENGINES),
    ("simds_per_cu", sys::AMD_AGENT_INFO_NUM_SIMDS_PER_CU),
    ("max_waves_per_cu", sys::AMD_AGENT_INFO_MAX_WAVES_PER_CU),
    ("wavefront_size", sys::AGENT_INFO_WAVEFRONT_SIZE),
    ("max_workgroup_size", sys::AGENT_INFO_WORKGROUP_MAX_SIZE),
];

static AGENTS: RwLock<Vec<Arc<Agent>>> = RwLock::new(Vec::new());
/// The number of each GPU that has been defined.
static INDICES: RwLock<Vec<(Id, u32)>> = RwLock::new(Vec::new());

/// The agents, in the runtime's order. Empty until the runtime has started.
pub fn agents() -> Vec<Agent> {
    held(AGENTS.read()).iter().map(|agent| Agent::clone(agent)).collect()
}

pub(crate) fn find(agent: sys::Agent) -> Option<Arc<Agent>> {
    held(AGENTS.read()).iter().find(|it| it.handle == agent.0).cloned()
}

pub(super) fn is_gpu(agent: sys::Agent) -> bool {
    find(agent).is_some_and(|it| it.gpu_index.is_some())
}

/// The definition of a GPU.
pub(crate) fn device(agent: sys::Agent) -> Option<Id> {
    find(agent)?.device()
}

/// A pool, or a region, and its owner. The runtime has one handle for both.
pub(super) fn pool(handle: Handle) -> Option<(Arc<Agent>, Pool)> {
    held(AGENTS.read()).iter().find_map(|agent| {
        agent.pools.iter().find(|pool| pool.handle == handle).map(|pool| (agent.clone(), *pool))
    })
}

/// An agent's attribute of 32 bits.
fn number(agent: sys::Agent, attribute: u32) -> Option<u32> {
    // SAFETY: the runtime is up, and callers name attributes of that size.
    sys::query(|it| unsafe { original::hsa_agent_get_info(agent, attribute, it) })
}

pub(super) fn discover() {
    // SAFETY: the runtime is up.
    let handles = sys::list(|each, data| unsafe { original::hsa_iterate_agents(each, data) });
    let mut agents: Vec<_> = handles.into_iter().map(|it| describe(sys::Agent(it))).collect();
    let is_gpu = |agent: &&mut Agent| {
        number(sys::Agent(agent.handle), sys::AGENT_INFO_DEVICE) == Some(sys::DEVICE_TYPE_GPU)
    };
    let mut gpus: Vec<_> = agents.iter_mut().filter(is_gpu).collect();
    let visible = numbering::visible(&Vec::from_iter(gpus.iter().map(|gpu| gpu.uuid.clone())));
    let hidden = (0..gpus.len()).filter(|position| !visible.contains(position));
    for (index, position) in (0..).zip(visible.iter().copied().chain(hidden)) {
        gpus[position].gpu_index = Some(index);
    }
    for &position in &visible {
        gpus[position].device();
    }
    *held(AGENTS.write()) = agents.into_iter().map(Arc::new).collect();
}

fn text(agent: sys::Agent, attribute: u32) -> String {
    // SAFETY: the runtime is up, and callers name arrays of at most 64 bytes.
    sys::query_text(64, |it| unsafe { original::hsa_agent_get_info(agent, attribute, it) })
}

fn describe(agent: sys::Agent) -> Agent {
    let name = text(agent, sys::AGENT_INFO_NAME);
    let product = text(agent, sys::AMD_AGENT_INFO_PRODUCT_NAME);
    let uuid = text(agent, sys::AMD_AGENT_INFO_UUID);
    let known = PROPERTIES.iter().filter_map(|&(key, it)| Some((key, number(agent, it)?)));
    let (properties, device) = (known.collect(), OnceLock::new());
    // SAFETY: the runtime is up.
    let pools = sys::list(|each, data| unsafe {
        original::hsa_amd_agent_iterate_memory_pools(agent, each, data)
    });
    let pools = pools.into_iter().map(describe_pool).collect();
    Agent { handle: agent.0, gpu_index: None, name, product, properties, uuid, device, pools }
}

fn describe_pool(handle: Handle) -> Pool {
    let number = |attribute| -> Option<u32> {
        // SAFETY: the runtime is up, and both attributes have 32 bits.
        sys::query(|it| unsafe { original::hsa_amd_memory_pool_get_info(handle, attribute, it) })
    };
    let segment = match number(sys::AMD_MEMORY_POOL_INFO_SEGMENT) {
        Some(sys::AMD_SEGMENT_GLOBAL) => "global",
        Some(sys::AMD_SEGMENT_READONLY) => "readonly",
        Some(sys::AMD_SEGMENT_PRIVATE) => "private",
        _ => "group",
    };
    Pool { handle, segment, flags: number(sys::AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS).unwrap_or(0) }
}

/// The journal's definition for a new queue of a device, which the runtime gives this number.
pub(super) fn define_queue(device: Id, number: u64) -> Option<(Id, Use)> {
    if let Some(&(_, index)) = held(INDICES.read()).iter().find(|it| it.0 == device) {
        crate::gpu::sensors::into_use(Vendor::Amd, index);
    }
    queues::open(device, |how| {
        let (number, name) = match how {
            Use::Own => (number, format!("queue {number}")),
            Use::Shared => (SHARED_NUMBER, "later queues".into()),
        };
        recorder::define(&Definition::Queue(Queue { device, number, name }))
    })
}
