//! The functions that take the place of the driver's. Each makes the program's call exactly once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

use rocinstr_core::format::{Lost, Mode};
use rocinstr_core::os::find_loaded;
use rocinstr_core::recorder::{self, guard};

use super::books::StreamKey;
use super::driver::Driver;
use super::fault::check_for_fault;
use super::functions::{self, Arguments, Entry, Kind, Layout, Request, Target, What};
use super::meter::Meter;
use super::shortcut::{Key, Shortcut};
use super::submit::{self, Submission, Wait};
use super::teardown::Teardown;
use super::{collector, epoch, frequent, handover};
use crate::nvidia::libraries;
use crate::nvidia::sys::light::NOT_INITIALIZED;
use crate::nvidia::sys::{self, CallbackData, Handle, Status};
use crate::nvidia::trace::chores::Chores;
use crate::nvidia::trace::subscriber::{self, Call, FUNCTION_IDS, MOST_WRAPPED, quiet};
use crate::nvidia::trace::trace_setting::Extent;
use crate::nvidia::trace::{catalog, failure, graph_capture, host_side};
use crate::process::{Error, interpose};

struct Function {
    real: Target,
    wrapper: Entry,
    /// As [`Call::name`].
    name: &'static str,
    kind: Kind,
    is_per_thread: bool,
    /// Whether the call has a span, or changes memory.
    has_host_side: bool,
    has_context_argument: bool,
}

static FUNCTIONS: OnceLock<Vec<Function>> = OnceLock::new();
static FIRST_CALL: Chores = Chores::new();
static IS_RECORDING: AtomicBool = AtomicBool::new(false);

#[rustfmt::skip]
unsafe extern "C" fn wrapper<const ROW: usize, const COLUMN: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64,
) -> Status {
    dispatch(ROW * 16 + COLUMN, &[a, b, c, d, e, f, g, h, i, j, k])
}

macro_rules! wrappers {
    ($($row:literal)*) => { [$(wrappers!($row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    ($row:literal: $($column:literal)*) => { [$(wrapper::<$row, $column>),*] };
}

/// By the function's index.
static WRAPPERS: [[Entry; 16]; MOST_WRAPPED / 16] =
    wrappers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19);

/// Wraps the driver. After an error the program's calls go straight through.
pub(crate) fn attach() -> Result<(), Error> {
    let driver = libraries::driver()?;
    subscriber::check_for_other_copy()?;
    let is_executable = find_loaded(|first| Some(first.holds(attach as *const () as usize)));
    if libraries::was_driver_loaded() && is_executable != Some(true) {
        // Whoever loaded it may have kept the addresses of its functions.
        return Err(Error::Refused("the driver was loaded before rocinstr".into()));
    }
    Driver::load()?;
    let exports = interpose::exports(driver.library.symbol("cuInit")?)?;
    let wanted = exports.iter().filter_map(|it| Some((it, functions::kind(&it.name)?)));
    let wanted = Vec::from_iter(wanted);
    if wanted.len() > MOST_WRAPPED || FUNCTIONS.get().is_some() {
        return Err(Error::Refused("the driver has too many functions to wrap".into()));
    }
    let new = |(index, &(export, kind))| Function::new(index, export, kind);
    let functions = FUNCTIONS.get_or_init(|| wanted.iter().enumerate().map(new).collect());
    let pairs = wanted.iter().zip(functions).map(|(it, ours)| (it.0, ours.wrapper as usize));
    // SAFETY: the driver is never closed, and each wrapper calls the function of its index.
    unsafe { interpose::replace(&Vec::from_iter(pairs)) }?;
    subscriber::note_wrapping();
    Ok(())
}

impl Function {
    fn new(index: usize, export: &interpose::Export, kind: Kind) -> Self {
        let name = String::from(export.name.split('_').next().unwrap_or_default()).leak();
        // SAFETY: it is a function's address, and see `Entry`.
        let real = Target(unsafe { mem::transmute::<usize, Entry>(export.address) });
        let general = WRAPPERS.as_flattened()[index];
        Self {
            real,
            wrapper: frequent::wrap(&export.name, real, Target(general)).unwrap_or(general),
            name,
            kind,
            is_per_thread: export.name.ends_with("_ptsz") || export.name.ends_with("_ptds"),
            has_host_side: host_side::is_part_of(name),
            has_context_argument: export.name == "cuCtxSynchronize_v2",
        }
    }

    #[inline]
    fn call(&self, arguments: &Arguments) -> Status {
        self.real.call(arguments)
    }

    /// Makes the call between two steps of ours, of which the second needs what the first gave.
    #[inline]
    fn between<T>(
        &self,
        arguments: &Arguments,
        before: impl FnOnce() -> Option<T>,
        after: impl FnOnce(T, Status),
    ) -> Status {
        let begun = guard(|| quiet(before)).flatten();
        let status = self.call(arguments);
        if let Some(begun) = begun {
            guard(|| quiet(|| after(begun, status)));
        }
        status
    }

    fn stream(&self, given: u64) -> StreamKey {
        StreamKey::new(given as Handle, self.is_per_thread)
    }
}

#[inline(never)]
fn dispatch(index: usize, arguments: &Arguments) -> Status {
    let Some(function) = FUNCTIONS.get().and_then(|all| all.get(index)) else {
        return NOT_INITIALIZED;
    };
    if subscriber::is_quiet() || !subscriber::is_wrapped() {
        return function.call(arguments);
    }
    let status = match function.kind {
        Kind::LookUp => {
            return function.between(
                arguments,
                || Some(()),
                |(), status| substitute(arguments, status),
            );
        }
        _ if collector::is_forked() => return function.call(arguments),
        // A capture must be known of even if it begins before anything is recorded.
        Kind::ChangeStream => change_stream(index, function, arguments),
        _ if !is_ready(function) => return function.call(arguments),
        _ if function.has_host_side => {
            let allocations = Extent::current().allocations;
            let enter = |call: &Call| host_side::enter(call, allocations);
            guard(|| as_call(index, function, arguments, sys::SUCCESS, enter));
            let status = follow(function, arguments);
            guard(|| {
                as_call(index, function, arguments, status, |it| host_side::exit(it, allocations))
            });
            status
        }
        _ => follow(function, arguments),
    };
    check_for_fault(status)
}

/// Shows a call to code that otherwise hears of it from CUPTI.
fn as_call(
    index: usize,
    function: &Function,
    arguments: &Arguments,
    mut status: Status,
    see: impl FnOnce(&Call),
) {
    let data = CallbackData {
        function_params: arguments.as_ptr().cast(),
        function_return_value: (&raw mut status).cast(),
        // SAFETY: the struct is all numbers and raw pointers.
        ..unsafe { mem::zeroed() }
    };
    quiet(|| see(&Call { id: (FUNCTION_IDS + index) as u32, name: function.name, data: &data }));
}

/// Starts recording at the first call after CUDA has started.
#[inline]
fn is_ready(function: &Function) -> bool {
    #[cold]
    fn start(name: &str) -> bool {
        let prepare = || {
            if recorder::settings().is_some() {
                Extent::choose();
                catalog::prepare();
                catalog::learn_devices();
                match collector::start() {
                    Ok(()) => IS_RECORDING.store(true, Relaxed),
                    Err(cause) => return failure::tell(&cause),
                }
                if Extent::current().allocations {
                    frequent::start_recording_allocations();
                }
            }
        };
        // SAFETY: the pointer is valid.
        let has_started = unsafe { Driver::get().timing.cuCtxGetCurrent(&mut 0) } == sys::SUCCESS;
        has_started && guard(|| quiet(|| FIRST_CALL.finish_before(name, prepare))) == Some(true)
    }
    (FIRST_CALL.is_done() || start(function.name)) && IS_RECORDING.load(Relaxed)
}

#[inline]
fn follow(function: &Function, arguments: &Arguments) -> Status {
    match function.kind {
        Kind::Submit(layout) => submit(function, layout, arguments),
        Kind::SubmitUnknown => function.between(
            arguments,
            || Some(handover::lend(true)),
            |lent, status| {
                recorder::lose(
                    Lost::WorkUntimed,
                    (lent.is_none() && status == sys::SUCCESS).into(),
                );
            },
        ),
        Kind::AwaitStream => {
            let key = function.stream(arguments[0]);
            function.between(
                arguments,
                || (!is_captured(key)).then(|| Wait::for_stream(key))?,
                Wait::end,
            )
        }
        Kind::AwaitContext => {
            let given =
                Some(arguments[0] as Handle).filter(|it| function.has_context_argument && *it != 0);
            let wait = || Wait::for_context(given.unwrap_or_else(|| Driver::get().current()));
            function.between(arguments, wait, Wait::end)
        }
        Kind::Unload => {
            catalog::forget_handles();
            epoch::advance();
            function.call(arguments)
        }
        Kind::EndContext => function.between(
            arguments,
            || Some(Teardown::begin(function.name, arguments[0])),
            Teardown::end,
        ),
        // Modules are loaded and memory is allocated before any work that could wait on the host.
        _ if function.has_host_side && !function.name.ends_with("Async") => {
            guard(|| quiet(Meter::prepare_current));
            function.call(arguments)
        }
        _ => function.call(arguments),
    }
}

#[inline]
fn is_captured(key: StreamKey) -> bool {
    graph_capture::any_open() && Driver::get().is_capturing(key.handle)
}

#[inline]
fn submit(function: &Function, layout: Layout, arguments: &Arguments) -> Status {
    // SAFETY: these are the call's arguments, and this is its layout.
    let Some(request) = (unsafe { layout.read(arguments) }) else {
        return function.call(arguments);
    };
    let stream = function.stream(request.stream as u64);
    let key = guard(|| Key::of(&request, stream)).flatten().filter(|_| !request.is_awaited);
    match guard(|| Shortcut::take(key?, request.bytes)).flatten() {
        Some(shortcut) => shortcut.follow(function.real, arguments),
        None => submit_slowly(function, arguments, &request, stream, key),
    }
}

/// `key` was made before anything here is looked at, so a change meanwhile voids its route.
#[inline(never)]
fn submit_slowly(
    function: &Function,
    arguments: &Arguments,
    request: &Request,
    stream: StreamKey,
    key: Option<Key>,
) -> Status {
    let (mut lent, mut sample, mut route) = (None, None, None);
    let begin = || {
        let launch = recorder::launch();
        // A thread that cannot record has no time either.
        let mode = if launch.tid == 0 { Mode::Off } else { recorder::mode(launch.at) };
        lent = lend(mode, request);
        let is_left_out =
            matches!(request.what, What::Copy(_) | What::Fill) && !Extent::current().copies;
        if lent.is_some() || mode == Mode::Off || is_left_out || is_captured(stream) {
            return None;
        }
        let submission = Submission::begin(request, stream, &launch, &mut sample);
        // Its context may just have turned out not to be one that can be sampled.
        lent = submission.is_none().then(|| lend(mode, request)).flatten();
        // While any capture is open, this stream may join it.
        let is_plain = !graph_capture::any_open() && !handover::is_wanted(mode);
        route = key.filter(|_| is_plain && recorder::is_owned_by_place(&launch));
        Some(submission).filter(|_| lent.is_none())
    };
    let submission = guard(|| quiet(begin)).flatten();
    let status =
        if lent.is_some() { function.call(arguments) } else { quiet(|| function.call(arguments)) };
    guard(|| match submission {
        Some(Some(submission)) => quiet(|| submission.end(sample, route, status)),
        Some(None) => recorder::lose(Lost::WorkUntimed, (status == sys::SUCCESS).into()),
        None => {}
    });
    status
}

/// An allocator may fill memory, so a fill cannot be what wakes CUPTI.
fn lend(mode: Mode, request: &Request) -> Option<handover::Lent> {
    handover::is_wanted(mode).then(|| handover::lend(request.what != What::Fill))?
}

fn change_stream(index: usize, function: &Function, arguments: &Arguments) -> Status {
    let before = || {
        as_call(index, function, arguments, sys::SUCCESS, graph_capture::enter);
        epoch::advance();
        if function.name == "cuStreamDestroy" {
            submit::close(function.stream(arguments[0]));
        }
        collector::await_questions();
        Some(())
    };
    function.between(arguments, before, |(), status| {
        as_call(index, function, arguments, status, graph_capture::exit)
    })
}

/// Has `cuGetProcAddress`, through which the CUDA runtime finds every function, give ours.
fn substitute(arguments: &Arguments, status: Status) {
    let result = ptr::with_exposed_provenance_mut::<usize>(arguments[1] as usize);
    // SAFETY: a call that succeeded has read a name from its first argument, and has written an
    // address, or null, through its second.
    let Some((name, found)) = (status == sys::SUCCESS).then(|| unsafe {
        (
            std::ffi::CStr::from_ptr(ptr::with_exposed_provenance(arguments[0] as usize)),
            &mut *result,
        )
    }) else {
        return;
    };
    let is_it = |function: &&Function| function.real.0 as usize == *found;
    match FUNCTIONS.get().and_then(|all| all.iter().find(is_it)) {
        Some(function) => *found = function.wrapper as usize,
        None if *found != 0 && name.to_str().is_ok_and(|it| functions::kind(it).is_some()) => {
            handover::give_way("the driver gave out a function that it does not export");
        }
        None => {}
    }
}
