//! Setting an environment variable while other threads may be reading the environment.
//!
//! Our constructor also runs inside `dlopen`, in a process that has threads. `setenv` and `putenv`
//! may free the array that another thread's `getenv` is walking. So this publishes a new array, as
//! POSIX lets a program do, and never frees or changes the old one.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering};

unsafe extern "C" {
    static environ: AtomicPtr<*const c_char>;
}

/// Sets a variable for this process and its children. Each call leaks a copy of the array.
///
/// It returns the value's bytes and their terminator, which stay the environment's own: storing 0
/// in one shortens the value, and that too is safe while other threads read it.
pub fn set_variable(name: &str, value: impl AsRef<OsStr>) -> &'static [AtomicU8] {
    let prefix = [name.as_bytes(), b"="].concat();
    let bytes = prefix.iter().chain(value.as_ref().as_bytes()).chain(&[0]);
    let entry: &[AtomicU8] = bytes.map(|byte| AtomicU8::new(*byte)).collect::<Vec<_>>().leak();
    // SAFETY: the C library defines it as one aligned pointer.
    let published = unsafe { &environ };
    // If another copy of rocinstr publishes meanwhile, this starts again from its array.
    let _ = published.fetch_update(Ordering::AcqRel, Ordering::Acquire, |old| {
        // SAFETY: it is the environment. Only a `setenv` of the program's could free it now, and
        // that would break any `getenv` too.
        Some(unsafe { with_entry(old, &prefix, entry.as_ptr().cast()) }.leak().as_mut_ptr())
    });
    &entry[prefix.len()..]
}

/// A copy of `old`, with `entry` in place of those that start with `prefix`, or else at its end.
///
/// # Safety
/// `old` is null, as after `clearenv`, or an array of C strings that ends with null.
unsafe fn with_entry(
    old: *const *const c_char,
    prefix: &[u8],
    entry: *const c_char,
) -> Vec<*const c_char> {
    let mut entries = Vec::new();
    // SAFETY: the caller's promise; reading stops at the null.
    unsafe {
        while let Some(next) = old.as_ref().map(|_| *old.add(entries.len()))
            && !next.is_null()
        {
            let is_replaced = CStr::from_ptr(next).to_bytes().starts_with(prefix);
            entries.push(if is_replaced { entry } else { next });
        }
    }
    if !entries.contains(&entry) {
        entries.push(entry);
    }
    entries.push(std::ptr::null());
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_of_the_old_array_finds_it_unchanged() {
        // SAFETY: no test here frees the environment; the array ends with null.
        let read = |array: *mut *const c_char| unsafe {
            (0..).map(|at| *array.add(at)).take_while(|it| !it.is_null()).collect::<Vec<_>>()
        };
        set_variable("A_TEST_OF_SETTING", "first");
        // SAFETY: as in `set_variable`.
        let old = unsafe { environ.load(Ordering::Acquire) };
        let before = read(old);
        let value = set_variable("A_TEST_OF_SETTING", "one two");
        set_variable("A_TEST", "other");
        assert_eq!(read(old), before);
        assert_eq!(std::env::var("A_TEST_OF_SETTING").unwrap(), "one two");
        value[3].store(0, Ordering::Relaxed);
        let ours = std::env::vars().filter(|(name, _)| name.starts_with("A_TEST"));
        let ours: Vec<_> = ours.map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(ours, ["A_TEST_OF_SETTING=one", "A_TEST=other"]);
    }
}
