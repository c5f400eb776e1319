//! What a code object's metadata says about its kernels.
//!
//! The names are those of LLVM's "User Guide for AMDGPU Backend", code object versions 3 and up.

use serde::Deserialize;

/// The type of the ELF note that holds it.
pub(super) const NT_AMDGPU_METADATA: u64 = 32;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
#[cfg_attr(not(feature = "replay"), allow(dead_code))]
pub(super) struct Kernel {
    /// That of its descriptor, which ends in `.kd`.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".args", default)]
    pub parameters: Vec<Parameter>,
    #[serde(rename = ".kernarg_segment_size")]
    pub argument_bytes: usize,
    #[serde(rename = ".group_segment_fixed_size")]
    pub static_lds: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub largest_block: u64,
}

#[derive(Deserialize)]
pub(super) struct Parameter {
    #[serde(rename = ".offset")]
    pub offset: usize,
    #[serde(rename = ".size")]
    pub size: usize,
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

/// The kernels in the contents of such a note.
pub(super) fn kernels(note: &[u8]) -> Vec<Kernel> {
    rmp_serde::from_slice::<Metadata>(note).map_or(Vec::new(), |metadata| metadata.kernels)
}

/// The kernels of a code object as it is loaded, which has its segments but no sections.
pub(super) fn of_loaded(image: &[u8]) -> Option<Vec<Kernel>> {
    use elf::{abi::PT_NOTE, endian::LittleEndian, file, note, segment::SegmentTable};
    let (ident, rest) = image.split_at_checked(elf::abi::EI_NIDENT)?;
    let header =
        file::FileHeader::parse_tail(file::parse_ident::<LittleEndian>(ident).ok()?, rest).ok()?;
    let part = |start: u64, size: u64| image.get(start as usize..)?.get(..size as usize);
    let table = part(header.e_phoff, u64::from(header.e_phnum) * u64::from(header.e_phentsize))?;
    let segments = SegmentTable::new(LittleEndian, header.class, table).iter();
    let notes = segments.filter(|it| it.p_type == PT_NOTE).filter_map(|it| {
        let bytes = part(it.p_vaddr, it.p_filesz)?;
        Some(note::NoteIterator::new(LittleEndian, header.class, it.p_align as usize, bytes))
    });
    let metadata = notes.flatten().flat_map(|note| match note {
        note::Note::Unknown(note) if note.n_type == NT_AMDGPU_METADATA => kernels(note.desc),
        _ => Vec::new(),
    });
    Some(metadata.collect())
}

impl Kernel {
    /// The offset and size of each argument that the metadata lists, and that the program gives.
    pub fn given(&self) -> Vec<(usize, usize)> {
        let given = self.parameters.iter().filter(|it| !it.kind.starts_with("hidden_"));
        given.map(|it| (it.offset, it.size)).collect()
    }
}
