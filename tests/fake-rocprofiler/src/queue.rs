//! The stand-in's queues, kernel symbols and completion.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::counters::{self, Launch};
use crate::runtime::{
    agent_get_info, async_handler, executable_freeze, get_dispatch_time, intercept_create,
    intercept_register, iterate_symbols, nanoseconds, new_signal, set_profiler_enabled,
    signal_destroy, symbol_get_info,
};
use crate::tool::{self, IS_IN_CALLBACK, RECORDS};
use crate::{RELEASE, Release, Struct, function, lock, serializer};

const CODE_OBJECT: u32 = 10;
pub const KERNEL_DISPATCH: u32 = 12;

static QUEUES: AtomicU64 = AtomicU64::new(0);
/// The kernels that it has been shown.
pub static DISPATCHES: AtomicU64 = AtomicU64::new(0);
/// By kernel object: the kernel's id.
static KERNELS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub type Writer = extern "C" fn(*const Packet, u64);

pub struct Queue {
    id: u64,
    agent: u64,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Packet {
    header: u16,
    setup: u16,
    workgroup: [u16; 4],
    grid: [u32; 3],
    segments: [u32; 2],
    kernel_object: u64,
    rest: [u64; 2],
    signal: u64,
}

/// A kernel on its way.
pub struct Session {
    agent: u64,
    signal: u64,
    /// `rocprofiler_kernel_dispatch_info_t`.
    info: Struct<16>,
    launch: Launch,
    place: serializer::Place,
    /// The configuration that the tool chose, its record callback, and its word for that.
    counted: Option<(u64, usize, u64)>,
}

pub fn exists() -> bool {
    QUEUES.load(SeqCst) > 0
}

pub extern "C" fn create(
    agent: u64,
    size: u32,
    kind: u32,
    callback: usize,
    data: usize,
    scratch: u32,
    lds: u32,
    queue: &mut usize,
) -> u32 {
    intercept_create(agent, size, kind, callback, data, scratch, lds, queue);
    let id = QUEUES.fetch_add(1, SeqCst) + 1;
    intercept_register(*queue, on_packets, Box::leak(Box::new(Queue { id, agent })));
    set_profiler_enabled(*queue, 1);
    0
}

/// The real one never passes the call on either.
pub extern "C" fn destroy(_: usize) -> u32 {
    0
}

pub extern "C" fn freeze(executable: u64, options: usize) -> u32 {
    extern "C" fn each(_: u64, symbol: u64, _: usize) -> u32 {
        let info = |attribute| {
            let mut value = [0; 1024];
            symbol_get_info(symbol, attribute, value.as_mut_ptr());
            value
        };
        let number = |attribute| u64::from_ne_bytes(*info(attribute).first_chunk().unwrap());
        if number(0) == 1 {
            let name = String::from_utf8(info(2)[..number(1) as usize].into()).unwrap();
            let (id, lent) = (lock(&KERNELS).len() as u64 + 1, CString::new(name).unwrap());
            lock(&KERNELS).insert(number(22), id);
            let payload = Struct::<9>::new().with(8, id).with(24, lent.as_ptr());
            tool::trace(CODE_OBJECT, 2, 1, payload.0.as_ptr());
        }
        0
    }
    executable_freeze(executable, options);
    iterate_symbols(executable, each, 0);
    0
}

unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: usize,
    _: u64,
    queue: &Queue,
    write: Writer,
) {
    const KERNEL: u16 = 2;
    const BARRIER_IN_ORDER: u16 = 3 | 1 << 8;
    IS_IN_CALLBACK.set(true);
    let mut out = Vec::new();
    // SAFETY: the runtime passes that many packets.
    for &packet in unsafe { std::slice::from_raw_parts(packets, count) } {
        if packet.header & 0xff != KERNEL || !(tool::is_tracing() || serializer::was_ever_on()) {
            out.push(packet);
            continue;
        }
        let (place, awaited) = serializer::enqueue(queue.id);
        out.extend(awaited.into_iter().map(|signal| {
            let barrier = Struct::<8>::new().with(0, BARRIER_IN_ORDER).with(8, signal);
            // SAFETY: a packet is eight words of integers.
            unsafe { std::mem::transmute::<Struct<8>, Packet>(barrier) }
        }));
        out.push(Packet { signal: enqueue(&packet, queue, place), ..packet });
        let barrier =
            Packet { header: BARRIER_IN_ORDER, signal: packet.signal, ..Packet::default() };
        out.extend((packet.signal != 0).then_some(barrier));
    }
    IS_IN_CALLBACK.set(false);
    write(out.as_ptr(), out.len() as u64);
}

/// Gives the signal that takes the place of the kernel's own.
fn enqueue(packet: &Packet, queue: &Queue, place: serializer::Place) -> u64 {
    const BDF_ID: u32 = 0xa006;
    let (agent, mut location, signal) = (queue.agent, 0, new_signal());
    agent_get_info(agent, BDF_ID, &mut location);
    let kernel_id = lock(&KERNELS).get(&packet.kernel_object).copied().unwrap_or_default();
    let block = [0, 1, 2].map(|axis| u32::from(packet.workgroup[axis]));
    // SAFETY: a loaded kernel's descriptor has the size of its arguments in its third word.
    let argument_bytes = unsafe { *(packet.kernel_object as *const u32).add(2) };
    let launch =
        Launch { gpu: counters::gpu_at(location), argument_bytes, grid: packet.grid, block };
    let ids = [launch.gpu.id, queue.id, kernel_id, DISPATCHES.fetch_add(1, SeqCst) + 1];
    let info =
        Struct::new().with(8, ids).with(40, packet.segments).with(48, block).with(60, packet.grid);
    let payload = Struct::<19>::new().with(24, info);

    tool::trace(KERNEL_DISPATCH, 1, 1, payload.0.as_ptr());
    let counting = tool::started().iter().find_map(|context| context.counting);
    let counted = counting.and_then(|[choose, records]| {
        let (mut config, mut word) = (0, 0);
        // SAFETY: the tool gave a callback for this release's data.
        unsafe {
            match *RELEASE {
                Release::V0_4 => call_dispatch(
                    choose,
                    Struct::<19>::new().with(24, info),
                    &mut config,
                    &mut word,
                ),
                _ => call_dispatch(
                    choose,
                    Struct::<21>::new().with(40, info),
                    &mut config,
                    &mut word,
                ),
            }
        }
        if config != 0 {
            counters::make_packets(config);
        }
        (config != 0).then_some((config, records, word))
    });
    async_handler(
        signal,
        0,
        0,
        complete,
        Box::new(Session { agent, signal, info, launch, place, counted }),
    );
    tool::trace(KERNEL_DISPATCH, 1, 2, payload.0.as_ptr());
    signal
}

unsafe fn call_dispatch<Data>(callback: usize, data: Data, config: &mut u64, word: &mut u64) {
    // SAFETY: as the caller says.
    unsafe {
        function::<extern "C" fn(Data, &mut u64, &mut u64, usize)>(callback)(data, config, word, 0)
    };
}

extern "C" fn complete(_: i64, session: Box<Session>) -> bool {
    let mut times = [0; 2];
    get_dispatch_time(session.agent, session.signal, &mut times);
    let times = times.map(nanoseconds);
    let payload = Struct::<19>::new().with(8, times);
    tool::trace(KERNEL_DISPATCH, 2, 0, payload.with(24, session.info).0.as_ptr());
    if let Some((config, callback, word)) = session.counted {
        let (_records, values) = (lock(&RECORDS), counters::read(config, &session.launch));
        IS_IN_CALLBACK.set(true);
        // SAFETY: the tool gave a callback for this release's data and records.
        unsafe {
            match *RELEASE {
                Release::V0_4 => call_records::<_, 4>(
                    callback,
                    Struct::<19>::new().with(24, session.info),
                    &values,
                    word,
                ),
                _ => call_records::<_, 5>(
                    callback,
                    Struct::<21>::new().with(24, times).with(40, session.info),
                    &values,
                    word,
                ),
            }
        }
        IS_IN_CALLBACK.set(false);
    }
    serializer::complete(&session.place);
    signal_destroy(session.signal);
    false
}

unsafe fn call_records<Data, const WORDS: usize>(
    callback: usize,
    data: Data,
    values: &[(u64, f64)],
    word: u64,
) {
    let record = |&(id, value): &(u64, f64)| Struct::<WORDS>::new().with(0, id).with(8, value);
    let records: Vec<_> = values.iter().map(record).collect();
    type Callback<Data, Record> = extern "C" fn(Data, *const Record, usize, u64, usize);
    // SAFETY: as the caller says.
    unsafe {
        function::<Callback<Data, _>>(callback)(data, records.as_ptr(), records.len(), word, 0)
    };
}
