//! The stand-in's side of the HSA runtime: queues, kernel symbols and completion.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use crate::counters::{self, Launch};
use crate::tool::{self, IS_IN_CALLBACK, RAN_ALONE, RECORDS};
use crate::{RELEASE, Release, Struct, function, lock};

const CODE_OBJECT: u32 = 10;
const KERNEL_DISPATCH: u32 = 12;

/// The first slots of ROCm 5.2's core and AMD tables, before any tool changed them.
static TABLES: OnceLock<([usize; 100], [usize; 40])> = OnceLock::new();
/// By kernel object: the kernel's id and name.
static KERNELS: Mutex<BTreeMap<u64, (u64, String)>> = Mutex::new(BTreeMap::new());

/// Declares functions that call a slot of the runtime's tables, and must succeed.
macro_rules! runtime {
    ($($table:tt[$slot:literal] fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[allow(clippy::too_many_arguments)]
        fn $name($($argument: $type),*) {
            let address = TABLES.get().unwrap().$table[$slot];
            // SAFETY: the slot holds a function of this type.
            let status = unsafe { function::<extern "C" fn($($type),*) -> u32>(address) }($($argument),*);
            assert_eq!(status, 0, stringify!($name));
        }
    )*};
}

type Writer = extern "C" fn(*const Packet, u64);

runtime! {
    0[2] fn system_get_info(attribute: u32, value: &mut u64);
    0[6] fn agent_get_info(agent: u64, attribute: u32, value: &mut u32);
    0[37] fn signal_create(value: i64, consumers: u32, list: usize, signal: &mut u64);
    0[38] fn signal_destroy(signal: u64);
    0[86] fn executable_freeze(executable: u64, options: usize);
    0[93] fn symbol_get_info(symbol: u64, attribute: u32, value: *mut u8);
    0[94] fn iterate_symbols(executable: u64, each: extern "C" fn(u64, u64, usize) -> u32, data: usize);
    1[2] fn set_profiler_enabled(queue: usize, on: i32);
    1[4] fn get_dispatch_time(agent: u64, signal: u64, times: &mut [u64; 2]);
    1[7] fn async_handler(signal: u64, condition: u32, value: i64, handler: extern "C" fn(i64, Box<Session>) -> bool, data: Box<Session>);
    1[35] fn intercept_create(agent: u64, size: u32, kind: u32, callback: usize, data: usize, scratch: u32, lds: u32, queue: &mut usize);
    1[36] fn intercept_register(queue: usize, handler: unsafe extern "C" fn(*const Packet, usize, u64, u64, Writer), agent: u64);
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Packet {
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
struct Session {
    agent: u64,
    signal: u64,
    /// `rocprofiler_kernel_dispatch_info_t`.
    info: Struct<16>,
    launch: Launch,
    /// The configuration that the tool chose, and its record callback.
    counted: Option<(u64, usize)>,
}

pub fn is_loaded() -> bool {
    TABLES.get().is_some()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(root: *const [*mut usize; 4]) -> bool {
    // SAFETY: each table is a version of two words followed by its entries.
    unsafe {
        let [core, amd] = [(*root)[2].add(2), (*root)[3].add(2)];
        TABLES.get_or_init(|| (*core.cast(), *amd.cast()));
        *core.add(7) = create_queue as *const () as usize;
        *core.add(86) = freeze as *const () as usize;
    }
    tool::offer_table(root.addr());
    true
}

extern "C" fn create_queue(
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
    intercept_register(*queue, on_packets, agent);
    set_profiler_enabled(*queue, 1);
    0
}

extern "C" fn freeze(executable: u64, options: usize) -> u32 {
    extern "C" fn each(_: u64, symbol: u64, _: usize) -> u32 {
        let info = |attribute| {
            let mut value = [0; 1024];
            symbol_get_info(symbol, attribute, value.as_mut_ptr());
            value
        };
        let number = |attribute| u64::from_ne_bytes(*info(attribute).first_chunk().unwrap());
        if number(0) == 1 {
            let name = String::from_utf8(info(2)[..number(1) as usize].into()).unwrap();
            let (id, lent) = (lock(&KERNELS).len() as u64 + 1, CString::new(&*name).unwrap());
            lock(&KERNELS).insert(number(22), (id, name));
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
    agent: u64,
    write: Writer,
) {
    const KERNEL: u16 = 2;
    const BARRIER_IN_ORDER: u16 = 3 | 1 << 8;
    IS_IN_CALLBACK.set(true);
    let mut out = Vec::new();
    // SAFETY: the runtime passes that many packets.
    for &packet in unsafe { std::slice::from_raw_parts(packets, count) } {
        if packet.header & 0xff != KERNEL {
            out.push(packet);
            continue;
        }
        out.push(Packet { signal: enqueue(&packet, agent), ..packet });
        let barrier =
            Packet { header: BARRIER_IN_ORDER, signal: packet.signal, ..Packet::default() };
        out.extend((packet.signal != 0).then_some(barrier));
    }
    IS_IN_CALLBACK.set(false);
    write(out.as_ptr(), out.len() as u64);
}

/// Gives the signal that takes the place of the kernel's own.
fn enqueue(packet: &Packet, agent: u64) -> u64 {
    static LAST_DISPATCH: AtomicU64 = AtomicU64::new(0);
    const BDF_ID: u32 = 0xa006;
    let (mut location, mut signal) = (0, 0);
    agent_get_info(agent, BDF_ID, &mut location);
    signal_create(1, 0, 0, &mut signal);
    let (kernel_id, kernel) =
        lock(&KERNELS).get(&packet.kernel_object).cloned().unwrap_or_default();
    let block = [0, 1, 2].map(|axis| u32::from(packet.workgroup[axis]));
    let launch = Launch { gpu: counters::gpu_at(location), kernel, grid: packet.grid, block };
    let ids = [launch.gpu.id, 0, kernel_id, LAST_DISPATCH.fetch_add(1, SeqCst) + 1];
    let info =
        Struct::new().with(8, ids).with(40, packet.segments).with(48, block).with(60, packet.grid);
    let payload = Struct::<19>::new().with(24, info);

    tool::trace(KERNEL_DISPATCH, 1, 1, payload.0.as_ptr());
    let counting = tool::started().iter().find_map(|context| context.counting);
    let counted = counting.and_then(|[choose, records]| {
        RAN_ALONE.fetch_add(1, SeqCst);
        let mut config = 0;
        // SAFETY: the tool gave a callback for this release's data.
        unsafe {
            match *RELEASE {
                Release::V0_4 => {
                    call_dispatch(choose, Struct::<19>::new().with(24, info), &mut config)
                }
                _ => call_dispatch(choose, Struct::<21>::new().with(40, info), &mut config),
            }
        }
        (config != 0).then_some((config, records))
    });
    async_handler(
        signal,
        0,
        0,
        complete,
        Box::new(Session { agent, signal, info, launch, counted }),
    );
    tool::trace(KERNEL_DISPATCH, 1, 2, payload.0.as_ptr());
    signal
}

unsafe fn call_dispatch<Data>(callback: usize, data: Data, config: &mut u64) {
    // SAFETY: as the caller says.
    unsafe {
        function::<extern "C" fn(Data, &mut u64, &mut u64, usize)>(callback)(
            data, config, &mut 0, 0,
        )
    };
}

extern "C" fn complete(_: i64, session: Box<Session>) -> bool {
    let (mut times, mut frequency) = ([0; 2], 0);
    get_dispatch_time(session.agent, session.signal, &mut times);
    system_get_info(3, &mut frequency);
    signal_destroy(session.signal);
    let payload = Struct::<19>::new().with(8, times.map(|time| time * (1_000_000_000 / frequency)));
    tool::trace(KERNEL_DISPATCH, 2, 0, payload.with(24, session.info).0.as_ptr());
    if let Some((config, callback)) = session.counted {
        let (_records, values) = (lock(&RECORDS), counters::read(config, &session.launch));
        IS_IN_CALLBACK.set(true);
        // SAFETY: the tool gave a callback for this release's data and records.
        unsafe {
            match *RELEASE {
                Release::V0_4 => call_records::<_, 4>(
                    callback,
                    Struct::<19>::new().with(24, session.info),
                    &values,
                ),
                _ => call_records::<_, 5>(
                    callback,
                    Struct::<21>::new().with(40, session.info),
                    &values,
                ),
            }
        }
        IS_IN_CALLBACK.set(false);
    }
    false
}

unsafe fn call_records<Data, const WORDS: usize>(
    callback: usize,
    data: Data,
    values: &[(u64, f64)],
) {
    let record = |&(id, value): &(u64, f64)| Struct::<WORDS>::new().with(0, id).with(8, value);
    let records: Vec<_> = values.iter().map(record).collect();
    type Callback<Data, Record> = extern "C" fn(Data, *const Record, usize, u64, usize);
    // SAFETY: as the caller says.
    unsafe { function::<Callback<Data, _>>(callback)(data, records.as_ptr(), records.len(), 0, 0) };
}
