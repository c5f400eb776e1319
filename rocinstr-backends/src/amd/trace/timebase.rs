//! From the runtime's system clock, on which it gives device times, to the journal's ticks.

use std::sync::Mutex;

use rocinstr_core::clock::Ticks;

use super::state::STATE;
use super::{held, original};
use crate::amd::sys::{self, Times};
use crate::process::clock_map::{Line, Pair};

static LINE: Mutex<Option<Line>> = Mutex::new(None);

fn system(attribute: u32) -> u64 {
    // SAFETY: the runtime is up, and both attributes that we ask for are `u64`.
    sys::query(|it| unsafe { original::hsa_system_get_info(attribute, it) }).unwrap_or(0)
}

/// Nanoseconds on the runtime's system clock, the one its profiling calls use. `None` while the
/// runtime is not up.
pub fn timestamp() -> Option<u64> {
    let frequency = STATE.is_hooked().then(|| *held(LINE.lock())).flatten()?.frequency;
    let now = u128::from(now());
    Some((now * 1_000_000_000).checked_div(frequency.into())? as u64)
}

pub(super) fn now() -> u64 {
    system(sys::SYSTEM_INFO_TIMESTAMP)
}

fn read() -> Pair {
    Pair::read(now)
}

pub(super) fn start() {
    *held(LINE.lock()) = Some(Line::new(read(), system(sys::SYSTEM_INFO_TIMESTAMP_FREQUENCY)));
}

pub(crate) fn to_ticks(times: Times) -> Option<(Ticks, Ticks)> {
    Some(held(LINE.lock()).as_mut()?.interval(times.start, times.end, read))
}
