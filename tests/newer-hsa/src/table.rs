//! A longer AMD table in place of the runtime's.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{functions, is_asked, packets};

pub const QUEUE_CREATE: Slot = Slot::Core(7);
pub const SIGNAL_CREATE: Slot = Slot::Core(37);
pub const SIGNAL_ADD: Slot = Slot::Core(63);
pub const LOAD_WRITE_INDEX: Slot = Slot::Core(14);
pub const ASYNC_HANDLER: Slot = Slot::Amd(7);
pub const SET_CU_MASK: Slot = Slot::Amd(10);
pub const ASYNC_COPY: Slot = Slot::Amd(15);
pub const ASYNC_COPY_ON_ENGINE: Slot = Slot::Amd(16);
pub const INTERCEPT_REGISTER: Slot = Slot::Amd(38);
pub const SET_PRIORITY: Slot = Slot::Amd(39);

const ROCM_10_SLOTS: usize = 91;
const FUTURE_SLOTS: usize = 100;
/// Every table starts with its version, whose second half-word is its size in bytes.
const VERSION_WORDS: usize = 2;

type Arguments = [usize; 10];
type Function =
    extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> usize;

/// The core and AMD slots as we found them.
static BELOW: OnceLock<[Vec<usize>; 2]> = OnceLock::new();
static LONGER: [AtomicUsize; VERSION_WORDS + FUTURE_SLOTS] = [const { AtomicUsize::new(0) }; _];

#[derive(Clone, Copy)]
pub enum Slot {
    Core(usize),
    Amd(usize),
}

impl Slot {
    /// Calls the runtime's own function.
    pub fn call(self, arguments: &[usize]) -> usize {
        let [core, amd] = BELOW.get().expect("OnLoad came first");
        let address = match self {
            Self::Core(slot) => core[slot],
            Self::Amd(slot) => amd[slot],
        };
        call(address, std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0)))
    }
}

fn call(address: usize, [a, b, c, d, e, f, g, h, i, j]: Arguments) -> usize {
    // SAFETY: HSA's functions take at most ten integers, and ignore those that they do not have.
    unsafe { std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, g, h, i, j) }
}

/// Calls whatever is in a slot of the longer table now, as the runtime's exported functions do.
#[allow(clippy::too_many_arguments, reason = "the most that a function of HSA has")]
#[rustfmt::skip]
extern "C" fn forward<const SLOT: usize>(
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize, j: usize,
) -> usize {
    call(LONGER[VERSION_WORDS + SLOT].load(Relaxed), [a, b, c, d, e, f, g, h, i, j])
}

macro_rules! forwarders {
    ($($tens:literal)*) => { [$(forwarders!($tens: 0 1 2 3 4 5 6 7 8 9)),*] };
    ($tens:literal: $($ones:literal)*) => { [$(forward::<{ 10 * $tens + $ones }> as Function),*] };
}

const FORWARDERS: [[Function; 10]; 10] = forwarders!(0 1 2 3 4 5 6 7 8 9);

/// The function that a later runtime would export for a slot of AMD's table.
#[unsafe(no_mangle)]
extern "C" fn newer_function(slot: usize) -> Function {
    FORWARDERS.as_flattened()[slot]
}

#[unsafe(no_mangle)]
extern "C" fn OnLoad(root: &mut [*mut usize; 4]) -> bool {
    // SAFETY: after its version, the root points to the core and AMD tables, which state their size.
    let [core, amd] = [root[2], root[3]]
        .map(|table| unsafe { std::slice::from_raw_parts_mut(table, (*table >> 32) / 8) });
    BELOW.get_or_init(|| [core[VERSION_WORDS..].to_vec(), amd[VERSION_WORDS..].to_vec()]);
    LONGER.iter().zip(&*amd).for_each(|(slot, &word)| slot.store(word, Relaxed));
    let slots = if is_asked("future") { FUTURE_SLOTS } else { ROCM_10_SLOTS };
    let major = (amd[0] & 0xffff_ffff) + usize::from(is_asked("unknown_version"));
    LONGER[0].store(major | (8 * (VERSION_WORDS + slots)) << 32, Relaxed);
    for (slot, function) in functions::all().into_iter().chain([(38, packets::register as _)]) {
        LONGER[VERSION_WORDS + slot].store(function as usize, Relaxed);
    }
    // The runtime's exported functions still go through its own table.
    for (slot, word) in amd[VERSION_WORDS..].iter_mut().enumerate() {
        *word = newer_function(slot) as usize;
    }
    root[3] = LONGER.as_ptr().cast_mut().cast();
    true
}
