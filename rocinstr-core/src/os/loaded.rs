//! The executable and the libraries that are loaded now.

use std::ffi::{CStr, c_int, c_void};

/// The owner of rocinstr's ELF notes, padded to four bytes.
const OWNER: &[u8] = b"rocinstr\0\0\0\0";

/// Lets other copies of rocinstr in the process find a static, through [`LoadedObject::noted`].
/// A symbol would not do, since an executable exports none. `$kind` names the static's layout.
#[doc(hidden)]
#[macro_export]
macro_rules! note_static {
    ($kind:expr, $name:ident) => {
        // The note's contents are the distance from there to the static: that needs no relocation.
        ::std::arch::global_asm!(
            ".pushsection .note.rocinstr, \"a\", %note",
            ".balign 4",
            ".long 9, 4, {kind}",
            ".asciz \"rocinstr\"",
            ".balign 4",
            ".hidden {name}",
            ".long {name} - .",
            ".popsection",
            kind = const $kind,
            name = sym $name,
        );
    };
}

/// The executable or a library.
#[repr(transparent)]
pub struct LoadedObject(libc::dl_phdr_info);

impl LoadedObject {
    /// The path that it was loaded by; empty for the executable.
    pub fn path(&self) -> &CStr {
        // SAFETY: the loader gives a C string that lasts as long as the object.
        if self.0.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(self.0.dlpi_name) } }
    }

    /// Its addresses in memory less those in its file.
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// Whether the address is in one of its segments.
    pub fn holds(&self, address: usize) -> bool {
        let address = address.wrapping_sub(self.bias()) as u64;
        let mut loaded = self.segments().iter().filter(|it| it.p_type == libc::PT_LOAD);
        loaded.any(|segment| address.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
    }

    /// What the loader left the page of `address` open to, as `PROT_…` bits, if it is this object's.
    pub fn protection(&self, address: usize, page_size: usize) -> Option<c_int> {
        let (address, page_size) = (address.wrapping_sub(self.bias()) as u64, page_size as u64);
        let holding = |kind| {
            let mut of_kind = self.segments().iter().filter(|it| it.p_type == kind);
            of_kind.find(|segment| address.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
        };
        let flags = holding(libc::PT_LOAD)?.p_flags;
        // Once relocated, this segment is made read-only, but for a last page that it only shares.
        let is_sealed = holding(libc::PT_GNU_RELRO)
            .is_some_and(|it| address / page_size < (it.p_vaddr + it.p_memsz) / page_size);
        let writes = if flags & libc::PF_W != 0 && !is_sealed { libc::PROT_WRITE } else { 0 };
        Some(libc::PROT_READ | writes | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 })
    }

    /// The contents of its segments that are never written.
    pub fn read_only(&self) -> impl Iterator<Item = &[u8]> {
        let is_read_only = |it: &&libc::Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && it.p_flags & !libc::PF_X == libc::PF_R
        };
        self.segments().iter().filter(is_read_only).map(|segment| {
            let start = self.bias().wrapping_add(segment.p_vaddr as usize);
            // SAFETY: the segment is loaded and readable, and nothing writes to it.
            unsafe {
                std::slice::from_raw_parts(
                    std::ptr::with_exposed_provenance(start),
                    segment.p_filesz as usize,
                )
            }
        })
    }

    /// Its dynamic table: tags and their values.
    pub fn dynamic(&self) -> &[[usize; 2]] {
        let segment = self.segments().iter().find(|it| it.p_type == libc::PT_DYNAMIC);
        segment.map_or(&[], |it| {
            let start =
                std::ptr::with_exposed_provenance(self.bias().wrapping_add(it.p_vaddr as usize));
            // SAFETY: the table is in a loaded segment, and the loader is done with it.
            unsafe {
                std::slice::from_raw_parts(start, it.p_memsz as usize / size_of::<[usize; 2]>())
            }
        })
    }

    fn segments(&self) -> &[libc::Elf64_Phdr] {
        // SAFETY: these are its program headers.
        unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    /// The address of each of its statics that has a note of this kind.
    pub fn noted(&self, kind: u32) -> impl Iterator<Item = usize> {
        let (Self(object), segments) = (self, self.segments());
        let head = [9, 4, kind].map(u32::to_ne_bytes);
        segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).flat_map(move |segment| {
            let start = object.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
            let start = std::ptr::with_exposed_provenance(start);
            // SAFETY: notes lie in a loaded segment that nothing writes to.
            let notes: &[u8] =
                unsafe { std::slice::from_raw_parts(start, segment.p_memsz as usize) };
            (0..notes.len()).step_by(4).filter_map(move |at| {
                let contents =
                    notes[at..].strip_prefix(head.as_flattened())?.strip_prefix(OWNER)?;
                let distance = i32::from_ne_bytes(*contents.first_chunk()?);
                Some(contents.as_ptr().addr().wrapping_add_signed(distance as isize))
            })
        })
    }
}

/// Shows `look` each object in the order of loading, the executable first, until it gives a value.
/// The loader's lock is held meanwhile, so `look` must not open a library.
pub fn find_loaded<T>(mut look: impl FnMut(&LoadedObject) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&LoadedObject) -> bool;
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        to: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and `to` is the closure below.
        unsafe { (*to.cast::<Visit>())(&*object.cast()).into() }
    }
    let mut found = None;
    let mut is_found: Visit = &mut |object| {
        found = look(object);
        found.is_some()
    };
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut is_found).cast()) };
    found
}
