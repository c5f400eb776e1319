//! For a back end that carries call stacks to a framework's own threads.

use crate::hooks::Role;
use crate::writer::Origin;

/// Carries them.
pub struct Relay {
    /// Told of this thread's stack after each change, with the recorder free and unobserved. Only
    /// a build with the feature `relay` tells it.
    pub moved: fn(Origin),
    /// The stack that this thread is now working for, which may be empty. `None` if that is not known.
    pub sender: fn() -> Option<Origin>,
}

/// The process's relay.
pub static RELAY: Role<Relay> = Role::new();

pub(super) fn sender() -> Option<Origin> {
    (RELAY.get()?.sender)()
}
