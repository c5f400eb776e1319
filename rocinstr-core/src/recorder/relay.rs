//! For a back end that carries call stacks to a framework's own threads.

use crate::hooks::Role;
use crate::writer::Origin;

/// Carries them.
pub struct Relay {
    /// Told of this thread's stack after each change, with the recorder free and unobserved. Only
    /// a build with the feature `relay` tells it. It returns whether it sent anything: for a while after
    /// it has not, and until it does, it may not be told of that stack again.
    pub moved: fn(Origin) -> bool,
    /// The stack that this thread is now working for, which may be empty. `None` if that is not known.
    pub sender: fn() -> Option<Origin>,
}

/// The process's relay.
pub static RELAY: Role<Relay> = Role::new();

pub(super) fn sender() -> Option<Origin> {
    (RELAY.get()?.sender)()
}

/// The places in a thread's call tree that the relay has lately had no use for. A hot function then
/// costs a few instructions more, and no call.
#[cfg(feature = "relay")]
pub(super) mod skips {
    use std::cell::Cell;

    use super::Origin;

    const PLACES: usize = 16;
    /// After this many skips the relay is asked again, since it may have changed its mind.
    const IN_A_ROW: u32 = 64;

    thread_local! {
        static IDLE: [Cell<usize>; PLACES] = const { [const { Cell::new(0) }; PLACES] };
        static LEFT: Cell<u32> = const { Cell::new(0) };
    }

    #[inline(always)]
    fn index(place: usize) -> usize {
        (place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % PLACES
    }

    /// Whether the relay need not be told of this place.
    #[inline(always)]
    pub fn take(place: usize) -> bool {
        let is_skipped = LEFT.get() > 0 && IDLE.with(|idle| idle[index(place)].get()) == place;
        LEFT.set(LEFT.get() - u32::from(is_skipped));
        is_skipped
    }

    /// Call it after telling the relay.
    pub fn note(place: usize, origin: Origin, has_sent: bool) {
        IDLE.with(|idle| {
            if has_sent || LEFT.get() == 0 {
                idle.iter().for_each(|it| it.set(0));
                LEFT.set(IN_A_ROW);
            }
            // Where calls are folded, one place stands for many stacks.
            if !has_sent && !origin.is_folded() {
                idle[index(place)].set(place);
            }
        });
    }
}
