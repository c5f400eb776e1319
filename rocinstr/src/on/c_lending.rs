//! Letting the C library record through the executable's copy of this crate, so that C and Rust
//! spans nest however the C code was linked or loaded.
//!
//! An executable exports no symbols, so each copy points at its table from an ELF note.

use super::c_recording::CALLS;
use crate::c_calls::Calls;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The note's type, which names the layout of [`Calls`].
const VERSION: u32 = 1;
/// Its owner, padded to four bytes.
const OWNER: &[u8] = b"rocinstr\0\0\0\0";

// The note's contents are the distance from there to the table, which needs no relocation.
std::arch::global_asm!(
    ".pushsection .note.rocinstr, \"a\", %note",
    ".balign 4",
    ".long 9, 4, {version}",
    ".asciz \"rocinstr\"",
    ".balign 4",
    ".hidden {lent}",
    ".long {lent} - .",
    ".popsection",
    version = const VERSION,
    lent = sym LENT,
);

/// Being `used`, it also makes the linker take the note, which is in the same object file.
#[used]
static LENT: &Calls = &CALLS;

/// The executable's table if it has one, else this copy's.
#[inline]
pub fn c_calls() -> &'static Calls {
    // A table is complete once its file is loaded, and threads that race find the same one.
    static FOUND: AtomicPtr<Calls> = AtomicPtr::new(std::ptr::null_mut());
    // SAFETY: it is null, or came from a static reference.
    unsafe { FOUND.load(Relaxed).as_ref() }.unwrap_or_else(|| {
        let calls = find();
        FOUND.store(std::ptr::from_ref(calls).cast_mut(), Relaxed);
        calls
    })
}

#[cold]
#[inline(never)]
fn find() -> &'static Calls {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and `found` is the variable below.
        unsafe {
            if let Some(calls) = lent_by(&*object) {
                *found.cast() = calls;
            }
        }
        // The executable comes first. A library could be unloaded.
        1
    }
    // Out of a static library, a linker takes only the object files that something refers to.
    std::hint::black_box(&super::lifecycle::BEFORE_MAIN);
    let mut found = &CALLS;
    // SAFETY: `visit` writes only to `found`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

/// # Safety
/// The object is loaded, and stays so.
unsafe fn lent_by(object: &libc::dl_phdr_info) -> Option<&'static Calls> {
    // SAFETY: these are its program headers.
    let segments =
        unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
    let head = [9u32, 4, VERSION].map(u32::to_ne_bytes);
    segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).find_map(|segment| {
        let start = std::ptr::with_exposed_provenance(
            object.dlpi_addr.wrapping_add(segment.p_vaddr) as usize,
        );
        // SAFETY: notes lie in a loaded segment that nothing writes to.
        let notes: &[u8] = unsafe { std::slice::from_raw_parts(start, segment.p_memsz as usize) };
        let contents = (0..notes.len())
            .step_by(4)
            .find_map(|at| notes[at..].strip_prefix(head.as_flattened())?.strip_prefix(OWNER))?;
        let distance = i32::from_ne_bytes(*contents.first_chunk()?);
        let lent = contents.as_ptr().addr().wrapping_add_signed(distance as isize);
        // SAFETY: a note with that owner and type points at a `LENT` whose table has our layout.
        Some(unsafe { *std::ptr::with_exposed_provenance::<&Calls>(lent) })
    })
}
