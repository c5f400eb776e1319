//! Names that come from C, where they may be null, of any encoding, and gone after the call.

use std::borrow::Cow;
use std::ffi::c_char;
use std::ptr;

use super::labels::{self, Fields};
use super::names::Named;
use crate::Site;
use crate::format::Lost;
use crate::writer::Hints;

/// More than a site keeps, so that a character cut in two here is not among what it keeps.
const MOST_READ: usize = 1028;

/// What a name at about this address was last found to be. Most names are literals.
static RECENT: Hints<Named, 4096> = Hints::new();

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
        super::lose_to_memory(Lost::RepairWithoutMemory);
        return "(unnamed)".into();
    }
    for chunk in bytes.utf8_chunks() {
        text.extend([chunk.valid(), if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }]);
    }
    text.into()
}

/// A site that was named from C.
#[derive(Clone, Copy)]
pub struct NamedInC(&'static Named);

impl NamedInC {
    /// The site that a name at this address was last found to be, if it is still that text.
    ///
    /// # Safety
    /// `name` is null or a C string, and only C names the sites of this template.
    #[inline(always)]
    pub unsafe fn recent(template: &'static Site, name: *const c_char) -> Option<Self> {
        let recent = RECENT.get(name.addr()).filter(|named| ptr::eq(named.template, template));
        // SAFETY: the caller's promise.
        recent.map(Self).filter(|it| unsafe { it.is(name) })
    }

    /// As [`Site::labelled`], for the `label` that [`c_name`] made of `name`. `None` if nothing
    /// is recorded, or memory has run out.
    pub fn find<'a>(
        template: &'static Site,
        name: *const c_char,
        label: &'a str,
        fields: &mut Fields<'a>,
    ) -> Option<Self> {
        let named = labels::find(template, label, fields)?;
        if fields.values().is_empty() {
            RECENT.set(name.addr(), named);
        }
        Some(Self(named))
    }

    /// The site.
    #[inline(always)]
    pub fn site(self) -> &'static Site {
        &self.0.site
    }

    /// Whether `name` has the site's very text. The caller may have reused its buffer.
    ///
    /// # Safety
    /// `name` is null or a C string.
    #[inline(always)]
    pub unsafe fn is(self, name: *const c_char) -> bool {
        let (text, length) = (self.0.name.as_ptr().cast(), self.0.name.len());
        // SAFETY: our text came from C and holds no zero, so if it all matches, `name` has a byte more.
        !name.is_null()
            && unsafe { libc::strncmp(name, text, length) == 0 && *name.add(length) == 0 }
    }
}
