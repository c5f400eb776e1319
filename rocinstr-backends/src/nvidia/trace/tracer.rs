//! What happens on the program's threads: launches are noted, and waits become spans.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use rocinstr_core::format::Id;
use rocinstr_core::recorder::{self, Launch};

use super::calls::{Role, Yields, role, role_of};
use super::chores::Chores;
use super::inbox::{self, Message};
use super::pending_launches::Outcome;
use super::subscriber::{self, Call, Listener};
use super::trace_setting::Extent;
use super::{activity, allocations, catalog, failure, faults, host_side, records, unreported};
use crate::nvidia::sys::{self, ResourceData};
use crate::process::Error;

static FIRST_CALL: Chores = Chores::new();
static IS_RESTING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static LAUNCH: Cell<Option<(Launch, Yields)>> = const { Cell::new(None) };
    static OUTCOME: Cell<Outcome> = const { Cell::new(Outcome::Launched) };
}

pub(crate) fn attach() -> Result<(), Error> {
    // The self-test attaches too, and a second listener would count each launch again.
    static ATTACHED: OnceLock<Result<(), Error>> = OnceLock::new();
    let listen =
        || subscriber::listen(&Tracer).and_then(|()| subscriber::listen(&unreported::Unreported));
    ATTACHED.get_or_init(listen).clone()
}

/// For a listener's `enter` and `exit`: the launch in flight, if device work is being recorded.
pub(crate) fn current_launch() -> Option<Launch> {
    LAUNCH.get().map(|(launch, _)| launch)
}

/// The same, unless it is a graph's.
pub(super) fn plain_launch() -> Option<Launch> {
    LAUNCH.get().filter(|(_, yields)| *yields != Yields::Graph).map(|(launch, _)| launch)
}

/// Says that the launch in flight may have no record, or will have none.
pub(crate) fn expect(outcome: Outcome) {
    OUTCOME.set(outcome);
}

/// Enters a launch in the ledger. Its stream, and a graph's nodes, are learnt from its records.
#[inline]
fn note_launch(call: &Call, yields: Yields) -> Launch {
    let operation = match yields {
        Yields::Kernel => {
            // SAFETY: each such call takes the function first, or after a pointer.
            let function = unsafe { call.parameter(usize::from(call.name == "cuLaunchKernelEx")) };
            catalog::kernel_of((function, call.data.symbol_name.addr()), || Some(call.symbol()))
        }
        Yields::Graph => catalog::graph(),
        Yields::Transfers if call.name.starts_with("cuMemset") => records::fill(),
        Yields::Transfers => records::copy(0),
    };
    let launch = recorder::launch();
    let flight = operation.and_then(|it| recorder::take_off(Some(launch), it, Id::default()));
    let id = call.data.correlation_id;
    inbox::send(Message::Launch { id, launch, yields, flight, outcome: None });
    expect(Outcome::Launched);
    launch
}

/// Starts recording device work, unless that must wait for a later call.
fn start(is_launch: bool) {
    static START: Chores = Chores::new();
    let start = || {
        let started = match recorder::settings() {
            None => Ok(()),
            Some(_) if subscriber::is_forked() => {
                Err(Error::Refused("this process was forked without an exec".into()))
            }
            Some(_) => {
                Extent::choose();
                subscriber::refresh().and_then(|()| activity::start())
            }
        };
        if let Err(cause) = started {
            failure::tell(&cause);
        }
    };
    START.finish(|| is_launch, start);
}

/// Does what needs the program's allocator before the first call is traced.
fn prepare() {
    // In a library that was loaded late, CUDA's own start went unheard.
    start(true);
    catalog::learn_devices();
    unreported::check_devices();
    if activity::is_running() {
        failure::note_why_not_light();
    }
    activity::stop_at_exit();
}

/// Stops or starts the tracing of launches, in a process that has `light` to go back to.
pub(crate) fn rest(is_resting: bool) -> Result<(), Error> {
    FIRST_CALL.finish(|| true, prepare);
    if !activity::is_running() {
        return Err(Error::Refused("CUPTI is not running".into()));
    }
    if IS_RESTING.swap(is_resting, Relaxed) == is_resting {
        return Ok(());
    }
    // A kernel that is timed and not heard of could not be told from one that `light` counted.
    match is_resting {
        true => activity::trace_work(false).and_then(|()| subscriber::refresh()),
        false => subscriber::refresh().and_then(|()| activity::trace_work(true)),
    }
}

fn records_allocations() -> bool {
    FIRST_CALL.is_done() && activity::is_running() && Extent::current().allocations
}

struct Tracer;

impl Listener for Tracer {
    fn wants(&self, name: &str) -> bool {
        let Role { yields, change, shown } = role(name);
        // A program that polls learns of a fault from these.
        let is_poll = matches!(name, "cuStreamQuery" | "cuEventQuery");
        let is_allocation = change.is_some() && Extent::current().allocations;
        !IS_RESTING.load(Relaxed)
            && (is_poll
                || yields.is_some()
                || shown.is_some()
                || is_allocation && !subscriber::is_wrapped())
    }

    fn enter(&self, call: &Call) {
        if !FIRST_CALL.finish_before(call.name, prepare) {
            return;
        }
        let yields = role_of(call).yields.filter(|_| activity::is_running());
        LAUNCH.set(yields.map(|yields| (note_launch(call, yields), yields)));
        if !subscriber::is_wrapped() {
            host_side::enter(call, records_allocations());
        }
    }

    fn exit(&self, call: &Call) {
        if LAUNCH.take().is_some() {
            let outcome =
                if call.status() == sys::SUCCESS { OUTCOME.get() } else { Outcome::MayBeEmpty };
            inbox::send(Message::Returned { id: call.data.correlation_id, outcome });
        }
        faults::check(call);
        if !subscriber::is_wrapped() {
            host_side::exit(call, records_allocations());
        }
    }

    fn enter_quietly(&self, call: &Call) {
        if role_of(call).yields.is_some() && activity::is_running() {
            inbox::send(Message::Quiet { id: call.data.correlation_id });
        }
    }

    fn trouble(&self, is_fatal: bool, message: &CStr) {
        activity::hear(is_fatal, message);
    }

    fn resource(&self, id: u32, data: &ResourceData) {
        static FIRST_CONTEXT: Once = Once::new();
        if let sys::CBID_RESOURCE_MODULE_UNLOAD_STARTING
        | sys::CBID_RESOURCE_CONTEXT_DESTROY_STARTING = id
        {
            catalog::forget_handles();
        }
        match id {
            sys::CBID_RESOURCE_CU_INIT_FINISHED => start(false),
            // Once more, if the first call came before the handlers that a context brings.
            sys::CBID_RESOURCE_CONTEXT_CREATED => FIRST_CONTEXT.call_once(activity::stop_at_exit),
            sys::CBID_RESOURCE_CONTEXT_DESTROY_STARTING if records_allocations() => {
                allocations::end_context(data.context);
            }
            _ => {}
        }
    }
}
