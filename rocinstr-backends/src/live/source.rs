//! The data source as the SDK sees it. Each session that names it gets an instance, and each
//! thread has a [`Writer`] for each instance.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use perfetto_sdk_sys::{self as sdk, PerfettoDsImpl as Type, PerfettoDsTracerImpl as Tracer};
use rocinstr_core::recorder::{self, guard};

use super::categories::Categories;
use super::session::{Packets, Session};
use super::writer::Writer;
use crate::process::fork::Birthplace;

struct Source {
    handle: *mut Type,
    /// Its destructor sets [`ENDING`].
    key: libc::pthread_key_t,
    /// A child has none of the SDK's threads, and its shared memory is still the parent's.
    birthplace: Birthplace,
}

// SAFETY: the SDK's functions take the handle on any thread.
unsafe impl Send for Source {}
// SAFETY: as above.
unsafe impl Sync for Source {}

static SOURCE: OnceLock<Source> = OnceLock::new();
/// A bit for each instance between its start and its stop. It guards no data.
static STARTED: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// The SDK frees a thread's state in a key's destructor, but keeps a pointer to it.
    static ENDING: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub(super) fn is_on() -> bool {
    STARTED.load(Relaxed) != 0
}

pub(super) fn is_forked() -> bool {
    SOURCE.get().is_some_and(|source| !source.birthplace.is_here())
}

pub(super) fn register(descriptor: &[u8]) -> Result<(), &'static str> {
    extern "C" fn in_child() {
        STARTED.store(0, Relaxed);
    }
    extern "C" fn at_thread_exit(_: *mut c_void) {
        ENDING.set(true);
    }
    let mut key = 0;
    // SAFETY: `key` is valid for writes. Made before the SDK's, its destructor runs first.
    if unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } != 0 {
        return Err("no thread key is free");
    }
    super::service::start();
    super::devices::start_clock();
    // SAFETY: the callbacks have the SDK's types, are set before registering, and stay loaded.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
        let handle = sdk::PerfettoDsImplCreate();
        sdk::PerfettoDsSetOnSetupCallback(handle, Some(on_setup));
        sdk::PerfettoDsSetOnStartCallback(handle, Some(on_start));
        sdk::PerfettoDsSetOnFlushCallback(handle, Some(on_flush));
        sdk::PerfettoDsSetOnStopCallback(handle, Some(on_stop));
        sdk::PerfettoDsSetOnDestroyCallback(handle, Some(on_destroy));
        sdk::PerfettoDsSetOnCreateTls(handle, Some(new_writer));
        sdk::PerfettoDsSetOnDeleteTls(handle, Some(drop_writer));
        let (descriptor, size) = (descriptor.as_ptr().cast(), descriptor.len());
        if !sdk::PerfettoDsImplRegister(handle, &mut ptr::null_mut(), descriptor, size) {
            return Err("the SDK has no room for another");
        }
        SOURCE.get_or_init(|| Source { handle, key, birthplace: Birthplace::here() });
    }
    Ok(())
}

unsafe extern "C" fn on_setup(
    _: *mut Type,
    _: u32,
    config: *mut c_void,
    size: usize,
    _: *mut c_void,
    _: *mut sdk::PerfettoDsOnSetupArgs,
) -> *mut c_void {
    // SAFETY: the SDK lends that many bytes; they hold at least our name.
    let config = unsafe { std::slice::from_raw_parts(config.cast(), size) };
    let session =
        || Session { categories: Categories::parse(config), since: super::service::now() };
    Box::into_raw(recorder::unobserved(|| Box::new(guard(session).unwrap_or_default()))).cast()
}

extern "C" fn on_start(
    _: *mut Type,
    instance: u32,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut sdk::PerfettoDsOnStartArgs,
) {
    STARTED.fetch_or(1 << instance, Relaxed);
}

extern "C" fn on_flush(
    _: *mut Type,
    _: u32,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut sdk::PerfettoDsOnFlushArgs,
) {
    guard(crate::vendors::flush);
}

extern "C" fn on_stop(
    _: *mut Type,
    instance: u32,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut sdk::PerfettoDsOnStopArgs,
) {
    guard(crate::vendors::flush);
    STARTED.fetch_and(!(1 << instance), Relaxed);
}

unsafe extern "C" fn on_destroy(_: *mut Type, _: *mut c_void, session: *mut c_void) {
    // SAFETY: it is from `on_setup`, and the SDK is done with it.
    unsafe { free(session.cast::<Session>()) };
}

unsafe extern "C" fn new_writer(
    source: *mut Type,
    instance: u32,
    tracer: *mut Tracer,
    _: *mut c_void,
) -> *mut c_void {
    let new = || {
        // SAFETY: the session is from `on_setup`, and is read under its lock. Any value sets off
        // the key.
        let session = unsafe {
            SOURCE
                .get()
                .inspect(|source| _ = libc::pthread_setspecific(source.key, ptr::dangling()));
            let locked = sdk::PerfettoDsImplGetInstanceLocked(source, instance).cast::<Session>();
            locked
                .as_ref()
                .cloned()
                .inspect(|_| sdk::PerfettoDsImplReleaseInstanceLocked(source, instance))
        };
        // With none, the instance has just stopped, and the service discards what is written.
        let writer = Writer::new(session.unwrap_or_default(), Packets::new(tracer));
        Box::into_raw(Box::new(writer))
    };
    guard(new).unwrap_or_default().cast()
}

unsafe extern "C" fn drop_writer(writer: *mut c_void) {
    // SAFETY: it is from `new_writer`, and the SDK is done with it.
    unsafe { free(writer.cast::<Writer>()) };
}

/// # Safety
/// `boxed` is from `Box::into_raw` and is not used again, or is null, as after a panic.
unsafe fn free<T>(boxed: *mut T) {
    if !boxed.is_null() {
        // SAFETY: the caller's promise.
        guard(|| recorder::unobserved(|| drop(unsafe { Box::from_raw(boxed) })));
    }
}

/// Runs `write` for each running session. What it does is not itself recorded.
#[inline]
pub(super) fn each_writer(mut write: impl FnMut(&mut Writer)) {
    let Some(source) = SOURCE.get().filter(|_| is_on() && !ENDING.get()) else { return };
    // SAFETY: the iteration runs to its end. It yields nothing inside another on this thread, so
    // the writer, which is this thread's, is borrowed once.
    recorder::unobserved(|| unsafe {
        let mut sessions = sdk::PerfettoDsImplTraceIterateBegin(source.handle);
        while !sessions.tracer.is_null() {
            let writer =
                sdk::PerfettoDsImplGetCustomTls(source.handle, sessions.tracer, sessions.inst_id);
            if let Some(writer) = writer.cast::<Writer>().as_mut() {
                guard(|| write(writer));
            }
            sdk::PerfettoDsImplTraceIterateNext(source.handle, &mut sessions);
        }
    });
}
