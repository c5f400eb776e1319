//! Having HIP tell us of its calls, through the callbacks that it offers to roctracer.

use std::ffi::{CStr, c_int};
use std::ptr::null_mut;
use std::sync::{Once, OnceLock};

use rocinstr_core::os::find_loaded;
use rocinstr_core::recorder;
use rocinstr_core::settings::back_ends::HIP_GRAPHS;

use super::calls::Call;
use super::queries::{self, Hip};
use crate::amd::hip::NAMES;
use crate::amd::sys::Pointer;
use crate::amd::sys::hip_graphs::{self as hip, Graphs, OldestTracing, Tracing};
use crate::amd::trace::launcher::hip_submits_indirectly;
use crate::amd::trace::state::STATE;
use crate::process::Error;
use crate::process::library::{Library, file_of};

/// `ACTIVITY_DOMAIN_HIP_API`.
const API_DOMAIN: u32 = 3;
/// How many calls HIP has in the newest release whose `hip_api_data_t` we know the size of. We
/// write behind that struct, so a release with more is left alone.
const MOST_CALLS: usize = 459;
/// The libraries that use the one callback that HIP has.
const OTHER_TRACERS: [&str; 3] =
    ["libroctracer64.so.4", "librocprofiler64.so.2", "librocprofiler64v2.so"];

/// HIP, and by their ids, the calls that matter to graphs.
static TRACED: OnceLock<(Hip, Vec<Option<Call>>)> = OnceLock::new();
static AFTER_LAUNCH: OnceLock<fn()> = OnceLock::new();

/// Does nothing until HIP is loaded, and after the first time that it is. `after_launch` is called
/// by a thread that has launched a graph.
pub(crate) fn attach(after_launch: fn()) {
    static ONCE: Once = Once::new();
    if ONCE.is_completed() || recorder::settings().is_none() || hip_submits_indirectly() {
        return;
    }
    let Some(library) = NAMES.into_iter().find_map(Library::loaded) else { return };
    ONCE.call_once(|| {
        AFTER_LAUNCH.get_or_init(|| after_launch);
        let choice = recorder::setting(&HIP_GRAPHS);
        if choice != Some(false)
            && let Err(reason) = register(&library, choice == Some(true))
            && program_names_graphs()
        {
            let text =
                format!("the work of a HIP graph belongs to the span that launches it: {reason}");
            recorder::note("hsa", &text);
        }
    });
}

fn register(library: &Library, is_forced: bool) -> Result<(), Error> {
    let file = file_of(library.symbol("hipApiName")?).and_then(|it| std::fs::canonicalize(it).ok());
    let is_oldest = file.is_some_and(|it| it.to_string_lossy().contains("libamdhip64.so.5.2."));
    let harm = match OTHER_TRACERS.into_iter().find(|name| Library::loaded(name).is_some()) {
        Some(other) => Some(format!("takes HIP's one callback from {other}")),
        None => {
            is_oldest.then(|| "makes ROCm 5.2 wait when 30 launches are queued on a stream".into())
        }
    };
    if let Some(harm) = harm.filter(|_| !is_forced) {
        return Err(Error::Refused(format!(
            "{}=on finds its nodes' callers, but {harm}",
            HIP_GRAPHS.name
        )));
    }
    let api = Graphs::load(library)?;
    // SAFETY: it takes any number, gives a C string, and does not start HIP.
    let name = |id| unsafe { CStr::from_ptr(api.hipApiName(id)) }.to_str().unwrap_or_default();
    let count = (1..2 * MOST_CALLS as u32).rfind(|id| name(*id) != "unknown").unwrap_or(0);
    let calls: Vec<_> = (0..=count).map(|id| Call::named(name(id))).collect();
    let is_rocm_6 = library.symbol("hipGetDevicePropertiesR0600").is_ok();
    if !(is_oldest || is_rocm_6 && count as usize <= MOST_CALLS) {
        return Err(Error::Missing("rocinstr does not know this release of HIP".into()));
    }
    let keeps_errors = Library::loaded(NAMES[0]).is_some();
    let (_, calls) = TRACED.get_or_init(|| (Hip { api, is_oldest, keeps_errors }, calls));
    recorder::stay_loaded();
    if !is_oldest {
        // SAFETY: the function has the type that HIP calls, and stays loaded.
        unsafe { Tracing::load(library)?.hipRegisterTracerCallback(on_call as Pointer) };
    } else {
        let tracing = OldestTracing::load(library)?;
        for id in (0..).zip(calls).filter(|(_, call)| call.is_some()).map(|it| it.0) {
            // SAFETY: as above. HIP gives the last argument back at the end of a call.
            unsafe {
                tracing.hipRegisterApiCallback(id, on_phase as Pointer, null_mut());
                tracing.hipRegisterActivityCallback(
                    id,
                    make_record as Pointer,
                    on_phase as Pointer,
                );
            }
        }
    }
    Ok(())
}

/// Whether something that is loaded could call `hipGraphLaunch`.
fn program_names_graphs() -> bool {
    // Spelt so that our own copy of the name is no match.
    let (start, rest) = (b'h', std::hint::black_box(b"?ipGraphLaunch"));
    let mut name = *rest;
    name[0] = start;
    let has_name = |bytes: &[u8]| {
        // SAFETY: both are slices of those lengths.
        !unsafe {
            libc::memmem(bytes.as_ptr().cast(), bytes.len(), name.as_ptr().cast(), name.len())
        }
        .is_null()
    };
    let look = |object: &rocinstr_core::os::LoadedObject| {
        let path = object.path().to_string_lossy();
        // A library's imports are in its first segment. A program may also look the name up.
        let searched = if path.is_empty() { usize::MAX } else { 1 };
        (!path.contains("libamdhip64") && object.read_only().take(searched).any(has_name))
            .then_some(())
    };
    find_loaded(look).is_some()
}

#[inline]
fn wanted(id: u32) -> Option<(&'static Hip, Call)> {
    let (hip, calls) = TRACED.get()?;
    let call = (*calls.get(id as usize)?).filter(|call| call.is_wanted())?;
    (STATE.is_hooked() && !queries::is_asking()).then_some((hip, call))
}

/// Zero asks HIP to fill in the arguments and to call the two functions.
unsafe extern "C" fn on_call(domain: u32, id: u32, record: *mut hip::TraceRecord) -> c_int {
    if domain != API_DOMAIN || record.is_null() || wanted(id).is_none() {
        return -1;
    }
    let phases = [on_enter as Pointer, on_exit as Pointer];
    // SAFETY: HIP passes room for one.
    unsafe {
        record.write(hip::TraceRecord {
            call: hip::CallRecord::EMPTY,
            _tracers_own: [0; 2],
            phases,
        })
    };
    0
}

unsafe extern "C" fn on_enter(id: u32, record: &mut hip::CallRecord) {
    if let Some((_, Some(call))) = TRACED.get().map(|(hip, calls)| (hip, calls[id as usize])) {
        // SAFETY: HIP has filled in this call's arguments.
        record.correlation_id =
            recorder::guard(|| unsafe { call.enter(&record.arguments) }).unwrap_or(0);
    }
}

unsafe extern "C" fn on_exit(id: u32, record: &mut hip::CallRecord) {
    if let Some((hip, Some(call))) = TRACED.get().map(|(hip, calls)| (hip, calls[id as usize])) {
        if call == Call::Launch {
            AFTER_LAUNCH.get().map(recorder::guard);
        }
        // SAFETY: as above.
        recorder::guard(|| unsafe { call.exit(hip, &record.arguments, record.correlation_id) });
    }
}

/// ROCm 5.2 asks for a record as a call starts, and calls again with `at_end` set.
extern "C" fn make_record(
    id: u32,
    _: Pointer,
    _: Pointer,
    at_end: Pointer,
) -> *mut hip::CallRecord {
    let is_wanted = at_end.is_null() && wanted(id).is_some();
    if is_wanted { Box::into_raw(Box::new(hip::CallRecord::EMPTY)) } else { null_mut() }
}

unsafe extern "C" fn on_phase(_domain: u32, id: u32, record: *mut hip::CallRecord, _: Pointer) {
    // SAFETY: it is from `make_record`, and HIP does not touch it after the second phase.
    unsafe {
        match (*record).phase {
            0 => on_enter(id, &mut *record),
            _ => on_exit(id, &mut Box::from_raw(record)),
        }
    }
}
