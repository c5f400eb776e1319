//! The GPUs that rocprofiler-sdk lists, and its clock.

use std::sync::{Mutex, OnceLock};

use rocinstr_core::clock::Ticks;
use rocinstr_core::sync::lock;

use crate::amd::sys::sdk_tracing as sys;
use crate::amd::sys::sdk_tracing::{Api, Handle};
use crate::process::clock_map::{Line, Pair};
use crate::process::library;

/// A PCI domain, and the bus, device and function in 8, 5 and 3 bits.
pub type Location = (u32, u32);

static LINE: Mutex<Option<Line>> = Mutex::new(None);

pub struct Gpu {
    pub id: Handle,
    pub location: Location,
    pub name: String,
    pub architecture: String,
}

impl Gpu {
    #[cfg(feature = "rocprofiler")]
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.name, &self.architecture) == (&other.name, &other.architecture)
    }
}

impl Api {
    /// Every GPU of the machine, even one that the program cannot see.
    pub fn gpus(&self) -> &'static [Gpu] {
        static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
        let keep = |agent: &*const sys::Agent| {
            // SAFETY: the SDK lends valid agents.
            let agent = unsafe { &**agent };
            // SAFETY: an agent's strings are static.
            let [name, architecture] =
                [agent.product_name, agent.name].map(|text| unsafe { library::text(text) });
            let name = if name.is_empty() { architecture.clone() } else { name };
            let (id, location) = (agent.id, (agent.domain, agent.location_id));
            (agent.r#type == sys::AGENT_TYPE_GPU).then_some(Gpu {
                id,
                location,
                name,
                architecture,
            })
        };
        let (version, size) = (sys::AGENT_INFO_VERSION_0, size_of::<sys::Agent>());
        let list = |each, data| {
            // SAFETY: the callback and its data belong together, and a smaller size is allowed.
            unsafe { self.functions.rocprofiler_query_available_agents(version, each, size, data) }
        };
        // SAFETY: that is a listing function.
        GPUS.get_or_init(|| unsafe { sys::collect(list, keep) }.1.into_iter().flatten().collect())
    }

    pub(super) fn start_clock(&self) {
        *lock(&LINE) = Some(Line::new(self.read_clocks(), 1_000_000_000));
    }

    /// A start and an end that the SDK gave, on the journal's clock. `None` if it had none.
    pub fn to_ticks(&self, [start, end]: [u64; 2]) -> Option<(Ticks, Ticks)> {
        let mut line = lock(&LINE);
        let line = line.as_mut().filter(|_| 0 < start && start <= end)?;
        Some(line.interval(start, end, || self.read_clocks()))
    }

    fn read_clocks(&self) -> Pair {
        Pair::read(|| {
            let mut now = 0;
            // SAFETY: the pointer is valid.
            unsafe { self.functions.rocprofiler_get_timestamp(&mut now) };
            now
        })
    }
}

impl crate::amd::trace::agents::Agent {
    pub(crate) fn property(&self, key: &str) -> Option<u32> {
        Some(self.properties.iter().find(|it| it.0 == key)?.1)
    }

    pub(crate) fn location(&self) -> Option<Location> {
        self.gpu_index.and(self.property("pci_domain")).zip(self.property("pci_location"))
    }
}
