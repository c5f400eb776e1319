//! Registration and contexts.

use std::cell::Cell;
use std::env;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI8, Ordering::SeqCst};

use crate::queue::{self, DISPATCHES, KERNEL_DISPATCH};
use crate::{Error, RELEASE, Release, Status, Struct, function, lock, runtime, serializer};

const NOT_YET: i8 = 0;
const INITIALIZING: i8 = -1;
const INITIALIZED: i8 = 1;

static STAGE: AtomicI8 = AtomicI8::new(NOT_YET);
static FINALIZE: Mutex<Option<extern "C" fn(usize)>> = Mutex::new(None);
static WANTS_TABLE: Mutex<Option<usize>> = Mutex::new(None);
static CONTEXTS: Mutex<Vec<Context>> = Mutex::new(Vec::new());
/// Held over a record callback. Starting or stopping a counting context takes it.
pub static RECORDS: Mutex<()> = Mutex::new(());

thread_local! {
    pub static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Default)]
pub struct Context {
    is_started: bool,
    /// Each kind, and its callback.
    tracing: Vec<(u32, usize)>,
    /// The dispatch and record callbacks.
    pub counting: Option<[usize; 2]>,
}

pub fn started() -> Vec<Context> {
    lock(&CONTEXTS).iter().filter(|context| context.is_started).cloned().collect()
}

/// With this variable, it plays a tool of its own too, which traces every kernel.
pub fn has_other_tool() -> bool {
    env::var_os("ROCP_TOOL_LIBRARIES").is_some()
}

pub fn wants_table() -> bool {
    lock(&WANTS_TABLE).is_some()
}

impl Context {
    fn traces_kernels(&self) -> bool {
        self.tracing.iter().any(|it| it.0 == KERNEL_DISPATCH)
    }
}

/// It takes the queues if any context might need them, started or not.
pub fn needs_queues() -> bool {
    has_other_tool()
        || lock(&CONTEXTS).iter().any(|it| it.counting.is_some() || it.traces_kernels())
}

pub fn is_tracing() -> bool {
    has_other_tool() || started().iter().any(Context::traces_kernels)
}

pub fn trace(kind: u32, operation: u32, phase: u32, payload: *const u64) {
    let wanted =
        started().into_iter().flat_map(|context| context.tracing).filter(|it| it.0 == kind);
    for (_, callback) in wanted {
        // SAFETY: the tool gave a callback for this release's record.
        unsafe {
            match *RELEASE {
                Release::V1 => call_traced(
                    callback,
                    Struct::<8>::new().with(40, [kind, operation, phase]).with(56, payload),
                ),
                _ => call_traced(
                    callback,
                    Struct::<7>::new().with(32, [kind, operation, phase]).with(48, payload),
                ),
            }
        }
    }
}

unsafe fn call_traced<Record>(callback: usize, record: Record) {
    // SAFETY: as the caller says.
    unsafe { function::<extern "C" fn(Record, &mut u64, usize)>(callback)(record, &mut 0, 0) };
}

pub fn offer_table(table: usize) {
    type OnTable = extern "C" fn(i32, u64, u64, &usize, u64, usize);
    if let Some(callback) = *lock(&WANTS_TABLE) {
        // SAFETY: this is the type that it was registered with.
        unsafe { function::<OnTable>(callback)(1, 0, 0, &table, 1, 0) };
    }
}

#[repr(C)]
pub struct Tool {
    size: usize,
    initialize: extern "C" fn(usize, usize) -> i32,
    finalize: Option<extern "C" fn(usize)>,
}

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> i32;
    safe fn clock_gettime(clock: i32, time: &mut [u64; 2]) -> i32;
}

type Configure = extern "C" fn(u32, usize, u32, &mut [u64; 3]) -> &'static Tool;

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_force_configure(configure: Configure) -> Status {
    // rocprofv3 has it initialise itself as it is loaded.
    if env::var_os("ROCPROFILER_LIBRARY_CTOR").is_some() || !initialize(Some(configure)) {
        return Error::ConfigurationLocked.status();
    }
    // SAFETY: the real one does the same, and no test program reads the environment meanwhile.
    unsafe { env::set_var("ROCPROFILER_REGISTER_FORCE_LOAD", "1") };
    if env::var_os("STAND_IN_SDK_STARTS_LATE").is_some() {
        runtime::offer_live_table();
    }
    0
}

/// False if that has been done, after which no tool is taken.
pub fn initialize(configure: Option<Configure>) -> bool {
    extern "C" fn finalize() {
        lock(&FINALIZE).inspect(|finalize| finalize(0));
        let (seen, alone) = (DISPATCHES.load(SeqCst), serializer::ran_alone());
        eprintln!("stand-in: saw {seen} kernels, of which {alone} ran alone");
    }
    if STAGE.compare_exchange(NOT_YET, INITIALIZING, SeqCst, SeqCst).is_err() {
        return false;
    }
    atexit(finalize);
    if let Some(configure) = configure {
        let tool = configure(0, 0, 0, &mut [0; 3]);
        assert_eq!(tool.size, 32);
        *lock(&FINALIZE) = tool.finalize;
        (tool.initialize)(0, 0);
    }
    STAGE.store(INITIALIZED, SeqCst);
    true
}

/// The real one's clock is the one that the driver counts the runtime's on.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_get_timestamp(now: &mut u64) -> Status {
    const CLOCK_BOOTTIME: i32 = 7;
    let mut time = [0; 2];
    clock_gettime(CLOCK_BOOTTIME, &mut time);
    *now = time[0] * 1_000_000_000 + time[1];
    0
}

fn while_initializing(configure: impl FnOnce()) -> Status {
    if STAGE.load(SeqCst) != INITIALIZING {
        return Error::ConfigurationLocked.status();
    }
    configure();
    0
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_at_intercept_table_registration(
    callback: usize,
    _: i32,
    _: usize,
) -> Status {
    while_initializing(|| *lock(&WANTS_TABLE) = Some(callback))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_context(context: &mut usize) -> Status {
    while_initializing(|| {
        let mut contexts = lock(&CONTEXTS);
        contexts.push(Context::default());
        *context = contexts.len();
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_configure_callback_tracing_service(
    context: usize,
    kind: u32,
    _: usize,
    _: usize,
    callback: usize,
    _: usize,
) -> Status {
    while_initializing(|| lock(&CONTEXTS)[context - 1].tracing.push((kind, callback)))
}

renamed! {
    rocprofiler_configure_callback_dispatch_profile_counting_service
    => rocprofiler_configure_callback_dispatch_counting_service
    = configure_counting(context: usize, dispatch: usize, data: usize, records: usize)
}

fn configure_counting(context: usize, dispatch: usize, _: usize, records: usize) -> Status {
    while_initializing(|| lock(&CONTEXTS)[context - 1].counting = Some([dispatch, records]))
}

fn switch(context: usize, on: bool) -> Status {
    assert!(!IS_IN_CALLBACK.get(), "switching a context inside a dispatch waits for that dispatch");
    let _records = lock(&RECORDS);
    let context = &mut lock(&CONTEXTS)[context - 1];
    assert_ne!(std::mem::replace(&mut context.is_started, on), on, "the context is switched twice");
    if context.counting.is_some() {
        serializer::switch(on, queue::exists());
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_start_context(context: usize) -> Status {
    switch(context, true)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_stop_context(context: usize) -> Status {
    switch(context, false)
}
