//! Kernel times from rocprofiler-sdk, for queues that a runtime newer than we know makes past our
//! wrappers. The SDK comes with that runtime, so it does see them.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use rocinstr_core::format::Lost;
use rocinstr_core::format::{Definition, Id, Operation};
use rocinstr_core::recorder::{self, Work};
use rocinstr_core::sync::lock;

use super::{API, CLIENT, HAS_PROGRAMS_QUEUES};
use crate::amd::sys::geometry;
use crate::amd::sys::sdk_tracing as sys;
use crate::amd::sys::sdk_tracing::{
    Api, Callback, Data, DispatchInfo, Handle, Release, TracingRecord,
};
use crate::amd::trace::agents;
use crate::amd::trace::finished::Launched;
use crate::gpu::queues::Use;
use crate::process::library;

static CONTEXT: OnceLock<Handle> = OnceLock::new();
static KNOWN: Mutex<Known> = Mutex::new(Known {
    names: BTreeMap::new(),
    operations: BTreeMap::new(),
    devices: BTreeMap::new(),
    queues: BTreeMap::new(),
    in_flight: BTreeMap::new(),
});

/// But for `operations`, each is by the SDK's id.
struct Known {
    names: BTreeMap<u64, String>,
    operations: BTreeMap<String, Id>,
    devices: BTreeMap<Handle, Id>,
    queues: BTreeMap<Handle, Id>,
    in_flight: BTreeMap<u64, Launched>,
}

/// Makes the context, which does nothing until it is started.
pub(super) fn prepare(api: &Api) {
    let on_event = match api.release {
        Release::V0_4 | Release::V0_5 => on_event::<2> as Callback,
        Release::V1 => on_event::<3> as Callback,
    };
    let (functions, mut context) = (&api.functions, 0);
    // SAFETY: the pointers are valid, and the callback has the type that this release calls.
    let is_ready = unsafe {
        let subscribe = |context, kind| {
            let (all, no_data) = (null(), null_mut());
            functions.rocprofiler_configure_callback_tracing_service(
                context, kind, all, 0, on_event, no_data,
            ) == sys::SUCCESS
        };
        functions.rocprofiler_create_context(&mut context) == sys::SUCCESS
            && subscribe(context, sys::CALLBACK_TRACING_CODE_OBJECT)
            && subscribe(context, sys::CALLBACK_TRACING_KERNEL_DISPATCH)
    };
    if is_ready {
        CONTEXT.get_or_init(|| context);
    }
}

pub(super) fn start(api: &Api) -> bool {
    // SAFETY: the context is ours.
    let start = |context: &Handle| unsafe { api.functions.rocprofiler_start_context(*context) };
    CONTEXT.get().map(start) == Some(sys::SUCCESS)
}

/// What is unfinished stays in the ledger.
pub(super) fn finish() {
    lock(&KNOWN).in_flight.clear();
}

unsafe extern "C" fn on_event<const CORRELATION: usize>(
    record: TracingRecord<CORRELATION>,
    _: Data,
    _: Data,
) {
    let is_entering = record.phase == sys::CALLBACK_PHASE_ENTER;
    recorder::guard(|| match (record.kind, record.operation) {
        (sys::CALLBACK_TRACING_CODE_OBJECT, sys::CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER) => {
            // SAFETY: this is the operation's payload, and its name is a C string.
            let (id, name) = unsafe {
                let symbol = &*record.payload.cast::<sys::KernelSymbol>();
                (symbol.kernel_id, library::text(symbol.kernel_name))
            };
            let names = &mut lock(&KNOWN).names;
            match is_entering {
                true => names.insert(id, name.strip_suffix(".kd").unwrap_or(&name).into()),
                false => names.remove(&id),
            };
        }
        (sys::CALLBACK_TRACING_KERNEL_DISPATCH, operation) => {
            // SAFETY: this is the payload of every operation of the kind.
            let data = unsafe { &*record.payload.cast::<sys::DispatchData>() };
            match operation {
                sys::KERNEL_DISPATCH_ENQUEUE if is_entering && !super::is_our_thread() => {
                    enqueue(&data.dispatch_info);
                }
                sys::KERNEL_DISPATCH_COMPLETE => complete(data),
                _ => {}
            }
        }
        _ => {}
    });
}

fn enqueue(info: &DispatchInfo) {
    HAS_PROGRAMS_QUEUES.store(true, Relaxed);
    super::HAS_TIMED_A_KERNEL.store(true, Relaxed);
    let launch = recorder::launch();
    let counted = CLIENT.get().is_some_and(|client| (client.on_unseen_kernel)(&launch));
    let (grid, block) = geometry(info.grid_size, info.workgroup_size);
    let mut known = lock(&KNOWN);
    let work = Work {
        operation: known.operation(info.kernel_id),
        queue: known.queue(info),
        launch: Some(launch),
        correlation: info.dispatch_id,
        grid,
        block,
        shared_bytes: info.group_segment_size,
        scratch_bytes: info.private_segment_size,
        counted,
        ..Work::default()
    };
    known.in_flight.insert(info.dispatch_id, Launched::new(work));
}

fn complete(data: &sys::DispatchData) {
    let work = lock(&KNOWN).in_flight.remove(&data.dispatch_info.dispatch_id);
    let (Some(Launched { work, flight }), Some(api)) = (work, API.get()) else { return };
    match api.to_ticks([data.start_timestamp, data.end_timestamp]) {
        Some((start, end)) => recorder::device_work(&Work { start, end, ..work }),
        None => recorder::lose(Lost::WorkUntimed, 1),
    }
    recorder::land(flight);
}

fn define(definition: Definition) -> Id {
    recorder::define(&definition).unwrap_or_default()
}

impl Known {
    fn operation(&mut self, kernel: u64) -> Id {
        let name = self.names.get(&kernel).map_or("unknown kernel", String::as_str);
        if let Some(id) = self.operations.get(name) {
            return *id;
        }
        let operation = Operation { name: name.into(), ..Operation::default() };
        *self.operations.entry(name.into()).or_insert(define(Definition::Operation(operation)))
    }

    fn queue(&mut self, info: &DispatchInfo) -> Id {
        let (agent, number) = (info.agent_id, info.queue_id);
        if let Some(&id) = self.queues.get(&number) {
            return id;
        }
        let device = *self.devices.entry(agent).or_insert_with(|| device(agent));
        let Some((id, how)) = agents::define_queue(device, number) else { return Id::default() };
        if how == Use::Own {
            self.queues.insert(number, id);
        }
        id
    }
}

/// The device as `agents` defined it, or, where we could not hook the runtime, as the SDK lists it.
fn device(agent: Handle) -> Id {
    let gpus = API.get().map_or(&[][..], Api::gpus);
    let Some((index, gpu)) = (0..).zip(gpus).find(|(_, gpu)| gpu.id == agent) else {
        return Id::default();
    };
    let hooked = agents::agents().into_iter().find(|it| it.location() == Some(gpu.location));
    hooked.and_then(|it| it.device()).unwrap_or_else(|| {
        let place = [("pci_domain", gpu.location.0), ("pci_location", gpu.location.1)];
        agents::define_device(index, [&gpu.name, &gpu.architecture, ""], &place).unwrap_or_default()
    })
}
