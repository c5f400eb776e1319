//! Vendor libraries opened at run time, so that every feature builds and runs without them.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};

use super::Error;

/// A shared library. It is never closed: it holds our callbacks, and we hold its functions.
pub(crate) struct Library(ManuallyDrop<unix::Library>);

impl Library {
    /// Opens a file, or a bare name from the loader's search path.
    pub(crate) fn open(path: impl AsRef<OsStr>) -> Result<Self, Error> {
        Self::open_with(path.as_ref(), 0)
    }

    /// Opens one of ROCm's libraries: from the loader's search path, or else from the installation.
    pub(crate) fn open_rocm(name: &str) -> Result<Self, Error> {
        let root = std::env::var_os("ROCM_PATH").map_or_else(|| "/opt/rocm".into(), PathBuf::from);
        Self::open(name).or_else(|error| Self::open(root.join("lib").join(name)).or(Err(error)))
    }

    /// The copy of `name` that the program has already loaded, if any.
    pub(crate) fn loaded(name: impl AsRef<OsStr>) -> Option<Self> {
        Self::open_with(name.as_ref(), libc::RTLD_NOLOAD).ok()
    }

    /// A symbol of a loaded library or of one that it needs. The program can still unload it.
    #[cfg(feature = "mpi")]
    pub(crate) fn symbol_if_loaded(name: impl AsRef<OsStr>, symbol: &str) -> Option<*mut c_void> {
        let library = Self::loaded(name)?;
        let address = library.symbol(symbol).ok();
        drop(ManuallyDrop::into_inner(library.0));
        address
    }

    /// The loader's handle, which stays open until it is given to `dlclose`.
    #[cfg(feature = "cuda")]
    pub(super) fn into_handle(self) -> *mut c_void {
        ManuallyDrop::into_inner(self.0).into_raw()
    }

    fn open_with(path: &OsStr, flags: i32) -> Result<Self, Error> {
        // SAFETY: callers name vendor libraries, whose initialisers ask nothing of the caller.
        unsafe { unix::Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL | flags) }
            .map(|library| Self(ManuallyDrop::new(library)))
            .map_err(|error| Error::Loader(error.to_string()))
    }

    /// The address of an exported symbol, which is never null.
    pub(crate) fn symbol(&self, name: &str) -> Result<*mut c_void, Error> {
        // SAFETY: any symbol's address is a valid raw pointer.
        let symbol = unsafe { self.0.get::<*mut c_void>(name.as_bytes()) };
        let address = symbol.map_err(|error| Error::Loader(error.to_string()))?.into_raw();
        if address.is_null() { Err(Error::Loader(format!("{name} is null"))) } else { Ok(address) }
    }
}

/// A copy of a library's string; empty for null.
///
/// # Safety
/// `text` is null or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> String {
    // SAFETY: as the caller says.
    if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } }.to_string_lossy().into()
}

/// The path of the loaded object that holds `address`.
pub(crate) fn file_of(address: *mut c_void) -> Option<String> {
    // SAFETY: the struct is all pointers, which `dladdr` sets when it succeeds.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned())
    }
}

/// Declares a table of C functions: `Table::load(&library)` finds them all or names the one that
/// is missing, and each becomes an unsafe method of the same name. Tests check each against the
/// library's headers, as `declare.rs` describes.
macro_rules! functions {
    (
        $(#[$meta:meta])*
        $vis:vis struct $table:ident $(if $when:literal)? {
            $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*
        }
    ) => {
        $(#[$meta])*
        #[allow(non_snake_case)]
        $vis struct $table {
            $($name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            $vis fn load(library: &$crate::process::library::Library) -> Result<Self, $crate::process::Error> {
                Ok(Self {$($name: {
                    type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                    let address = library.symbol(stringify!($name))?;
                    // SAFETY: the address is not null, and only an unsafe method calls it.
                    unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(address) }
                },)*})
            }

            $(
                #[inline]
                $vis unsafe fn $name(&self, $($argument: $type),*) $(-> $result)? {
                    // SAFETY: the caller keeps the C function's contract.
                    unsafe { (self.$name)($($argument),*) }
                }
            )*
        }

        $crate::process::declare::check!($(if $when:)? |_| vec![$(
            $crate::process::headers::signature!(
                concat!("decltype(&", stringify!($name), ")"), ($($type),*) $(-> $result)?
            )
        ),*]);
    };
}
pub(crate) use functions;

#[cfg(test)]
mod tests {
    use super::*;

    functions! {
        struct Arithmetic {
            fn abs(value: i32) -> i32;
        }
    }

    #[test]
    fn a_table_calls_into_a_loaded_library() {
        let arithmetic = Arithmetic::load(&Library::loaded("libc.so.6").unwrap()).unwrap();
        // SAFETY: `abs` is defined for this argument.
        assert_eq!(unsafe { arithmetic.abs(-3) }, 3);
    }

    #[test]
    fn errors_name_what_is_missing() {
        assert!(Library::loaded("libabsent.so.1").is_none());
        assert!(
            Library::open("libabsent.so.1").err().unwrap().to_string().contains("libabsent.so.1")
        );
        let libc = Library::open("libc.so.6").unwrap();
        assert!(
            libc.symbol("absent_function").unwrap_err().to_string().contains("absent_function")
        );
    }
}
