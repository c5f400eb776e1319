//! What happens on the program's threads: launches are noted, and waits become spans.

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use rocinstr_core::format::{Id, Lost, OperationKind};
use rocinstr_core::recorder::{self, Frame, Launch};
use rocinstr_core::{Site, SiteInfo, SiteKind};

use super::calls::{Role, Shown, Yields, role, role_of, runs_kernels};
use super::chores::Chores;
use super::inbox::{self, Message};
use super::pending_launches::Outcome;
use super::subscriber::{self, Call, Listener};
use super::trace_setting::Extent;
use super::{activity, allocations, catalog, failure, faults, records, unreported};
use crate::nvidia::sys::{self, ResourceData};
use crate::process::Error;

const fn call_site(kind: SiteKind) -> Site {
    Site::new(SiteInfo { category: "cuda", ..SiteInfo::new(kind, "CUDA call") })
}

static WAIT: Site = call_site(SiteKind::Wait);
static API: Site = call_site(SiteKind::Api);
static FIRST_CALL: Chores = Chores::new();
/// The calls that came before those chores could be done.
static UNTRACED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static LAUNCH: Cell<Option<(Launch, Yields)>> = const { Cell::new(None) };
    static OUTCOME: Cell<Outcome> = const { Cell::new(Outcome::Launched) };
    /// The span of the call in flight, and that call's callback id.
    static SPAN: Cell<Option<(Frame, u32)>> = const { Cell::new(None) };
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
            catalog::launched_kernel(function, call)
        }
        Yields::Graph => catalog::operation(OperationKind::Kernel, "(graph)"),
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
                subscriber::narrow().and_then(|()| activity::start())
            }
        };
        if let Err(cause) = started {
            failure::say(&cause);
            failure::note(&cause);
        }
    };
    START.finish(|| is_launch, start);
}

/// Does what needs the program's allocator before the first call is traced. Until it can, the
/// calls are counted.
#[inline]
fn is_ready_for(call: &Call) -> bool {
    let prepare = || {
        // In a library that was loaded late, CUDA's own start went unheard.
        start(true);
        catalog::learn_devices();
        unreported::check_devices();
        activity::stop_at_exit();
        count_untraced();
    };
    let is_ready = FIRST_CALL.finish(|| runs_kernels(call.name), prepare);
    if !is_ready && !recorder::is_unobserved() {
        UNTRACED.fetch_add(1, Relaxed);
    }
    is_ready
}

/// Moves their count to the journal.
pub(crate) fn count_untraced() {
    recorder::lose(Lost::CudaInAllocator, UNTRACED.swap(0, Relaxed));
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
        is_poll
            || yields.is_some()
            || shown.is_some()
            || change.is_some() && Extent::current().allocations
    }

    fn enter(&self, call: &Call) {
        if !is_ready_for(call) {
            return;
        }
        let Role { yields, change, shown } = role_of(call);
        let is_running = activity::is_running();
        LAUNCH.set(yields.filter(|_| is_running).map(|yields| (note_launch(call, yields), yields)));
        if change.is_some() && records_allocations() {
            allocations::enter(call);
        }
        if let Some(shown) = shown.filter(|_| SPAN.get().is_none()) {
            let site = if shown == Shown::Wait { &WAIT } else { &API };
            SPAN.set(recorder::enter(site.named(call.name)).map(|frame| (frame, call.id)));
        }
    }

    fn exit(&self, call: &Call) {
        if LAUNCH.take().is_some() {
            let outcome =
                if call.status() == sys::SUCCESS { OUTCOME.get() } else { Outcome::MayBeEmpty };
            inbox::send(Message::Returned { id: call.data.correlation_id, outcome });
        }
        faults::check(call);
        if let Some((frame, _)) = SPAN.get().filter(|&(_, id)| id == call.id) {
            SPAN.set(None);
            recorder::leave(frame);
        }
        if let Some(change) = role_of(call).change.filter(|_| records_allocations()) {
            allocations::exit(call, change);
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
