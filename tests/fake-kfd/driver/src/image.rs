//! The symbols of a code object that the runtime has loaded into device memory.

use std::ffi::CStr;
use std::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym, PT_DYNAMIC};

const PAGE: usize = 4096;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;

/// A loaded image has its segments but no section headers, which ELF libraries rely on.
pub struct Image {
    base: *mut u8,
    symbols: &'static [Elf64_Sym],
    strings: *const u8,
}

impl Image {
    /// The image that holds `address`. Its first segment starts a page with the ELF header.
    pub fn around(address: *const u8) -> Option<Self> {
        let floor = crate::memory::start_of(address.addr())?;
        let pages = (floor / PAGE..=address.addr() / PAGE).rev();
        // SAFETY: the pages are in one allocation, and the image that the loader put there is
        // whole for as long as its kernels run.
        unsafe {
            let base = pages
                .map(|page| address.with_addr(page * PAGE).cast_mut())
                .find(|page| *page.cast::<[u8; 4]>() == *b"\x7fELF")?;
            let header = &*base.cast::<Elf64_Ehdr>();
            let segments: *const Elf64_Phdr = base.add(header.e_phoff as usize).cast();
            let segments = slice::from_raw_parts(segments, header.e_phnum.into());
            let dynamic = segments.iter().find(|segment| segment.p_type == PT_DYNAMIC)?;
            let entries: *const [usize; 2] = base.add(dynamic.p_vaddr as usize).cast();
            let entries = slice::from_raw_parts(entries, dynamic.p_filesz as usize / 16);
            let table = |tag| Some(base.add(entries.iter().find(|entry| entry[0] == tag)?[1]));
            let count = *table(DT_HASH)?.cast::<u32>().add(1);
            let symbols = slice::from_raw_parts(table(DT_SYMTAB)?.cast(), count as usize);
            Some(Self { base, symbols, strings: table(DT_STRTAB)? })
        }
    }

    /// Every symbol's name and address.
    pub fn symbols(self) -> impl Iterator<Item = (&'static str, *mut u8)> {
        self.symbols.iter().map(move |symbol| (self.name(symbol), self.address(symbol)))
    }

    pub fn name_at(&self, address: *const u8) -> Option<&'static str> {
        let symbol =
            self.symbols.iter().find(|symbol| self.address(symbol).cast_const() == address);
        symbol.map(|symbol| self.name(symbol))
    }

    fn address(&self, symbol: &Elf64_Sym) -> *mut u8 {
        self.base.wrapping_add(symbol.st_value as usize)
    }

    fn name(&self, symbol: &Elf64_Sym) -> &'static str {
        // SAFETY: a symbol's name is an offset into the image's string table.
        let name = unsafe { CStr::from_ptr(self.strings.add(symbol.st_name as usize).cast()) };
        name.to_str().unwrap_or_default()
    }
}
