//! How the stand-in gets the HSA runtime's table, and the functions of it that it calls.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{env, slice};

use crate::queue::{self, Packet, Session, Writer};
use crate::{function, tool};

/// The core and AMD tables' entries, as they were given to us.
static TABLES: OnceLock<[Vec<usize>; 2]> = OnceLock::new();
/// The table of the runtime, once it has started.
static LIVE: AtomicUsize = AtomicUsize::new(0);

/// Declares functions that call a slot of the tables. Those with no result must succeed.
macro_rules! functions {
    ($($table:tt[$slot:literal] fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub fn $name($($argument: $type),*) $(-> $result)? {
            functions!(@call $name, entry($table, $slot), ($($argument: $type),*) $(-> $result)?)
        }
    )*};
    (@call $name:ident, $address:expr, ($($argument:ident: $type:ty),*) -> $result:ty) => {{
        // SAFETY: the slot holds a function of this type.
        (unsafe { function::<extern "C" fn($($type),*) -> $result>($address) })($($argument),*)
    }};
    (@call $name:ident, $address:expr, $arguments:tt) => {
        assert_eq!(functions!(@call $name, $address, $arguments -> u32), 0, stringify!($name))
    };
}

functions! {
    0[2] fn system_get_info(attribute: u32, value: &mut u64);
    0[6] fn agent_get_info(agent: u64, attribute: u32, value: &mut u32);
    0[37] fn signal_create(value: i64, consumers: u32, list: usize, signal: &mut u64);
    0[38] fn signal_destroy(signal: u64);
    0[42] fn signal_store(signal: u64, value: i64) -> ();
    0[86] fn executable_freeze(executable: u64, options: usize);
    0[93] fn symbol_get_info(symbol: u64, attribute: u32, value: *mut u8);
    0[94] fn iterate_symbols(executable: u64, each: extern "C" fn(u64, u64, usize) -> u32, data: usize);
    1[2] fn set_profiler_enabled(queue: usize, on: i32);
    1[4] fn get_dispatch_time(agent: u64, signal: u64, times: &mut [u64; 2]);
    1[7] fn async_handler(signal: u64, condition: u32, value: i64, handler: extern "C" fn(i64, Box<Session>) -> bool, data: Box<Session>);
    1[35] fn intercept_create(agent: u64, size: u32, kind: u32, callback: usize, data: usize, scratch: u32, lds: u32, queue: &mut usize);
    1[36] fn intercept_register(queue: usize, handler: unsafe extern "C" fn(*const Packet, usize, u64, &'static queue::Queue, Writer), data: &'static queue::Queue);
}

/// The slots above are ROCm 5.2's. ROCm 5.6 put two functions into the middle of AMD's table.
fn entry(table: usize, slot: usize) -> usize {
    let entries = &TABLES.get().unwrap()[table];
    entries[if table == 1 && entries.len() >= 55 && slot > 17 { slot + 2 } else { slot }]
}

pub fn is_loaded() -> bool {
    TABLES.get().is_some()
}

/// A signal at 1.
pub fn new_signal() -> u64 {
    let mut signal = 0;
    signal_create(1, 0, 0, &mut signal);
    signal
}

pub fn nanoseconds(ticks: u64) -> u64 {
    let mut frequency = 0;
    system_get_info(3, &mut frequency);
    ticks * (1_000_000_000 / frequency)
}

/// Plays rocprofiler-register, which the runtimes of the package registries are built without.
#[unsafe(no_mangle)]
extern "C" fn OnLoad(root: usize) -> bool {
    LIVE.store(root, SeqCst);
    if env::var_os("ROCPROFILER_REGISTER_FORCE_LOAD").is_some() || tool::has_other_tool() {
        offer_live_table();
        let keeps_on_load = env::var("HSA_TOOLS_ROCPROFILER_V1_TOOLS").is_ok_and(|it| it == "1");
        assert!(keeps_on_load || tool::wants_table(), "the runtime skips every other OnLoad");
    }
    true
}

/// Does nothing before the runtime has started.
pub fn offer_live_table() {
    let root = LIVE.load(SeqCst);
    if root != 0 {
        // SAFETY: it is the runtime's table.
        unsafe { rocprofiler_set_api_table(0, 0, 0, &root, 1) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_set_api_table(
    _name: usize,
    _: u64,
    _: u64,
    root: &usize,
    _: u64,
) -> i32 {
    tool::initialize(None);
    // SAFETY: each table is a version of two words, with its size in the first, and then entries.
    let [core, amd] = unsafe { *(*root as *const [*mut usize; 2]).byte_add(16) }.map(|table| {
        // SAFETY: as above.
        unsafe { slice::from_raw_parts_mut(table.add(2), (*table >> 32) / 8 - 2) }
    });
    assert!(TABLES.set([core.to_vec(), amd.to_vec()]).is_ok(), "it is given two tables");
    if tool::needs_queues() {
        core[7] = queue::create as *const () as usize;
        core[9] = queue::destroy as *const () as usize;
        // An SDK knows the runtime that it comes with. `tests/newer-hsa` plays such a runtime.
        if let Some(slot) = amd.get_mut(99) {
            *slot = create_in_a_new_way as *const () as usize;
        }
    }
    core[86] = queue::freeze as *const () as usize;
    tool::offer_table(*root);
    0
}

extern "C" fn create_in_a_new_way(agent: u64, out: &mut usize) -> u32 {
    queue::create(agent, 64, 0, 0, 0, u32::MAX, u32::MAX, out)
}
