//! Hardware counters of AMD GPUs, through rocprofiler-sdk's dispatch counting.
//!
//! `hsa::sdk` registers with the SDK before the runtime starts, and calls `initialize`. From then
//! on the SDK owns every queue and each kernel's completion signal, so kernel times come from it
//! too (`dispatches`); `hsa` still sees API calls, copies, memory and who launched what.

mod agents;
mod catalog;
mod dispatches;
mod sys;
mod window;

use std::sync::{Once, OnceLock};

use rocinstr_core::recorder;

pub(crate) use agents::device;
pub(crate) use dispatches::flush;
pub use window::Window;

use crate::counting::{self, Error};
use crate::fork::Birthplace;
use crate::hsa;
use crate::library::Library;
use sys::{Api, Handle};

struct Sdk {
    api: Api,
    /// The context that counts, which `window` starts and stops.
    counting: Handle,
    /// The process that it was configured in. It does not work in a forked child.
    birthplace: Birthplace,
}

static SDK: OnceLock<Result<Sdk, String>> = OnceLock::new();

/// Has `hsa::attach`, which must follow, open the SDK for counting.
pub fn attach() {
    hsa::sdk::CLIENT.get_or_init(|| hsa::sdk::Client { initialize, finalize: finish, owns_queues });
}

/// The SDK calls this while it initialises its tools, the only time that it takes new contexts.
fn initialize(library: &Library) {
    let sdk = SDK.get_or_init(|| {
        let api = Api::load(library)
            .map_err(|cause| format!("this rocprofiler-sdk is not one of 0.4 to 1.x: {cause}"))?;
        let counting = dispatches::subscribe(&api)
            .map_err(|status| format!("rocprofiler-sdk refuses to count ({status})"))?;
        Ok(Sdk { api, counting, birthplace: Birthplace::here() })
    });
    recorder::debug(format_args!("rocprofiler: {:?}", sdk.as_ref().map(|sdk| sdk.api.release)));
}

/// Whether kernel times come from the SDK.
fn owns_queues() -> bool {
    matches!(SDK.get(), Some(Ok(_)))
}

/// Counts the kernels that have not ended, after a short wait for the last records.
pub fn finish() {
    if sdk().is_ok() {
        dispatches::finish();
    }
}

fn sdk() -> Result<&'static Sdk, Error> {
    match SDK.get() {
        Some(Ok(sdk)) if sdk.birthplace.is_here() => Ok(sdk),
        Some(Ok(_)) => Err("ROCm does not work after a fork without an exec".to_owned().into()),
        Some(Err(cause)) => Err(cause.clone().into()),
        None => Err(Error::Unavailable(
            match hsa::sdk::NAMES.into_iter().find_map(Library::loaded) {
                Some(_) => "rocprofiler-sdk was configured before rocinstr could, by another profiler or by the runtime's start",
                None => "librocprofiler-sdk was not found; install ROCm 6.2 or newer, or set ROCM_PATH",
            }
            .into(),
        )),
    }
}

/// As [`sdk`], registering first in a process that records nothing and so has not.
fn sdk_on_demand() -> Result<&'static Sdk, Error> {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        attach();
        // A refusal leaves `SDK` empty, which says as much.
        let _ = SDK.get().is_none().then(hsa::sdk::open).flatten().map(hsa::sdk::configure_with);
    });
    sdk()
}

/// Says why there are no counters, unless the program may be after NVIDIA's.
fn warn_of_absence() {
    static CHECKED: Once = Once::new();
    CHECKED.call_once(|| {
        let is_amd = !cfg!(feature = "cuda") || Library::loaded(hsa::RUNTIME).is_some();
        if let Some(cause) = sdk().err().filter(|_| is_amd) {
            counting::warn(format!("no counters on AMD GPUs: {cause}"));
        }
    });
}
