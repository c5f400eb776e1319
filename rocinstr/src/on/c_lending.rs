//! Letting the C library record through the executable's copy of this crate, so that C and Rust
//! spans nest however the C code was linked or loaded.
//!
//! An executable exports no symbols, so each copy points at its table from an ELF note.

use super::c_recording::CALLS;
use crate::c_calls::Calls;
use rocinstr_core::os::find_loaded;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The note's type, which names the layout of [`Calls`].
const VERSION: u32 = 1;

rocinstr_core::note_static!(VERSION, LENT);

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
    // Out of a static library, a linker takes only the object files that something refers to.
    std::hint::black_box(&super::lifecycle::BEFORE_MAIN);
    // Only the executable, which comes first. A library could be unloaded.
    let lent = find_loaded(|executable| Some(executable.noted(VERSION).next())).flatten();
    // SAFETY: a note of this kind points at a `LENT` whose table has our layout.
    lent.map_or(&CALLS, |lent| unsafe { *std::ptr::with_exposed_provenance::<&Calls>(lent) })
}
