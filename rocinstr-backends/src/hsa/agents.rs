//! The runtime's processors, and their memory pools.

use std::sync::{Arc, RwLock};

use rocinstr_core::format::{Definition, Device, Id, Vendor};
use rocinstr_core::recorder;

use super::sys::{self, Handle};
use super::{held, original};

/// A CPU or a GPU, as the HSA runtime describes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Agent {
    /// Its `hsa_agent_t`, as in the `agent` fields of calls and events.
    pub handle: u64,
    /// A GPU's number among the process's GPUs; `None` for a CPU.
    pub gpu_index: Option<u32>,
    /// A GPU's architecture, as `gfx942`; a CPU's model.
    pub name: String,
    /// The name it is sold under.
    pub product: String,
    /// Compute units, clock, PCI location and so on.
    pub properties: Vec<(&'static str, u32)>,
    pub(crate) device: Option<Id>,
    pools: Vec<Pool>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Pool {
    handle: Handle,
    pub segment: &'static str,
    /// `hsa_amd_memory_pool_global_flag_t`.
    pub flags: u32,
}

const PROPERTIES: [(&str, u32); 11] = [
    ("node", sys::AGENT_INFO_NODE),
    ("compute_units", sys::AMD_AGENT_INFO_COMPUTE_UNIT_COUNT),
    ("max_clock_mhz", sys::AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY),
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

/// The agents, in the runtime's order. Empty until the runtime has started.
pub fn agents() -> Vec<Agent> {
    held(AGENTS.read()).iter().map(|agent| Agent::clone(agent)).collect()
}

pub(crate) fn find(agent: sys::Agent) -> Option<Arc<Agent>> {
    held(AGENTS.read()).iter().find(|it| it.handle == agent.0).cloned()
}

/// A pool, or a region, and its owner. The runtime has one handle for both.
pub(super) fn pool(handle: Handle) -> Option<(Arc<Agent>, Pool)> {
    held(AGENTS.read()).iter().find_map(|agent| {
        agent.pools.iter().find(|pool| pool.handle == handle).map(|pool| (agent.clone(), *pool))
    })
}

/// An agent's attribute of 32 bits.
pub(super) fn number(agent: sys::Agent, attribute: u32) -> Option<u32> {
    // SAFETY: the runtime is up, and callers name attributes of that size.
    sys::query(|it| unsafe { original::hsa_agent_get_info(agent, attribute, it) })
}

pub(super) fn discover() {
    // SAFETY: the runtime is up.
    let handles = sys::list(|each, data| unsafe { original::hsa_iterate_agents(each, data) });
    let mut gpus = 0..;
    let agents =
        handles.into_iter().map(|handle| Arc::new(describe(sys::Agent(handle), &mut gpus)));
    *held(AGENTS.write()) = agents.collect();
}

fn describe(agent: sys::Agent, gpus: &mut impl Iterator<Item = u32>) -> Agent {
    // SAFETY: the runtime is up, and both names are arrays of 64 bytes.
    let text =
        |name| sys::query_text(64, |it| unsafe { original::hsa_agent_get_info(agent, name, it) });
    let (name, product) = (text(sys::AGENT_INFO_NAME), text(sys::AMD_AGENT_INFO_PRODUCT_NAME));
    let is_gpu = number(agent, sys::AGENT_INFO_DEVICE) == Some(sys::DEVICE_TYPE_GPU);
    let gpu_index = is_gpu.then(|| gpus.next()).flatten();
    let known = PROPERTIES.iter().filter_map(|&(key, it)| Some((key, number(agent, it)?)));
    let properties: Vec<_> = known.collect();
    let device = gpu_index.and_then(|index| {
        recorder::define(&Definition::Device(Device {
            vendor: Vendor::Amd,
            index,
            name: if product.is_empty() { name.clone() } else { product.clone() },
            architecture: name.clone(),
            properties: properties.iter().map(|it| (it.0.into(), it.1.to_string())).collect(),
        }))
    });
    // SAFETY: the runtime is up.
    let pools = sys::list(|each, data| unsafe {
        original::hsa_amd_agent_iterate_memory_pools(agent, each, data)
    });
    let pools = pools.into_iter().map(describe_pool).collect();
    Agent { handle: agent.0, gpu_index, name, product, properties, device, pools }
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
