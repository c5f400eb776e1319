//! Listens to the program's driver calls: to follow its memory and modules, to hold its other
//! threads back, and to capture the launches that are selected.

use super::allocations;
use super::driver::{Handle, driver};
use super::modules::{self, Owner};
use super::stopwatch::Stopwatch;
use super::subject::{self, CudaSubject};
use crate::gpu::capture::ranges;
use crate::gpu::capture::select::{self, Shape};
use crate::gpu::capture::take::{self, GATE, Pending};
use crate::gpu::launch_gate::Pass;
use crate::nvidia::sys::{self, ResourceData};
use crate::nvidia::trace::launch::KernelLaunch;
use crate::nvidia::trace::subscriber::{self, Call, Listener};
use crate::nvidia::trace::{chores, graph_capture, tracer};
use rocinstr_core::recorder;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

/// The calls that put work on a device, or end a context.
const SUBMITTING: [&str; 11] = [
    "cuLaunch",
    "cuGraphLaunch",
    "cuMemcpy",
    "cuMemset",
    "cuMemDiscard",
    "cuMemBatchDecompress",
    "cuStreamWriteValue",
    "cuStreamBatchMemOp",
    "cuCtxDestroy",
    "cuDevicePrimaryCtxRe",
    "cuModuleUnload",
];

struct InFlight {
    id: u32,
    serial: u64,
    hold: Hold,
}

enum Hold {
    Passing { _pass: Pass<'static> },
    Capturing(Box<Pending>, Stopwatch),
}

thread_local! {
    /// It has no destructor, so that it still works inside those of other thread-locals.
    static IN_FLIGHT: Cell<Option<ManuallyDrop<InFlight>>> = const { Cell::new(None) };
}

pub(crate) fn attach() {
    if let Err(cause) = graph_capture::watch().and_then(|()| subscriber::listen(&Hooks)) {
        recorder::say(format_args!("CUDA kernels cannot be captured: {cause}"));
    }
}

/// A capture allocates while it holds the other threads' calls back, and so would wait for ever for
/// a thread whose call came from the allocator.
fn can_capture() -> bool {
    static CAN: OnceLock<bool> = OnceLock::new();
    *CAN.get_or_init(|| {
        let can = !chores::allocator_calls_cuda();
        if !can {
            let cause = "the program's allocator calls CUDA";
            recorder::say(format_args!("CUDA kernels cannot be captured: {cause}"));
        }
        can
    })
}

fn symbol<'a>(call: &Call<'a>) -> &'a str {
    call.symbol().to_str().unwrap_or_default()
}

fn begin(call: &Call) -> Option<Hold> {
    let (launch, by) = (KernelLaunch::of(call)?, tracer::current_launch()?);
    let KernelLaunch { function, grid, block, shared_bytes: shared_memory, .. } = launch;
    let shape = Shape { kernel: function as u64, grid, block, shared_memory };
    let selected = select::select(shape, by.kernel_site(), || symbol(call).into())?;
    if let Err(error) = driver() {
        take::decline(&selected.0, &error);
        return None;
    }
    let pending = take::begin(selected, &by, &mut CudaSubject::new(launch, symbol(call))?)?;
    Some(Hold::Capturing(Box::new(pending), Stopwatch::for_call(call.data.correlation_id)))
}

struct Hooks;

impl Listener for Hooks {
    fn wants(&self, name: &str) -> bool {
        SUBMITTING.iter().any(|prefix| name.starts_with(prefix))
            || graph_capture::is_begun_by(name)
            || allocations::wants(name)
            || modules::wants(name)
    }

    fn enter(&self, call: &Call) {
        if !can_capture() {
            return;
        }
        let outermost = IN_FLIGHT.take().or_else(|| {
            let hold = begin(call).unwrap_or_else(|| Hold::Passing { _pass: GATE.pass() });
            Some(ManuallyDrop::new(InFlight { id: call.id, serial: ranges::serial(), hold }))
        });
        IN_FLIGHT.set(outermost);
    }

    fn exit(&self, call: &Call) {
        let Some(in_flight) = IN_FLIGHT.take() else { return };
        if in_flight.id != call.id {
            return IN_FLIGHT.set(Some(in_flight));
        }
        let InFlight { serial, hold, .. } = ManuallyDrop::into_inner(in_flight);
        let succeeded = call.status() == sys::SUCCESS;
        let launch = KernelLaunch::of(call);
        if succeeded && launch.is_none() {
            allocations::update(call, serial);
        }
        if succeeded && ranges::serial() != serial {
            let launched = launch.map(|launch| Owner::Function(launch.function as Handle));
            launched
                .or_else(|| modules::owner_in(call))
                .inspect(|owner| modules::claim(serial, *owner));
        }
        if let Hold::Capturing(pending, stopwatch) = hold {
            match launch.filter(|_| succeeded).and_then(|l| CudaSubject::new(l, symbol(call))) {
                Some(mut subject) => pending.finish(&mut subject, || stopwatch.read()),
                // The kernel was launched and has already faulted the context.
                None if succeeded => {}
                None => pending.cancel("the driver rejected the launch"),
            }
        }
    }

    fn resource(&self, id: u32, data: &ResourceData) {
        let context = data.context as Handle;
        // SAFETY: this is called for the module events alone, whose descriptor it is.
        let module = || unsafe { data.resource_descriptor.cast::<modules::Resource>().as_ref() };
        match id {
            sys::CBID_RESOURCE_MODULE_LOADED if can_capture() => {
                module().inspect(|module| modules::loaded(context, module));
            }
            sys::CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                module().inspect(|module| modules::unloaded(context, Some(module)));
                select::forget_handles();
            }
            sys::CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                modules::unloaded(context, None);
                subject::forget_context(context);
                select::forget_handles();
            }
            _ => {}
        }
    }
}
