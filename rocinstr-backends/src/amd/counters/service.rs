//! The SDK's counting service: its context, and its two callbacks for each kernel.
//!
//! The context is started once and never stopped, since the SDK can hang when it is switched with
//! kernels in flight. While it is started the SDK runs each kernel that it sees alone, but it sees
//! only those on our side queues.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, Sender};

use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder;

use crate::amd::sys::sdk_counting::{Api, CounterRecord, CountingData, Handle};
use crate::amd::sys::sdk_tracing as base;
use crate::amd::sys::sdk_tracing::{Callback, Data, Release};
use crate::amd::trace::sdk::{self, QueueFunctions};
use crate::gpu::counters::Error;
use crate::process;
use crate::process::fork::Birthplace;

/// Made when the SDK initialises us.
static CONTEXT: OnceLock<Result<Handle, process::Error>> = OnceLock::new();
static SERVICE: OnceLock<Service> = OnceLock::new();

thread_local! {
    /// For the kernel that this thread is submitting: its configuration, and where its values go.
    static SUBMITTING: Cell<Option<(Handle, Box<Sender<Records>>)>> = const { Cell::new(None) };
}

pub struct Service {
    pub api: Api,
    pub queues: QueueFunctions,
    context: Handle,
    started: OnceLock<Result<(), Error>>,
    /// The SDK does not work in a forked child.
    birthplace: Birthplace,
}

/// What the SDK read of one kernel.
pub struct Records {
    /// Each record's id and value.
    pub values: Vec<(Handle, f64)>,
    /// The kernel's start and end. Release 0.4 does not give them.
    pub times: Option<[u64; 2]>,
}

pub fn initialize(base: &'static base::Api) {
    let (on_dispatch, on_records) = match base.release {
        Release::V0_4 => (on_dispatch::<0> as Callback, on_records::<0, 2> as Callback),
        _ => (on_dispatch::<2> as Callback, on_records::<2, 3> as Callback),
    };
    CONTEXT.get_or_init(|| {
        let (api, mut context, no_data) = (Api::load(base)?, 0, null_mut());
        // SAFETY: the pointer is valid, and each callback has the type that this release calls.
        unsafe {
            api.check(api.functions.rocprofiler_create_context(&mut context))?;
            api.check((api.configure_counting)(
                context,
                on_dispatch,
                no_data,
                on_records,
                no_data,
            ))?;
        }
        Ok(context)
    });
}

/// Loads the SDK if need be. The runtime must be up.
pub fn get() -> Result<&'static Service, Error> {
    if let Some(service) = SERVICE.get() {
        let forked = || "ROCm does not work after a fork without an exec".to_owned().into();
        return Some(service).filter(|it| it.birthplace.is_here()).ok_or_else(forked);
    }
    let (base, queues) = sdk::for_counting()?;
    let context = CONTEXT
        .get()
        .cloned()
        .unwrap_or_else(|| Err(process::Error::Refused("it did not call us".into())));
    let context = context.map_err(|cause| format!("rocprofiler-sdk refuses to count: {cause}"))?;
    let (api, started, birthplace) = (Api::load(base)?, OnceLock::new(), Birthplace::here());
    Ok(SERVICE.get_or_init(|| Service { api, queues, context, started, birthplace }))
}

/// Whether the SDK runs the kernels that it sees one at a time.
pub fn is_started() -> bool {
    SERVICE.get().is_some_and(|it| it.birthplace.is_here() && it.started.get() == Some(&Ok(())))
}

impl Service {
    pub fn start(&self) -> Result<(), Error> {
        let start = || {
            if sdk::has_programs_queues() {
                return Err(
                    "rocprofiler-sdk has the program's queues, and would run every kernel \
                            alone. Beside another tool, set ROCINSTR_COUNTERS or open the device \
                            before the first stream is made"
                        .to_owned(),
                );
            }
            // SAFETY: the context is ours.
            let start = || unsafe { self.api.functions.rocprofiler_start_context(self.context) };
            self.api.check(signal_mask::blocked(start)).map_err(|status| match &status {
                process::Error::Call { status, .. } if status == "ERROR_CONTEXT_CONFLICT" => {
                    "another tool is reading counters in this process".into()
                }
                _ => format!("rocprofiler-sdk does not start counting ({status})"),
            })
        };
        self.started.get_or_init(|| Ok(start()?)).clone()
    }
}

/// Counts the one kernel that `submit` writes to a queue of the SDK's.
pub fn count(config: Handle, submit: impl FnOnce()) -> Receiver<Records> {
    let (sender, records) = mpsc::channel();
    SUBMITTING.set(Some((config, Box::new(sender))));
    submit();
    SUBMITTING.take();
    records
}

/// Called by the thread that rings the queue's doorbell.
unsafe extern "C" fn on_dispatch<const TIMES: usize>(
    _: CountingData<TIMES>,
    config: &mut Handle,
    user_data: &mut Option<Box<Sender<Records>>>,
    _: Data,
) {
    if sdk::is_our_thread()
        && let Some((chosen, sender)) = SUBMITTING.take()
    {
        *config = chosen;
        // What is there is the SDK's zero, or another tool's word.
        std::mem::forget(user_data.replace(sender));
    }
}

/// Called once, on a thread of the SDK's or the runtime's, for each kernel that got a configuration.
unsafe extern "C" fn on_records<const TIMES: usize, const REST: usize>(
    data: CountingData<TIMES>,
    records: *const CounterRecord<REST>,
    count: usize,
    sender: Option<Box<Sender<Records>>>,
    _: Data,
) {
    recorder::guard(|| {
        // SAFETY: the SDK lends that many records until this returns.
        let records = (0..count).map(|index| unsafe { &*records.add(index) });
        let values = records.map(|record| (record.id, record.counter_value)).collect();
        let times = data.times.first_chunk().copied();
        sender.map(|sender| sender.send(Records { values, times }))
    });
}
