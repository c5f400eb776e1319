//! A dispatch packet, as capture sees it.

use super::kernel::Kernel;
use super::memory::AgentMemory;
use super::program::{self, program};
use super::runtime::chip;
use crate::amd::sys::{Agent, Packet};
use crate::amd::trace::{code, collector, original, queues};
use crate::gpu::capture::address_range::AddressRange;
use crate::gpu::capture::descriptor::Launch;
use crate::gpu::capture::device::{
    Allocation, Memory, Residence, Scene, Subject, TEXTURES, wait_until,
};
use crate::gpu::capture::error::{Error, Result, refuse};
use crate::gpu::capture::image::Image;
use std::collections::BTreeMap;
use std::time::Duration;

pub(super) const DIMENSIONS: &str = "dimensions";
pub(super) const SCRATCH_BYTES: &str = "scratch_bytes";

pub(super) struct HsaSubject {
    agent: Agent,
    packet: Packet,
    /// The code object, once described.
    code: Option<AddressRange>,
    memory: Option<AgentMemory>,
}

impl HsaSubject {
    pub fn new(agent: Agent, packet: Packet) -> Self {
        Self { agent, packet, code: None, memory: None }
    }

    fn launch(&self, name: &str, kernel: &Kernel) -> Result<Launch> {
        let (packet, (grid, block)) = (&self.packet, self.packet.geometry());
        let given = match packet.kernarg_address as *const u8 {
            _ if kernel.argument_bytes == 0 => &[],
            none if none.is_null() => refuse!("its arguments are missing"),
            // SAFETY: the host wrote the kernel's arguments there, and they stay until it has run.
            block => unsafe { std::slice::from_raw_parts(block, kernel.argument_bytes) },
        };
        let mut attributes = BTreeMap::from([
            (DIMENSIONS.into(), vec![(packet.setup & 3).into()]),
            (SCRATCH_BYTES.into(), vec![packet.private_segment_size]),
        ]);
        if (0..3).any(|axis| !packet.grid_size[axis].is_multiple_of(block[axis])) {
            attributes.insert(Launch::WORK_ITEMS.into(), packet.grid_size.into());
        }
        let shared_memory = packet.group_segment_size.saturating_sub(kernel.static_lds);
        let arguments = kernel.read(given, packet)?;
        Ok(Launch { kernel: name.into(), grid, block, shared_memory, attributes, arguments })
    }
}

impl Subject for HsaSubject {
    fn obstacle(&mut self) -> Option<&'static str> {
        if self.packet.is_extended() {
            return Some("it is launched in clusters");
        }
        queues::has_unseen().then_some("the program has a queue whose work cannot be seen")
    }

    fn describe(&mut self) -> Result<Scene> {
        let (program, object) = (program(), self.packet.kernel_object);
        if program.images > 0 {
            refuse!("{TEXTURES}");
        }
        let (image, loaded) = program.image(object)?;
        self.code = Some(loaded);
        let symbols = Image::parse(&image)?;
        symbols.check_capturable()?;
        let name = &code::kernel(object).name;
        let kernel = Kernel::find(&symbols, name)?;
        let globals = super::kernel::globals(&symbols, &kernel, object);
        let mut allocations = program.allocations(self.agent);
        // HIP may keep arguments in device memory, where other threads write theirs unseen.
        allocations.retain(|it| !it.span.contains(self.packet.kernarg_address));
        // SAFETY: `chip` reads each attribute as its documented type.
        let chip = chip(|attribute, out| unsafe {
            original::hsa_agent_get_info(self.agent, attribute, out)
        });
        Ok(Scene { chip, launch: self.launch(name, &kernel)?, image, globals, allocations })
    }

    fn drain(&mut self, patience: Duration) -> Result<()> {
        let idle = || (collector::collect(usize::MAX) == 0).then_some(());
        wait_until(patience, idle).ok_or(Error::Busy(patience))
    }

    fn identify(&mut self, address: u64) -> Option<Allocation> {
        if self.code.is_some_and(|code| code.contains(address)) {
            let residence = Residence::Foreign("its own code object, which moves at replay");
            return Some(Allocation { span: AddressRange { address, size: 1 }, residence });
        }
        program::identify(address, self.agent)
    }

    fn memory(&mut self) -> Result<&mut dyn Memory> {
        Ok(self.memory.get_or_insert_with(|| AgentMemory::new(original::hsa_memory_copy)))
    }
}
