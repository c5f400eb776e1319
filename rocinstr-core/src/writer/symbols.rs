//! Finding a function in the symbol table of the executable or library that this code is in.
//! It reads the file piece by piece, so it takes little memory and none of the program's.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

use super::heap::Slab;
use crate::os::reading;

const SYMBOL_TABLE: u32 = 2;
const FUNCTION: u8 = 2;
/// A whole number of symbols.
const PIECE_BYTES: usize = 2048 * size_of::<Elf64_Sym>();
/// No name that is looked for starts further than this before the part that is given.
const LONGEST_PREFIX: usize = 128;

/// The address that this executable or library was loaded at.
pub fn image_start() -> usize {
    unsafe extern "C" {
        /// Defined by the linker.
        static __ehdr_start: u8;
    }
    (&raw const __ehdr_start).addr()
}

/// What may follow a function's own name, in each mangling. Anything else names a closure in it.
const NAME_ENDS: [&[u8]; 3] = [b"17h", b"\0", b"."];

/// The offset from [`image_start`] and the length of the function whose mangled path ends in `part`.
pub fn find_function(part: &[u8]) -> Option<(u32, u32)> {
    reading(image_path()?, |file| find_in(file, part))
}

fn find_in(file: &File, part: &[u8]) -> Option<(u32, u32)> {
    let header: Elf64_Ehdr = read(file, 0, 0)?;
    let section = |index: u64| read::<Elf64_Shdr>(file, header.e_shoff, index);
    let mut sections = (0..header.e_shnum.into()).map_while(section);
    let symbols = sections.find(|section| section.sh_type == SYMBOL_TABLE)?;
    let names = section(symbols.sh_link.into())?;
    let mut segments =
        (0..header.e_phnum.into()).map_while(|at| read::<Elf64_Phdr>(file, header.e_phoff, at));
    let linked_at = segments.find(|segment| segment.p_type == libc::PT_LOAD)?.p_vaddr;

    let mut buffer = Slab::new(PIECE_BYTES, |_| 0u8)?;
    let name = search(file, &names, &mut buffer, 2 * LONGEST_PREFIX, |at, piece| {
        let after = |from: usize| Some(from + position(piece.get(from..)?, part)?);
        let first = after(if at == 0 { 0 } else { LONGEST_PREFIX });
        let found = std::iter::successors(first, |found| after(found + 1))
            .find(|found| NAME_ENDS.iter().any(|end| piece[found + part.len()..].starts_with(end)));
        let start = piece[..found?].iter().rposition(|byte| *byte == 0)? + 1;
        Some(at + start as u64)
    })?;
    let symbol = search(file, &symbols, &mut buffer, 0, |_, piece| {
        let mut symbols = piece.chunks_exact(size_of::<Elf64_Sym>()).filter_map(parse::<Elf64_Sym>);
        symbols.find(|it| u64::from(it.st_name) == name && it.st_info & 0xf == FUNCTION)
    })?;
    let offset = symbol.st_value.checked_sub(linked_at)?;
    offset.try_into().ok().zip(symbol.st_size.try_into().ok())
}

fn image_path() -> Option<&'static CStr> {
    // SAFETY: `Dl_info` is plain pointers that `dladdr` fills, and its name is a C string that
    // lasts while this code is loaded.
    unsafe {
        let headers = libc::getauxval(libc::AT_PHDR) as usize;
        let mut library: libc::Dl_info = std::mem::zeroed();
        match headers.wrapping_sub(image_start()) {
            ..4096 => Some(c"/proc/self/exe"),
            _ if libc::dladdr(image_path as *const _, &mut library) == 0 => None,
            _ => Some(CStr::from_ptr(library.dli_fname)),
        }
    }
}

/// Shows `look` each piece of a section with its offset there, until it finds something. Each
/// piece repeats `overlap` bytes of the one before.
fn search<T>(
    file: &File,
    section: &Elf64_Shdr,
    buffer: &mut [u8],
    overlap: usize,
    look: impl Fn(u64, &[u8]) -> Option<T>,
) -> Option<T> {
    for at in (0..section.sh_size).step_by(buffer.len() - overlap) {
        let length = (section.sh_size - at).min(buffer.len() as u64) as usize;
        file.read_exact_at(&mut buffer[..length], section.sh_offset.checked_add(at)?).ok()?;
        if let found @ Some(_) = look(at, &buffer[..length]) {
            return found;
        }
    }
    None
}

/// The C library's search is quick in a debug build too.
fn position(text: &[u8], part: &[u8]) -> Option<usize> {
    // SAFETY: both pointers come with their slices' lengths.
    let found =
        unsafe { libc::memmem(text.as_ptr().cast(), text.len(), part.as_ptr().cast(), part.len()) };
    found.addr().checked_sub(text.as_ptr().addr())
}

/// One of ELF's structures: plain integers, so any bytes are valid.
trait Plain: Copy {}
impl Plain for Elf64_Ehdr {}
impl Plain for Elf64_Phdr {}
impl Plain for Elf64_Shdr {}
impl Plain for Elf64_Sym {}

fn parse<T: Plain>(bytes: &[u8]) -> Option<T> {
    // SAFETY: there are enough bytes, and any are valid.
    (bytes.len() >= size_of::<T>()).then(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

/// The entry at `index` of the array at `offset`.
fn read<T: Plain>(file: &File, offset: u64, index: u64) -> Option<T> {
    let mut bytes = [0; 64];
    let bytes = bytes.get_mut(..size_of::<T>())?;
    file.read_exact_at(bytes, offset.checked_add(index * size_of::<T>() as u64)?).ok()?;
    parse(bytes)
}
