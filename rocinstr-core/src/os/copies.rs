//! What the copies of this crate in one process share. A plug-in or a Python extension brings a
//! copy of its own, with its own journal, but it is part of the process and of its run.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};

use super::find_loaded;

/// Names the layout of [`Shared`]. Kind 1 is the C library's table.
const NOTE: u32 = 2;

crate::note_static!(NOTE, SHARED);
/// Null until this copy has looked for the others, which its constructor does.
#[used]
static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());

/// It starts as zeros, and lives in memory that outlasts any library. Forked children inherit it.
#[repr(C)]
pub struct Shared {
    /// Where the program was when the first copy was loaded.
    pub directory: Text,
    /// The end of the run's name.
    pub stamp: Text,
    /// `ROCINSTR_OUT` and `ROCINSTR_RUN`, as any copy set them from code.
    pub out_setting: Text,
    pub run_setting: Text,
    /// The run's folder, once a copy has begun a journal.
    pub run: Text,
    /// The journals that this process has begun, and those of them that are not finished.
    pub journals: AtomicU32,
    pub unfinished: AtomicU32,
    /// The fork that made this process: the parent, its thread, and the time.
    pub fork: [AtomicU64; 3],
    /// The kernel's counts of what the process has used, as far as no journal needs them.
    pub usage_so_far: [AtomicU64; 6],
}

pub fn shared() -> &'static Shared {
    // SAFETY: it is null, or points at a `Shared` that is never freed.
    unsafe { SHARED.load(Ordering::Acquire).as_ref() }.unwrap_or_else(join)
}

#[cold]
fn join() -> &'static Shared {
    // SAFETY: zeros are a valid `Shared`.
    static IF_NO_MEMORY: Shared = unsafe { std::mem::zeroed() };
    let of_another = find_loaded(|object| {
        // SAFETY: a note of this kind points at a copy's `SHARED`.
        let load =
            |at| unsafe { AtomicPtr::<Shared>::from_ptr(ptr::with_exposed_provenance_mut(at)) };
        object.noted(NOTE).map(|at| load(at).load(Ordering::Acquire)).find(|it| !it.is_null())
    });
    // SAFETY: `calloc` has no preconditions.
    let found =
        of_another.unwrap_or_else(|| unsafe { libc::calloc(1, size_of::<Shared>()) }.cast());
    // SAFETY: as in `shared`.
    unsafe { publish_first(&SHARED, found).as_ref() }.unwrap_or(&IF_NO_MEMORY)
}

/// Stores `new` unless there is a value, and returns the value.
fn publish_first<T>(slot: &AtomicPtr<T>, new: *mut T) -> *mut T {
    let stored = slot.compare_exchange(ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
    stored.map_or_else(|first| first, |_| new)
}

/// Null, or a C string that is never freed. With no memory for one, it stays as it was.
#[repr(transparent)]
pub struct Text(AtomicPtr<c_char>);

impl Text {
    pub fn get(&self) -> Option<&'static OsStr> {
        let text = self.0.load(Ordering::Acquire);
        // SAFETY: the type's rule.
        (!text.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()))
    }

    pub fn set(&self, text: &OsStr) {
        if let Some(copy) = Self::copy(text) {
            self.0.store(copy, Ordering::Release);
        }
    }

    /// The text that was given first.
    pub fn get_or_set<'a>(&self, text: &'a OsStr) -> &'a OsStr {
        if let Some(copy) = self.get().is_none().then(|| Self::copy(text)).flatten() {
            publish_first(&self.0, copy);
        }
        self.get().unwrap_or(text)
    }

    fn copy(text: &OsStr) -> Option<*mut c_char> {
        // SAFETY: it reads no further than the length.
        let copy = unsafe { libc::strndup(text.as_bytes().as_ptr().cast(), text.len()) };
        (!copy.is_null()).then_some(copy)
    }
}
