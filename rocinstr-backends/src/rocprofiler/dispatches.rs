//! The SDK's callbacks for each kernel.
//!
//! | callback | thread | does |
//! |---|---|---|
//! | enqueue, entering | the submitter | notes the launch |
//! | dispatch, only while counting | the submitter | chooses a pass, or none |
//! | enqueue, leaving | the submitter | notes a launch that counting missed |
//! | complete | the runtime's | gives the times |
//! | records, only if a pass was chosen | that, or the SDK's own | gives the values |

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use rocinstr_core::Site;
use rocinstr_core::recorder::{self, Work};

use super::agents::{self, Gpu};
use super::sys::{
    self, Api, Callback, CounterRecord, CountingData, Data, DispatchInfo, Handle, Release,
    TracingRecord,
};
use super::window;
use crate::counting::{self, Error, Kernel, Ticket, lock};
use crate::{hsa, library};

/// The SDK's callbacks trail the end of a kernel.
const PATIENCE_AT_EXIT: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(5);

/// By the SDK's kernel id.
static NAMES: Mutex<BTreeMap<u64, Arc<str>>> = Mutex::new(BTreeMap::new());
/// By the SDK's dispatch id, which grows.
static IN_FLIGHT: Mutex<BTreeMap<u64, InFlight>> = Mutex::new(BTreeMap::new());
static LANDED: Condvar = Condvar::new();

struct InFlight {
    /// `None` in a process that records nothing.
    work: Option<Work>,
    was_offered: bool,
    pass: Option<(&'static Gpu, Ticket)>,
}

/// Starts a context that follows kernels, and gives another, not yet started, that counts.
pub fn subscribe(api: &Api) -> Result<Handle, String> {
    let (on_event, on_dispatch, on_records) = match api.release {
        Release::V0_4 => (
            on_event::<2> as Callback,
            on_dispatch::<0> as Callback,
            on_records::<0, 2> as Callback,
        ),
        Release::V0_5 => (
            on_event::<2> as Callback,
            on_dispatch::<2> as Callback,
            on_records::<2, 3> as Callback,
        ),
        Release::V1 => (
            on_event::<3> as Callback,
            on_dispatch::<2> as Callback,
            on_records::<2, 3> as Callback,
        ),
    };
    let (functions, mut tracing, mut counting) = (&api.functions, 0, 0);
    // SAFETY: the pointers are valid, and each callback has the type that this release calls.
    unsafe {
        api.check(functions.rocprofiler_create_context(&mut tracing))?;
        api.check(functions.rocprofiler_create_context(&mut counting))?;
        for kind in [sys::CALLBACK_TRACING_CODE_OBJECT, sys::CALLBACK_TRACING_KERNEL_DISPATCH] {
            api.check(functions.rocprofiler_configure_callback_tracing_service(
                tracing,
                kind,
                null(),
                0,
                on_event,
                null_mut(),
            ))?;
        }
        api.check((api.configure_counting)(
            counting,
            on_dispatch,
            null_mut(),
            on_records,
            null_mut(),
        ))?;
        api.check(functions.rocprofiler_start_context(tracing))?;
    }
    Ok(counting)
}

/// A fault of ours must not unwind into the SDK.
fn guarded(body: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(body));
}

unsafe extern "C" fn on_event<const CORRELATION: usize>(
    record: TracingRecord<CORRELATION>,
    _: Data,
    _: Data,
) {
    let is_entering = record.phase == sys::CALLBACK_PHASE_ENTER;
    guarded(|| match (record.kind, record.operation) {
        (sys::CALLBACK_TRACING_CODE_OBJECT, sys::CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER) => {
            // SAFETY: this is the operation's payload, and its name is a C string.
            let (id, name) = unsafe {
                let symbol = &*record.payload.cast::<sys::KernelSymbol>();
                (symbol.kernel_id, library::text(symbol.kernel_name))
            };
            match is_entering {
                true => lock(&NAMES).insert(id, name.strip_suffix(".kd").unwrap_or(&name).into()),
                false => lock(&NAMES).remove(&id),
            };
        }
        (sys::CALLBACK_TRACING_KERNEL_DISPATCH, operation) => {
            // SAFETY: this is the payload of every operation of the kind.
            let data = unsafe { &*record.payload.cast::<sys::DispatchData>() };
            match operation {
                sys::KERNEL_DISPATCH_ENQUEUE if is_entering => {
                    let flight =
                        InFlight { work: hsa::dispatch::current(), was_offered: false, pass: None };
                    lock(&IN_FLIGHT).insert(data.dispatch_info.dispatch_id, flight);
                }
                sys::KERNEL_DISPATCH_ENQUEUE => note_if_missed(&data.dispatch_info),
                sys::KERNEL_DISPATCH_COMPLETE => complete(data),
                _ => {}
            }
        }
        _ => {}
    });
}

fn current_site() -> Option<&'static Site> {
    hsa::dispatch::current()?.launch?.kernel_site()
}

fn with_kernel<T>(
    info: &DispatchInfo,
    action: impl FnOnce(&'static Gpu, &Kernel) -> T,
) -> Option<T> {
    let gpu = super::sdk().and_then(|sdk| agents::gpu(&sdk.api, info.agent_id));
    let gpu = gpu.map_err(|cause| counting::warn(format!("no counters: {cause}"))).ok()?;
    let name = lock(&NAMES).get(&info.kernel_id).cloned();
    let (grid, block) = hsa::sys::geometry(info.grid_size, info.workgroup_size);
    let kernel = Kernel {
        name: name.as_deref().unwrap_or("unknown kernel"),
        handle: info.kernel_id,
        grid,
        block,
        shared_bytes: info.group_segment_size,
    };
    Some(action(gpu, &kernel))
}

unsafe extern "C" fn on_dispatch<const TIMES: usize>(
    data: CountingData<TIMES>,
    config: &mut Handle,
    _: Data,
    _: Data,
) {
    guarded(|| {
        let (info, site) = (&data.dispatch_info, current_site());
        let select = |gpu: &'static Gpu, kernel: &Kernel| {
            Some((gpu, gpu.counting.select(site, kernel).ok()?))
        };
        let pass = counting::is_wanted(site).then(|| with_kernel(info, select)).flatten().flatten();
        if let Some((gpu, ticket)) = &pass {
            *config = gpu.catalog.passes(ticket.schedule()).configs[ticket.pass()];
            window::note_selected();
        }
        let flight = InFlight { work: hsa::dispatch::current(), was_offered: true, pass };
        lock(&IN_FLIGHT).insert(info.dispatch_id, flight);
    });
}

fn note_if_missed(info: &DispatchInfo) {
    let Some(site) = current_site().filter(|site| counting::asks(site)) else { return };
    let was_offered =
        lock(&IN_FLIGHT).get(&info.dispatch_id).is_none_or(|flight| flight.was_offered);
    if !was_offered
        && with_kernel(info, |gpu, kernel| gpu.counting.pass_over(site, kernel)) == Some(true)
    {
        window::note_missed(site);
    }
}

fn complete(data: &sys::DispatchData) {
    let (id, times) = (data.dispatch_info.dispatch_id, [data.start_timestamp, data.end_timestamp]);
    let mut in_flight = lock(&IN_FLIGHT);
    let Some(flight) = in_flight.get_mut(&id) else { return };
    let times = flight.work.and_then(|_| hsa::timebase::from_nanoseconds(times));
    match (&mut flight.work, &flight.pass) {
        (Some(work), Some(_)) => {
            (work.start, work.end) = times.and_then(hsa::timebase::to_ticks).unwrap_or_default()
        }
        (None, Some(_)) => {}
        (work, None) => {
            work.iter().for_each(|work| hsa::collector::record(work, times));
            in_flight.remove(&id);
            LANDED.notify_all();
        }
    }
}

unsafe extern "C" fn on_records<const TIMES: usize, const REST: usize>(
    data: CountingData<TIMES>,
    records: *const CounterRecord<REST>,
    count: usize,
    _: u64,
    _: Data,
) {
    guarded(|| {
        // Held throughout, so that whoever waits for the launch to land finds its record.
        let mut in_flight = lock(&IN_FLIGHT);
        let Some(InFlight { work, pass: Some((gpu, ticket)), .. }) =
            in_flight.remove(&data.dispatch_info.dispatch_id)
        else {
            return;
        };
        // SAFETY: the SDK lends that many records until this returns.
        let records = (0..count).map(|index| unsafe { &*records.add(index) });
        let samples = gpu
            .catalog
            .decode(ticket.schedule(), records.map(|record| (record.id, record.counter_value)));
        ticket.finish(Ok(samples), work);
        LANDED.notify_all();
    });
}

/// Waits for the records of what has been launched so far, but not for long.
fn wait(patience: Duration) {
    let in_flight = lock(&IN_FLIGHT);
    let Some(&last) = in_flight.keys().next_back() else { return };
    drop(LANDED.wait_timeout_while(in_flight, patience, |in_flight| {
        in_flight.range(..=last).next().is_some()
    }));
}

/// Records the kernels and copies that the device has finished.
pub(crate) fn flush() {
    wait(PATIENCE);
    hsa::collector::collect(usize::MAX);
}

pub fn finish() {
    wait(PATIENCE_AT_EXIT);
    for InFlight { work, pass, .. } in std::mem::take(&mut *lock(&IN_FLIGHT)).into_values() {
        if let Some((_, ticket)) = pass {
            ticket.finish(Err(Error::NotCounted("the process ended first")), None);
        }
        if work.is_some() {
            recorder::lose("kernels and copies unfinished at exit", 1);
        }
    }
}
