//! Wraps each selected launch in a pass of the profiler, with nothing else on the device.

use std::cell::RefCell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rocinstr_core::recorder::{Launch, Work};
use rocinstr_core::{Site, clock};

use super::gpus::{Gpu, end_profilers, gpu};
use super::pass::{self, Pass};
use super::profiler::Profiler;
use super::sampled::{self, Fingerprint};
use crate::gpu::counters::{self, Error, Kernel, Skipped, Ticket};
use crate::gpu::launch_gate::{self, Closed, Gate};
use crate::nvidia::sys::profiler::Api;
use crate::nvidia::sys::{self, Context, ResourceData};
use crate::nvidia::trace::calls::runs_kernels;
use crate::nvidia::trace::launch::KernelLaunch;
use crate::nvidia::trace::pending_launches::Outcome;
use crate::nvidia::trace::subscriber::{Call, Listener, quiet};
use crate::nvidia::trace::{catalog, graph_capture, tracer};

/// How long a launch waits for other threads: their kernels may be waiting for this one.
const PATIENCE: Duration = Duration::from_secs(5);

/// Closed during a counted launch.
static GATE: Gate = Gate::new();
/// Until a launch is wanted, none passes through the gate.
static ARMED: AtomicBool = AtomicBool::new(false);

/// A profiler slows every launch a little and keeps the counters from other processes, but takes
/// 150 ms to start again. It ends after this many launches without a counted one, which grows each
/// time that it does.
static IDLE_LIMIT: AtomicU64 = AtomicU64::new(1024);
/// The launches until then; 0 once it has been tried.
static IDLE_LEFT: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static IN_FLIGHT: RefCell<Option<InFlight>> = const { RefCell::new(None) };
}

enum InFlight {
    Ordinary { _gate: launch_gate::Pass<'static> },
    Counted(Box<Counted>),
}

struct Counted {
    gpu: &'static Gpu,
    pass: Pass,
    ticket: Ticket,
    work: Option<Work>,
    _gate: Closed<'static>,
}

pub(super) struct Launches;

impl Listener for Launches {
    fn wants(&self, name: &str) -> bool {
        let is_teardown = ["cuModuleUnload", "cuLibraryUnload", "cuCtxDestroy"].contains(&name)
            || name.starts_with("cuDevicePrimaryCtxRe") && name != "cuDevicePrimaryCtxRetain";
        runs_kernels(name) || graph_capture::is_begun_by(name) || instantiates(name) || is_teardown
    }

    fn enter(&self, call: &Call) {
        let site = tracer::current_launch().and_then(|launch| launch.kernel_site());
        let runs_kernels = runs_kernels(call.name);
        let is_wanted = runs_kernels && counters::is_wanted(site);
        if !ARMED.load(Relaxed) {
            if !is_wanted {
                return;
            }
            ARMED.store(true, Relaxed);
        }
        if !runs_kernels && !instantiates(call.name) {
            sampled::forget_all();
        }
        let counted = is_wanted.then(|| begin(call, site)).flatten().map(InFlight::Counted);
        let in_flight = counted.or_else(let_pass);
        let _ = IN_FLIGHT.try_with(|slot| slot.replace(in_flight));
    }

    fn enter_quietly(&self, call: &Call) {
        if ARMED.load(Relaxed) && runs_kernels(call.name) {
            pass::settle();
        }
    }

    fn exit(&self, call: &Call) {
        if let Ok(Some(InFlight::Counted(counted))) = IN_FLIGHT.try_with(RefCell::take) {
            quiet(|| counted.end(call.status() == sys::SUCCESS));
        }
    }

    fn resource(&self, id: u32, data: &ResourceData) {
        if id == sys::CBID_RESOURCE_CONTEXT_DESTROY_STARTING && ARMED.load(Relaxed) {
            pass::settle();
            end_profilers(|profiler| profiler.context == data.context);
        }
    }
}

/// A loop in a graph that is instantiated during a pass, with timing off, gets one record a launch.
fn instantiates(name: &str) -> bool {
    name.starts_with("cuGraphInstantiate")
}

/// Readies the device for a call that is not counted.
fn let_pass() -> Option<InFlight> {
    let left = IDLE_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
    if left == Ok(1)
        && let Some(_gate) = GATE.close(PATIENCE)
    {
        pass::settle();
        if graph_capture::any_open() {
            IDLE_LEFT.store(IDLE_LIMIT.load(Relaxed), Relaxed);
        } else if end_profilers(Profiler::is_between_rounds) {
            IDLE_LIMIT.store(IDLE_LIMIT.load(Relaxed).saturating_mul(4), Relaxed);
        }
    }
    let _gate = GATE.pass_within(PATIENCE)?;
    pass::settle();
    Some(InFlight::Ordinary { _gate })
}

/// Starts a pass, if this launch is one to count.
fn begin(call: &Call, site: Option<&'static Site>) -> Option<Box<Counted>> {
    let (context, launch) = (call.data.context, KernelLaunch::of(call));
    let fingerprint = launch.as_ref().map(|launch| Fingerprint::of(site, context, launch));
    let is_sampled = fingerprint.is_some_and(Fingerprint::is_sampled) && !counters::has_session();
    // A counted launch could not be kept in a thread that is ending.
    if is_sampled || IN_FLIGHT.try_with(|_| ()).is_err() {
        return None;
    }
    let gpu =
        gpu_of(context).map_err(|cause| counters::warn(format!("no counters: {cause}"))).ok()??;
    let Some((launch, fingerprint)) = launch.zip(fingerprint) else {
        gpu.counting.refuse(site, "it is a graph's, or comes by a deprecated call");
        return None;
    };
    // Waiting for the device would end a capture with an error.
    let is_capturing = "a stream is being captured into a graph";
    if graph_capture::any_open() {
        gpu.counting.refuse(site, is_capturing);
        return None;
    }
    let symbol = call.symbol();
    let name = symbol.to_string_lossy();
    let KernelLaunch { function, grid, block, shared_bytes, .. } = launch;
    let kernel = Kernel { name: &name, handle: function.addr() as u64, grid, block, shared_bytes };
    let selected = gpu.counting.select(site, &kernel);
    if let Err(Skipped::ForGood) = selected {
        fingerprint.mark_sampled();
    }
    let ticket = selected.ok()?;
    IDLE_LEFT.store(IDLE_LIMIT.load(Relaxed), Relaxed);

    let started = match GATE.close(PATIENCE) {
        None => Err(Error::NotCounted("another thread's launch did not return")),
        Some(_) if graph_capture::any_open() => Err(Error::NotCounted(is_capturing)),
        Some(gate) => quiet(|| Pass::open(gpu, context, &ticket)).map(|pass| (pass, gate)),
    };
    match started {
        Ok((pass, gate)) => {
            let work = tracer::current_launch().and_then(|by| gpu.work(call, &launch, symbol, by));
            Some(Box::new(Counted { gpu, pass, ticket, work, _gate: gate }))
        }
        Err(cause) => {
            ticket.finish(Err(cause), None);
            None
        }
    }
}

/// `None` without a context, when the launch will fail.
fn gpu_of(context: Context) -> Result<Option<&'static Gpu>, Error> {
    let mut ordinal = 0;
    // SAFETY: the context is that of the call in flight, and the pointer is valid.
    let status = unsafe { Api::get()?.cupti.cuptiGetDeviceId(context, &mut ordinal) };
    let is_listening_already = || Ok(());
    (status == sys::SUCCESS).then(|| gpu(ordinal, is_listening_already)).transpose()
}

impl Gpu {
    /// The launch as the journal knows it. It has no record of CUPTI's.
    fn work(&self, call: &Call, launch: &KernelLaunch, symbol: &CStr, by: Launch) -> Option<Work> {
        let (mut stream, per_thread) = (0, launch.per_thread_stream.into());
        // SAFETY: the handles are those of the call in flight, and the pointer is valid.
        unsafe {
            self.api.cupti.cuptiGetStreamIdEx(
                call.data.context,
                launch.stream,
                per_thread,
                &mut stream,
            )
        };
        Some(Work {
            operation: catalog::kernel(symbol, None)?,
            queue: catalog::queue(self.ordinal, stream)?,
            start: clock::now(),
            launch: Some(by),
            correlation: call.data.correlation_id.into(),
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            ..Work::default()
        })
    }
}

impl Counted {
    fn end(self, was_launched: bool) {
        let Self { gpu, pass, ticket, work, _gate } = self;
        let ended =
            if was_launched { gpu.synchronize() } else { Err(Error::NotCounted("it failed")) };
        tracer::expect(Outcome::Diverted);
        let work = work.filter(|_| was_launched).map(|work| Work { end: clock::now(), ..work });
        match ended {
            Ok(()) => pass.add(ticket, work),
            Err(cause) => {
                pass.close();
                ticket.finish(Err(cause), work);
            }
        }
    }
}
