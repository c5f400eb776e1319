//! Names that come from C, where they may be null, of any encoding, and gone after the call.

use std::borrow::Cow;
use std::ffi::c_char;

use crate::Site;

/// More than a site keeps, so that a character cut in two here is not among what it keeps.
const MOST_READ: usize = 1028;

/// A C string as text, with U+FFFD for what is not UTF-8. A null or empty one is `(unnamed)`.
///
/// # Safety
/// `name` is null, or a C string that outlives the result.
#[inline]
pub unsafe fn c_name<'a>(name: *const c_char) -> Cow<'a, str> {
    // SAFETY: a C string can be read up to its terminator.
    let bytes: Option<&[u8]> = (!name.is_null()).then(|| unsafe {
        std::slice::from_raw_parts(name.cast(), libc::strnlen(name, MOST_READ))
    });
    match bytes.unwrap_or_default() {
        [] => "(unnamed)".into(),
        // SAFETY: ASCII is UTF-8, and several times quicker to recognise.
        bytes if bytes.is_ascii() => unsafe { std::str::from_utf8_unchecked(bytes) }.into(),
        bytes => str::from_utf8(bytes).map_or_else(|_| repair(bytes), Cow::Borrowed),
    }
}

/// As `String::from_utf8_lossy`, which aborts when there is no memory.
#[cold]
fn repair(bytes: &[u8]) -> Cow<'static, str> {
    let mut text = String::new();
    if super::unobserved(|| text.try_reserve_exact(3 * bytes.len())).is_err() {
        super::lose_to_memory("run-time names with no memory to be repaired in");
        return "(unnamed)".into();
    }
    for chunk in bytes.utf8_chunks() {
        text.extend([chunk.valid(), if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }]);
    }
    text.into()
}

impl Site {
    /// As [`Site::named`], with the text of [`c_name`].
    ///
    /// # Safety
    /// `name` is null or a C string.
    #[inline]
    #[doc(hidden)]
    pub unsafe fn named_in_c(&'static self, name: *const c_char) -> &'static Site {
        // SAFETY: the caller's promise; the text is copied before this returns.
        self.named(&unsafe { c_name(name) })
    }
}
