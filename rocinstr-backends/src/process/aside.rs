//! Opening a library without changing which copy of it the program's own libraries get.
//!
//! Before the loader searches for a name, it takes any loaded library whose soname is that name.
//! So we shorten the soname of a copy that only we have opened, in memory. The search then runs as
//! it would without us, and if it ends at the same file, the loader shares the copy.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Error;
use super::interpose::overwrite;
use super::library::Library;

const DT_NULL: usize = 0;
const DT_SONAME: usize = 14;
/// What a soname loses.
const PREFIX: &str = "lib";

/// The public start of the loader's `struct link_map`.
#[repr(C)]
struct LinkMap {
    _bias: usize,
    path: *const c_char,
    /// Tags and their values, up to `DT_NULL`.
    dynamic: *mut [usize; 2],
}

impl Library {
    /// Opens a file, and unless the program has it loaded already, takes it off its soname.
    pub(crate) fn open_aside(file: &Path) -> Result<Self, Error> {
        let is_new = Self::loaded(file).is_none();
        let handle = Self::open(file)?.into_handle();
        if let Some(map) = link_map(handle).filter(|_| is_new) {
            shorten_soname(map);
        }
        Self::open(file)
    }

    /// The copy of `soname` that any copy of rocinstr has opened aside, or else the program's.
    pub(crate) fn in_process(soname: &str) -> Option<Self> {
        soname.strip_prefix(PREFIX).and_then(Self::loaded).or_else(|| Self::loaded(soname))
    }

    /// The file that the loader's search path has under `name`. It is not left loaded.
    pub(crate) fn locate(name: &str) -> Option<PathBuf> {
        let handle = Self::open(name).ok()?.into_handle();
        // SAFETY: the path is a C string until the handle is closed, and nothing else uses either.
        unsafe {
            let path = link_map(handle)
                .map(|map| OsStr::from_bytes(CStr::from_ptr(map.path).to_bytes()).into());
            libc::dlclose(handle);
            path
        }
    }
}

fn link_map<'a>(open: *mut c_void) -> Option<&'a LinkMap> {
    let mut map: *const LinkMap = std::ptr::null();
    // SAFETY: the request writes one pointer, to a map that lasts while the handle is open.
    unsafe {
        libc::dlinfo(open, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        map.as_ref()
    }
}

/// Moves the soname's offset past [`PREFIX`]. If the page cannot be written, the soname stays.
fn shorten_soname(map: &LinkMap) -> Option<()> {
    // SAFETY: the table is read up to its last entry. The library is loaded, and no other thread
    // has had reason to use it. The one word that changes stays within the same string.
    unsafe {
        let entries = (0..).map(|index| map.dynamic.add(index));
        let mut entries = entries.take_while(|&entry| (*entry)[0] != DT_NULL);
        let offset = &raw mut (*entries.find(|&entry| (*entry)[0] == DT_SONAME)?)[1];
        overwrite(offset, *offset, *offset + PREFIX.len())
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::test_library::build;
    use super::*;

    #[test]
    fn a_later_library_gets_the_copy_that_it_came_with() {
        for (name, linking) in
            [("libaside.so.1", "-Wl,-z,relro"), ("libaside.so.2", "-Wl,-z,norelro")]
        {
            let root = tempfile::tempdir().unwrap();
            let [old, new] = ["old", "new"].map(|folder| root.path().join(folder));
            let ours = build(&old, name, "int copy = 1;", &[linking]);
            build(&new, name, "int copy = 2, newer;", &[]);
            let beside = ["-Wl,-rpath,$ORIGIN,--no-as-needed", name];
            let user = build(&new, "libuser.so", "extern int newer; int *used = &newer;", &beside);

            let address = |library: Library| library.symbol("copy").unwrap();
            let aside = address(Library::open_aside(&ours).unwrap());
            assert_ne!(address(Library::open(user).unwrap()), aside);
            assert_eq!(address(Library::open_aside(&ours).unwrap()), aside);
            assert_eq!(address(Library::in_process(name).unwrap()), aside);
        }
    }

    #[test]
    fn a_later_library_that_came_with_the_same_file_shares_it() {
        let (root, name) = (tempfile::tempdir().unwrap(), "libshared.so.1");
        let ours = build(root.path(), name, "int copy;", &[]);
        let beside = ["-Wl,-rpath,$ORIGIN,--no-as-needed", name];
        let user =
            build(root.path(), "libsharer.so", "extern int copy; int *used = &copy;", &beside);
        let aside = Library::open_aside(&ours).unwrap().symbol("copy").unwrap();
        assert_eq!(Library::open(user).unwrap().symbol("copy").unwrap(), aside);
    }

    #[test]
    fn the_search_path_gives_a_file() {
        assert!(Library::locate("libc.so.6").unwrap().is_file());
        assert_eq!(Library::locate("libabsent.so.1"), None);
    }
}
