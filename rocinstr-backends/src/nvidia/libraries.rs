//! Finds NVIDIA's driver and a CUPTI that suits it. Neither needs the recorder.

use std::env;
use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::sys::{self, Cupti, Driver, Status};
use crate::process::Error;
use crate::process::library::Library;

/// The major versions whose activity records [`sys`] describes, newest first.
const CUPTI_VERSIONS: [i32; 2] = [13, 12];
const CUPTI_OVERRIDE: &str = "ROCINSTR_CUPTI";

/// A library and the functions of it that tracing uses.
pub(crate) struct Opened<Functions> {
    pub library: Library,
    pub functions: Functions,
}

/// `libcuda`, or why there is none. Opening it does not initialise CUDA.
pub(crate) fn driver() -> Result<&'static Opened<Driver>, Error> {
    static DRIVER: LazyLock<Result<Opened<Driver>, Error>> = LazyLock::new(|| {
        let library = Library::open("libcuda.so.1")
            .map_err(|cause| Error::Missing(format!("there is no NVIDIA driver ({cause})")))?;
        Ok(Opened { functions: Driver::load(&library)?, library })
    });
    DRIVER.as_ref().map_err(Clone::clone)
}

/// `libcupti`, or why there is none.
pub(crate) fn cupti() -> Result<&'static Opened<Cupti>, Error> {
    static CUPTI: LazyLock<Result<Opened<Cupti>, Error>> = LazyLock::new(|| {
        let library = find_cupti(driver_version()? / 1000)?;
        Ok(Opened { functions: Cupti::load(&library)?, library })
    });
    CUPTI.as_ref().map_err(Clone::clone)
}

/// The newest CUDA that the driver supports, as `1000 * major + 10 * minor`.
pub(crate) fn driver_version() -> Result<i32, Error> {
    let mut version = 0;
    // SAFETY: the pointer is valid, and this call is allowed before `cuInit`.
    match unsafe { driver()?.functions.cuDriverGetVersion(&mut version) } {
        sys::SUCCESS => Ok(version),
        status => {
            Err(Error::Missing(format!("the NVIDIA driver does not work (CUDA error {status})")))
        }
    }
}

fn find_cupti(driver_major: i32) -> Result<Library, Error> {
    if let Some(path) = rocinstr_core::settings::path(CUPTI_OVERRIDE) {
        return Library::open(path).map_err(Error::context(CUPTI_OVERRIDE));
    }
    // A driver serves its own and older CUPTIs.
    let names: Vec<_> = CUPTI_VERSIONS
        .iter()
        .filter(|&&major| major <= driver_major)
        .map(|major| format!("libcupti.so.{major}"))
        .collect();
    if names.is_empty() {
        return Err(Error::Missing(format!(
            "the driver is for CUDA {driver_major}, and 12 or newer is needed"
        )));
    }
    let folders = toolkit_folders();
    let open = |name| {
        let in_toolkit = || folders.iter().find_map(|folder| Library::open(folder.join(name)).ok());
        Library::open(name).ok().or_else(in_toolkit)
    };
    // Two copies in one process would compete for the driver's one profiling slot.
    names.iter().find_map(Library::loaded).or_else(|| names.iter().find_map(open)).ok_or_else(
        || {
            Error::Missing(format!(
                "found no {}; install CUPTI (part of the CUDA toolkit), or set {CUPTI_OVERRIDE} to \
             its path",
                names.join(" or ")
            ))
        },
    )
}

fn toolkit_folders() -> Vec<PathBuf> {
    let chosen = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    chosen
        .map(PathBuf::from)
        .chain(["/usr/local/cuda".into(), "/opt/cuda".into()])
        // An empty variable must not mean the working directory.
        .filter(|root| root.is_absolute())
        .flat_map(|root| ["extras/CUPTI/lib64", "lib64", "lib"].map(|folder| root.join(folder)))
        .collect()
}

impl Cupti {
    /// Turns the failure of a function into an error with CUPTI's name for it.
    pub(crate) fn check(&self, function: &'static str, status: Status) -> Result<(), Error> {
        if status == sys::SUCCESS {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: CUPTI stores a static string, or null for a code it does not know.
        let name = unsafe {
            self.cuptiGetResultString(status, &mut name);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        Err(Error::Call { function, status: format!("{} ({status})", name.to_string_lossy()) })
    }
}
