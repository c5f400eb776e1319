//! A kernel's arguments, and those hidden behind them.

pub(super) use crate::amd::metadata::Kernel;
use crate::amd::metadata::{self, NT_AMDGPU_METADATA, Parameter};
use crate::amd::sys::Packet;
use crate::gpu::capture::address_range::AddressRange;
use crate::gpu::capture::descriptor::Argument;
use crate::gpu::capture::error::{Result, refuse};
use crate::gpu::capture::image::{Image, Symbol};
use elf::abi::PT_LOAD;
use elf::note::Note;
use elf::segment::ProgramHeader;

/// The most bytes of arguments, hidden ones included.
pub(super) const MAX_ARGUMENTS: usize = 128 << 10;

impl Kernel {
    pub fn find(image: &Image, name: &str) -> Result<Self> {
        let sections = image.elf.section_headers().into_iter().flatten();
        let notes = sections.filter_map(|header| image.elf.section_data_as_notes(&header).ok());
        let mut kernels = notes.flatten().flat_map(|note| match note {
            Note::Unknown(note) if note.n_type == NT_AMDGPU_METADATA => {
                metadata::kernels(note.desc)
            }
            _ => Vec::new(),
        });
        let is_it = |kernel: &Self| kernel.symbol.strip_suffix(".kd") == Some(name);
        let Some(kernel) = kernels.find(is_it) else {
            refuse!("the module has no kernel {name}, or no metadata for it");
        };
        let fits = |it: &Parameter| it.offset.saturating_add(it.size) <= kernel.argument_bytes;
        if kernel.argument_bytes > MAX_ARGUMENTS || !kernel.parameters.iter().all(fits) {
            refuse!("the module's metadata for {name} is not sound");
        }
        Ok(kernel)
    }

    fn hidden(&self) -> impl Iterator<Item = (&str, &Parameter)> {
        self.parameters.iter().filter_map(|it| Some((it.kind.strip_prefix("hidden_")?, it)))
    }

    /// The offset and size of each argument that the program gives.
    pub fn layout(&self) -> Vec<(usize, usize)> {
        let mut layout = self.given();
        // A kernel in assembly may take more than its metadata lists. Less than a word is padding.
        let end = layout.last().map_or(0, |(offset, size)| offset + size);
        if self.hidden().next().is_none() && self.argument_bytes - end >= 8 {
            layout.push((end, self.argument_bytes - end));
        }
        layout
    }

    /// The program's arguments in a dispatch's block of them. Refuses a dispatch whose hidden ones
    /// a replay could not supply.
    pub fn read(&self, block: &[u8], packet: &Packet) -> Result<Vec<Argument>> {
        let bytes = |offset: usize, size: usize| &block[offset..offset + size];
        for (kind, &Parameter { offset, size, .. }) in self.hidden() {
            let is_set = bytes(offset, size).iter().any(|byte| *byte != 0);
            match kind {
                _ if !is_set || self.derive(kind, packet, 0).is_some() => {}
                "hostcall_buffer" | "printf_buffer" => {
                    refuse!("it can call the host, for printf, assert or malloc")
                }
                "heap_v1" => refuse!("it uses the device-side heap"),
                _ => refuse!("it has the hidden argument {kind}"),
            }
        }
        let argument = |(offset, size)| Argument { offset, bytes: bytes(offset, size).into() };
        Ok(self.layout().into_iter().map(argument).collect())
    }

    /// The block of arguments for a dispatch on `queue`. `arguments` follow [`Self::layout`].
    pub fn write(&self, arguments: &[Argument], packet: &Packet, queue: u64) -> Vec<u8> {
        let mut block = vec![0; self.argument_bytes];
        for Argument { offset, bytes } in arguments {
            block[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        for (kind, parameter) in self.hidden() {
            let value = self.derive(kind, packet, queue).unwrap_or(0).to_le_bytes();
            let size = parameter.size.min(value.len());
            block[parameter.offset..][..size].copy_from_slice(&value[..size]);
        }
        block
    }

    /// A hidden argument that follows from the dispatch.
    fn derive(&self, kind: &str, packet: &Packet, queue: u64) -> Option<u64> {
        let along = |prefix| {
            let axis =
                ["x", "y", "z"].iter().position(|it| kind.strip_prefix(prefix) == Some(it))?;
            Some((packet.grid_size[axis], u32::from(packet.workgroup_size[axis]).max(1)))
        };
        let value = match kind {
            "queue_ptr" => return Some(queue),
            "none" => 0,
            "grid_dims" => (packet.setup & 3).into(),
            "dynamic_lds_size" => packet.group_segment_size.saturating_sub(self.static_lds),
            _ => (along("block_count_").map(|(items, block)| items / block))
                .or(along("group_size_").map(|(_, block)| block))
                .or(along("remainder_").map(|(items, block)| items % block))?,
        };
        Some(value.into())
    }
}

/// Where the variables of a loaded code object are, given where one of its kernels is.
pub(super) fn globals(
    image: &Image,
    kernel: &Kernel,
    kernel_object: u64,
) -> Vec<(String, AddressRange)> {
    let Some(descriptor) = image.find(&kernel.symbol) else { return Vec::new() };
    let base = kernel_object.wrapping_sub(descriptor.value);
    let segments: Vec<_> = image.elf.segments().into_iter().flatten().collect();
    let is_loaded = |symbol: &&Symbol| {
        let holds = |it: &ProgramHeader| {
            let room =
                symbol.value.checked_sub(it.p_vaddr).and_then(|skip| it.p_memsz.checked_sub(skip));
            it.p_type == PT_LOAD && room.is_some_and(|room| symbol.size <= room)
        };
        segments.iter().any(holds)
    };
    let locate = |it: &Symbol| {
        (it.name.into(), AddressRange { address: base.wrapping_add(it.value), size: it.size })
    };
    image.variables().filter(is_loaded).map(locate).collect()
}

/// The code object for `architecture` in what `hipcc --genco` writes, or else `file` itself.
pub(super) fn unbundle<'a>(file: &'a [u8], architecture: &str) -> Result<&'a [u8]> {
    if file.starts_with(b"CCOB") {
        refuse!("the module is a compressed bundle: build it with --no-offload-compress");
    }
    let Some(mut rest) = file.strip_prefix(b"__CLANG_OFFLOAD_BUNDLE__") else { return Ok(file) };
    let number =
        |rest: &mut &[u8]| Some(usize::from_le_bytes(rest.split_off(..8)?.try_into().ok()?));
    let mut find = || {
        for _ in 0..number(&mut rest)? {
            let (offset, size, length) =
                (number(&mut rest)?, number(&mut rest)?, number(&mut rest)?);
            // As `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
            let target = str::from_utf8(rest.split_off(..length)?).ok()?;
            if target.split(':').next()?.rsplit('-').next() == Some(architecture) {
                return file.get(offset..)?.get(..size);
            }
        }
        None
    };
    match find() {
        Some(object) => Ok(object),
        None => refuse!("the module is a bundle with no whole code object for {architecture}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Hidden arguments as code object version 5 has them. The rig's compiler writes version 4.
    fn kernel() -> Kernel {
        let parameters = [
            (0, 8, "global_buffer"),
            (8, 4, "hidden_block_count_x"),
            (12, 4, "hidden_block_count_y"),
            (16, 2, "hidden_group_size_x"),
            (18, 2, "hidden_remainder_x"),
            (20, 2, "hidden_grid_dims"),
            (24, 4, "hidden_dynamic_lds_size"),
            (32, 8, "hidden_hostcall_buffer"),
        ];
        let parameters = parameters
            .map(|(offset, size, kind)| Parameter { offset, size, kind: kind.into() })
            .into();
        Kernel {
            symbol: String::new(),
            parameters,
            argument_bytes: 40,
            static_lds: 100,
            scratch: 0,
            largest_block: 0,
        }
    }

    #[test]
    fn hidden_arguments_follow_the_dispatch() {
        let (grid_size, workgroup_size) = ([1000, 6, 1], [64, 2, 1]);
        let packet = Packet {
            setup: 2,
            grid_size,
            workgroup_size,
            group_segment_size: 107,
            ..Packet::default()
        };
        let mut block = kernel().write(&[Argument { offset: 0, bytes: vec![9; 8] }], &packet, 0);
        assert_eq!(
            block[7..28],
            [9, 15, 0, 0, 0, 3, 0, 0, 0, 64, 0, 40, 0, 2, 0, 0, 0, 7, 0, 0, 0]
        );
        assert_eq!(kernel().read(&block, &packet).unwrap()[0].bytes, [9; 8]);
        block[33] = 1;
        assert!(kernel().read(&block, &packet).unwrap_err().to_string().contains("printf"));
    }
}
