//! The calls behind the C library, as a table that one copy of this crate can lend to another.
//! The documentation of the two enums goes into the C header.

use std::ffi::c_char;

/// The result of a call. None is fatal, and any may be ignored.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Done.
    Ok = 0,
    /// Nothing was done, because recording is off or has finished.
    NotRecording = 1,
    /// The pop matches no span that is open on this thread. It was counted and ignored.
    NotOpen = 2,
    /// The setting's name is null, or its value is not one that it takes.
    Invalid = 3,
    /// Recording has begun, so the settings are fixed.
    TooLate = 4,
    /// The call interrupted a push or a pop on the same thread. It was ignored.
    Busy = 5,
}

/// Where the process's recording stands. It only moves down this list.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// There has been no span and no `rocinstr_init`. Settings can still change.
    NotStarted = 0,
    /// A thread is creating the journal. Pushes on other threads wait for it.
    Starting = 1,
    /// Spans are recorded.
    Active = 2,
    /// In place of active: the mode is `off`, or the journal could not be created.
    Off = 3,
    /// After `rocinstr_finalize`, or at exit.
    Finished = 4,
}

/// Copies of other releases call through this. A change to it or to the enums needs a new
/// `on::c_lending::VERSION`.
#[repr(C)]
#[allow(missing_docs, reason = "each is documented in `rocinstr-capi`")]
pub struct Calls {
    pub init: extern "C" fn() -> Status,
    pub finalize: extern "C" fn() -> Status,
    pub state: extern "C" fn() -> State,
    pub push: unsafe extern "C" fn(*const c_char) -> Status,
    pub pop: unsafe extern "C" fn(*const c_char) -> Status,
    pub set: unsafe extern "C" fn(*const c_char, *const c_char) -> Status,
}
