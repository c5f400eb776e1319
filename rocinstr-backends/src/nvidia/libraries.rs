//! Finds NVIDIA's driver and a CUPTI that suits it. Neither needs the recorder.

use std::ffi::CStr;
use std::path::Path;
use std::sync::LazyLock;

use super::installed::{Machine, soname};
use super::sys::{self, Cupti, Driver, Status};
use crate::process::Error;
use crate::process::library::Library;

/// The major versions whose activity records [`sys`] describes, newest first.
const CUPTI_VERSIONS: [i32; 2] = [13, 12];
const CUPTI_OVERRIDE: &str = "ROCINSTR_CUPTI";
const DRIVER_NAME: &str = "libcuda.so.1";

static WAS_DRIVER_LOADED: LazyLock<bool> = LazyLock::new(|| Library::loaded(DRIVER_NAME).is_some());

/// A library and the functions of it that tracing uses.
pub(crate) struct Opened<Functions> {
    pub library: Library,
    pub functions: Functions,
}

/// `libcuda`, or why there is none. Opening it does not initialise CUDA.
pub(crate) fn driver() -> Result<&'static Opened<Driver>, Error> {
    static DRIVER: LazyLock<Result<Opened<Driver>, Error>> = LazyLock::new(|| {
        LazyLock::force(&WAS_DRIVER_LOADED);
        let library = Library::open(DRIVER_NAME)
            .map_err(|cause| Error::Missing(format!("there is no NVIDIA driver ({cause})")))?;
        Ok(Opened { functions: Driver::load(&library)?, library })
    });
    DRIVER.as_ref().map_err(Clone::clone)
}

/// Whether the program had `libcuda` before we opened it.
pub(crate) fn was_driver_loaded() -> bool {
    *WAS_DRIVER_LOADED
}

/// `libcupti`, or why there is none.
pub(crate) fn cupti() -> Result<&'static Opened<Cupti>, Error> {
    static CUPTI: LazyLock<Result<Opened<Cupti>, Error>> =
        LazyLock::new(|| find_cupti(driver_version()? / 1000));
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

fn find_cupti(driver_major: i32) -> Result<Opened<Cupti>, Error> {
    if let Some(path) = rocinstr_core::settings::path(CUPTI_OVERRIDE) {
        return open_cupti(Path::new(&path)).map_err(Error::context(CUPTI_OVERRIDE));
    }
    // A driver serves its own and older CUPTIs.
    let majors = Vec::from_iter(CUPTI_VERSIONS.into_iter().filter(|&major| major <= driver_major));
    let Some(&newest) = majors.first() else {
        return Err(Error::Missing(format!(
            "the driver is for CUDA {driver_major}, and 12 or newer is needed"
        )));
    };
    // Two copies in one process would compete for the driver's one profiling slot.
    let names = Vec::from_iter(majors.iter().copied().map(soname));
    if let Some(library) = names.iter().find_map(|name| Library::in_process(name)) {
        return Ok(Opened { functions: Cupti::load(&library)?, library });
    }
    let mut first_failure = None;
    for file in Machine::this().copies(&majors) {
        match open_cupti(&file) {
            Ok(cupti) => return Ok(cupti),
            Err(cause) => _ = first_failure.get_or_insert(cause),
        }
    }
    let found =
        first_failure.map_or(format!("found no {}", names.join(" or ")), |it| it.to_string());
    let wheel = if newest == 12 { "nvidia-cuda-cupti-cu12" } else { "nvidia-cuda-cupti" };
    Err(Error::Missing(format!(
        "{found}; install CUPTI with `pip install {wheel}` or the CUDA toolkit, or set \
         {CUPTI_OVERRIDE} to its path"
    )))
}

/// Every CUPTI 12 has one name, and so has every 13. The program's libraries must still get the
/// copy that they came with: PyTorch does not load with an older one.
fn open_cupti(file: &Path) -> Result<Opened<Cupti>, Error> {
    let library = Library::open_aside(file)?;
    Ok(Opened { functions: Cupti::load(&library)?, library })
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
