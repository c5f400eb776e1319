//! The chips that the rig's two GPUs can be.

use std::env;
use std::sync::LazyLock;

pub struct Chip {
    name: &'static str,
    /// Two decimal digits each for the minor version and the stepping.
    pub version: u32,
    pub pci_id: u32,
    pub dies: u32,
    /// Shader engines, over all dies.
    pub engines: u32,
    pub arrays_per_engine: u32,
    pub units_per_array: u32,
    /// Compute units that work, which may be fewer than the arrays have room for.
    pub units: u32,
    pub waves_per_simd: u32,
}

const MI50: Chip = Chip {
    name: "gfx906",
    version: 9_00_06,
    pci_id: 0x66a1,
    dies: 1,
    engines: 4,
    arrays_per_engine: 1,
    units_per_array: 15,
    units: 60,
    waves_per_simd: 10,
};
const MI250: Chip = Chip {
    name: "gfx90a",
    version: 9_00_10,
    pci_id: 0x740c,
    engines: 8,
    units_per_array: 14,
    units: 104,
    waves_per_simd: 8,
    ..MI50
};
const MI300X: Chip = Chip {
    name: "gfx942",
    version: 9_04_02,
    pci_id: 0x74a1,
    dies: 8,
    engines: 32,
    units_per_array: 10,
    units: 304,
    ..MI250
};
const RX7900: Chip = Chip {
    name: "gfx1100",
    version: 11_00_00,
    pci_id: 0x744c,
    dies: 1,
    engines: 6,
    arrays_per_engine: 2,
    units_per_array: 8,
    units: 96,
    waves_per_simd: 16,
};
const R9700: Chip =
    Chip { name: "gfx1201", version: 12_00_01, pci_id: 0x7551, engines: 4, units: 64, ..RX7900 };

impl Chip {
    pub fn is_radeon(&self) -> bool {
        self.version >= 10_00_00
    }
}

/// One of the two GPUs: 0 or 1.
#[derive(Clone, Copy, Debug)]
pub struct Gpu(pub usize);

pub const GPUS: [Gpu; 2] = [Gpu(0), Gpu(1)];

impl Gpu {
    pub fn from_id(id: u32) -> Option<Self> {
        GPUS.into_iter().find(|gpu| gpu.id() == id)
    }

    /// What the driver's calls know it by.
    pub fn id(self) -> u32 {
        1000 + self.node()
    }

    /// Its place in the topology, where the CPU is node 0.
    pub fn node(self) -> u32 {
        self.0 as u32 + 1
    }

    pub fn render_minor(self) -> u32 {
        128 + self.0 as u32
    }

    pub fn chip(self) -> &'static Chip {
        static CHOSEN: LazyLock<[&Chip; 2]> = LazyLock::new(|| {
            let names = env::var("RIG_CHIP").unwrap_or_else(|_| MI50.name.into());
            let (first, second) = names.split_once(',').unwrap_or((&names, &names));
            [first, second].map(|name| {
                let mut chips = [&MI50, &MI250, &MI300X, &RX7900, &R9700].into_iter();
                let chip = chips.find(|chip| chip.name == name);
                chip.unwrap_or_else(|| panic!("RIG_CHIP: the rig has no {name}"))
            })
        });
        CHOSEN[self.0]
    }
}
