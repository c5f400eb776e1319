//! CUPTI admits one subscriber a process. This is it; [`Listener`]s share its callbacks.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::{env, ptr};

use rocinstr_core::os::{find_loaded, signal_mask};
use rocinstr_core::recorder;

use crate::nvidia::libraries;
use crate::nvidia::sys::{self, CallbackData, Cupti, ResourceData};
use crate::process::Error;
use crate::process::fork::Birthplace;

/// Receives callbacks on the thread that calls the driver: entries in the order of [`listen`],
/// exits in reverse. They run inside [`quiet`].
///
/// The call may come from the program's allocator, so a listener to anything but launches must not
/// use that: see [`system_heap`](crate::process::system_heap) and [`chores`](super::chores).
pub(crate) trait Listener: Sync {
    /// Whether to hear of a driver function, asked in [`listen`] and [`refresh`]. See [`Call::name`].
    fn wants(&self, name: &str) -> bool;
    /// The driver is about to run a call.
    fn enter(&self, _call: &Call) {}
    /// A call has run. One in flight during [`listen`] may have had no `enter`.
    fn exit(&self, _call: &Call) {}
    /// A call is about to run inside [`quiet`].
    fn enter_quietly(&self, _call: &Call) {}
    /// One of the `sys::CBID_RESOURCE_…` events, inside [`quiet`] too.
    fn resource(&self, _id: u32, _data: &ResourceData) {}
    /// CUPTI has an error or a warning of its own.
    fn trouble(&self, _is_fatal: bool, _message: &CStr) {}
}

/// One call of a driver function.
pub(crate) struct Call<'a> {
    /// CUPTI's id, which tells the variants of a function apart.
    pub id: u32,
    /// The function without its `_v2`, `_ptsz` or `_ptds`, such as `cuMemAlloc`.
    pub name: &'static str,
    pub data: &'a CallbackData,
}

/// Above every driver callback id: CUDA 13.0 ends near 800.
pub(crate) const FUNCTION_IDS: usize = 2048;
/// The functions that mode `light` wraps have that many ids more. CUDA 13.0 has about 200.
pub(crate) const MOST_WRAPPED: usize = 320;
pub(crate) const CALL_IDS: usize = FUNCTION_IDS + MOST_WRAPPED;
const RESOURCE_EVENTS: [u32; 5] = [
    sys::CBID_RESOURCE_CONTEXT_CREATED,
    sys::CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
    sys::CBID_RESOURCE_CU_INIT_FINISHED,
    sys::CBID_RESOURCE_MODULE_LOADED,
    sys::CBID_RESOURCE_MODULE_UNLOAD_STARTING,
];
/// Set by Nsight Systems and Nsight Compute, which subscribe only once CUDA starts: after us.
const RIVAL_VARIABLES: [&str; 2] = [INJECTION, "NV_NSIGHT_INJECTION_TRANSPORT_TYPE"];
/// Names the tool that the driver loads.
pub const INJECTION: &str = "CUDA_INJECTION64_PATH";
/// How the file name starts of the tool that `cargo rocinstr` names there, which is no rival.
pub const OWN_INJECTION: &str = "librocinstr-";

struct Subscriber {
    cupti: &'static Cupti,
    handle: usize,
    birthplace: Birthplace,
    /// By callback id.
    functions: Vec<Function>,
}

struct Function {
    name: &'static str,
    /// One bit for each entry of [`LISTENERS`].
    listeners: AtomicU8,
}

static SUBSCRIBER: OnceLock<Result<Subscriber, Error>> = OnceLock::new();
static LISTENERS: [OnceLock<&dyn Listener>; 8] = [const { OnceLock::new() }; 8];

/// Whether this copy of rocinstr has wrapped the driver's functions.
#[used]
static IS_WRAPPED: AtomicBool = AtomicBool::new(false);
const WRAPPED_NOTE: u32 = 3;
rocinstr_core::note_static!(WRAPPED_NOTE, IS_WRAPPED);

thread_local! {
    static QUIET: Cell<bool> = const { Cell::new(false) };
    static HEARD_QUIETLY: Cell<bool> = const { Cell::new(false) };
}

/// Adds a listener for the rest of the process, subscribing on first use.
pub(crate) fn listen(listener: &'static dyn Listener) -> Result<(), Error> {
    SUBSCRIBER.get_or_init(subscribe).as_ref().map_err(Clone::clone)?;
    let has_slot = LISTENERS.iter().any(|slot| slot.set(listener).is_ok());
    has_slot.then_some(()).ok_or(Error::Refused("too many CUPTI listeners".into()))?;
    refresh()
}

/// Whether the program's calls pass through `light`'s wrappers, which then see to their host side.
#[inline]
pub(crate) fn is_wrapped() -> bool {
    IS_WRAPPED.load(Relaxed)
}

pub(crate) fn note_wrapping() {
    IS_WRAPPED.store(true, Relaxed);
}

/// A copy of rocinstr that wraps the driver records every launch, and may need CUPTI later.
pub(crate) fn check_for_other_copy() -> Result<(), Error> {
    // SAFETY: a note of this kind points at a copy's `IS_WRAPPED`.
    let wraps =
        |at| unsafe { AtomicBool::from_ptr(ptr::with_exposed_provenance_mut(at)) }.load(Relaxed);
    match find_loaded(|object| object.noted(WRAPPED_NOTE).find(|at| wraps(*at))) {
        Some(_) if !is_wrapped() => Err(Error::Taken("another copy of rocinstr records it".into())),
        _ => Ok(()),
    }
}

/// Whether this process was forked after subscribing. It then has CUPTI's state without its worker
/// thread, so a flush would never return.
pub(crate) fn is_forked() -> bool {
    matches!(SUBSCRIBER.get(), Some(Ok(subscriber)) if !subscriber.birthplace.is_here())
}

/// Has the callbacks that the listeners want now, and no others: even an empty one costs the program.
pub(crate) fn refresh() -> Result<(), Error> {
    let Some(Ok(subscriber)) = SUBSCRIBER.get() else { return Ok(()) };
    for (id, function) in (0..).zip(&subscriber.functions).filter(|(_, it)| !it.name.is_empty()) {
        let wants = |slot: &usize| LISTENERS[*slot].get().is_some_and(|it| it.wants(function.name));
        let wanted = (0..LISTENERS.len()).filter(wants).fold(0, |all, slot| all | 1 << slot);
        if (function.listeners.swap(wanted, Relaxed) == 0) != (wanted == 0) {
            subscriber.switch(sys::CB_DOMAIN_DRIVER_API, id, wanted != 0)?;
        }
    }
    Ok(())
}

#[inline]
pub(crate) fn is_quiet() -> bool {
    QUIET.get()
}

/// Runs driver calls of rocinstr's own, which are not heard of or recorded as the program's.
///
/// Inside a callback they share the correlation id of the program's call, so a kernel launched
/// there is told apart by a name that starts with `rocinstr_`.
#[inline(always)]
pub(crate) fn quiet<T>(calls: impl FnOnce() -> T) -> T {
    struct Restore<'a>(&'a Cell<bool>, bool);
    impl Drop for Restore<'_> {
        #[inline]
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    // SAFETY: a thread-local with no destructor lasts as long as its thread, and so this call.
    let is_quiet = unsafe { &*QUIET.with(ptr::from_ref) };
    let _restore = Restore(is_quiet, is_quiet.replace(true));
    calls()
}

/// Runs `work` inside [`quiet`], and tells whether it made a call that a listener wants.
pub(crate) fn calls_cuda(work: impl FnOnce()) -> bool {
    HEARD_QUIETLY.set(false);
    quiet(work);
    HEARD_QUIETLY.get()
}

/// Subscribes, and tells whether another subscriber came first.
#[cfg(feature = "hsa")]
pub(crate) fn is_taken() -> bool {
    matches!(SUBSCRIBER.get_or_init(subscribe), Err(Error::Taken(_)))
}

fn subscribe() -> Result<Subscriber, Error> {
    let is_own = |path: &std::ffi::OsStr| {
        let name = std::path::Path::new(path).file_name();
        name.is_some_and(|name| name.as_encoded_bytes().starts_with(OWN_INJECTION.as_bytes()))
    };
    let is_set = |name: &&str| env::var_os(name).is_some_and(|it| !it.is_empty() && !is_own(&it));
    libraries::driver()?;
    check_for_other_copy()?;
    if let Some(variable) = RIVAL_VARIABLES.into_iter().find(is_set) {
        return Err(Error::Taken(format!("another profiler is attached ({variable} is set)")));
    }
    let cupti = &libraries::cupti()?.functions;
    let mut handle = 0;
    // SAFETY: the pointer is valid, and `dispatch` takes no user data.
    let subscribe = || unsafe { cupti.cuptiSubscribe(&mut handle, dispatch, ptr::null_mut()) };
    // It starts CUPTI's worker thread.
    match signal_mask::blocked(subscribe) {
        sys::ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
            return Err(Error::Taken(
                "another profiler is attached (it holds CUPTI's one slot)".into(),
            ));
        }
        status => cupti.check("cuptiSubscribe", status)?,
    }
    let function = |id| Function { name: function_name(cupti, id), listeners: AtomicU8::new(0) };
    let functions = (0..FUNCTION_IDS as u32).map(function).collect();
    let subscriber = Subscriber { cupti, handle, birthplace: Birthplace::here(), functions };
    for id in RESOURCE_EVENTS {
        subscriber.switch(sys::CB_DOMAIN_RESOURCE, id, true)?;
    }
    // Older releases lack some of these.
    for id in sys::GRAPH_NODE_EVENTS {
        let _ = subscriber.switch(sys::CB_DOMAIN_RESOURCE, id, true);
    }
    for id in [sys::CBID_STATE_FATAL_ERROR, sys::CBID_STATE_ERROR, sys::CBID_STATE_WARNING] {
        let _ = subscriber.switch(sys::CB_DOMAIN_STATE, id, true);
    }
    Ok(subscriber)
}

/// The [`Call::name`] of a callback id, or nothing where this CUPTI has no such id.
pub(crate) fn function_name(cupti: &Cupti, id: u32) -> &'static str {
    let mut name = ptr::null();
    // SAFETY: the pointer is valid.
    let status = unsafe { cupti.cuptiGetCallbackName(sys::CB_DOMAIN_DRIVER_API, id, &mut name) };
    if status != sys::SUCCESS || name.is_null() {
        return "";
    }
    // SAFETY: CUPTI's names are static strings, and the library stays loaded.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default();
    name.split('_').next().unwrap_or_default()
}

impl Subscriber {
    fn switch(&self, domain: u32, id: u32, on: bool) -> Result<(), Error> {
        // SAFETY: the handle came from `cuptiSubscribe` and is never released.
        let status = unsafe { self.cupti.cuptiEnableCallback(on.into(), self.handle, domain, id) };
        // A CUPTI that is newer than the driver names functions that the driver lacks.
        if (domain, status) == (sys::CB_DOMAIN_DRIVER_API, sys::ERROR_INVALID_PARAMETER) {
            return Ok(());
        }
        self.cupti.check("cuptiEnableCallback", status)
    }
}

unsafe extern "C" fn dispatch(_user: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    recorder::guard(|| match domain {
        // SAFETY: this domain passes a `CUpti_CallbackData` that outlives the callback.
        sys::CB_DOMAIN_DRIVER_API => dispatch_call(id, unsafe { &*data.cast() }),
        sys::CB_DOMAIN_RESOURCE => {
            let null = ptr::null_mut();
            let none =
                ResourceData { context: null, resource_handle: null, resource_descriptor: null };
            // SAFETY: this domain passes a `CUpti_ResourceData` that outlives the callback, or null.
            let data = unsafe { data.cast::<ResourceData>().as_ref() }.unwrap_or(&none);
            quiet(|| listeners(u8::MAX).for_each(|listener| listener.resource(id, data)));
        }
        sys::CB_DOMAIN_STATE => {
            // SAFETY: this domain passes a `CUpti_StateData`, whose message is null or a C string.
            let message = unsafe {
                let state =
                    data.cast::<sys::StateData>().as_ref().filter(|it| !it.message.is_null());
                state.map_or(c"it gave no reason", |state| CStr::from_ptr(state.message))
            };
            listeners(u8::MAX)
                .for_each(|it| it.trouble(id == sys::CBID_STATE_FATAL_ERROR, message));
        }
        _ => {}
    });
}

fn dispatch_call(id: u32, data: &CallbackData) {
    let Some(Ok(subscriber)) = SUBSCRIBER.get() else { return };
    let Some(function) = subscriber.functions.get(id as usize) else { return };
    let call = Call { id, name: function.name, data };
    let listeners = listeners(function.listeners.load(Relaxed));
    match (data.callback_site == sys::API_ENTER, QUIET.get()) {
        (true, false) => quiet(|| listeners.for_each(|listener| listener.enter(&call))),
        (false, false) => quiet(|| listeners.rev().for_each(|listener| listener.exit(&call))),
        (true, true) => listeners.for_each(|listener| listener.enter_quietly(&call)),
        (false, true) => HEARD_QUIETLY.set(true),
    }
}

fn listeners(mask: u8) -> impl DoubleEndedIterator<Item = &'static dyn Listener> {
    let chosen = (0..LISTENERS.len()).filter(move |slot| mask & (1 << slot) != 0);
    chosen.filter_map(|slot| LISTENERS[slot].get().copied())
}
