//! Wrapping the functions of rocprofiler-sdk's ROCTx library. The `hsa` back end is the SDK's tool,
//! and passes the table on.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use rocinstr_core::recorder::{self, Fields, c_name, guard};

use super::inward::Domain;
use super::roctx;
use crate::amd::sys::roctx::{Functions, MARKER_CORE_TABLE};
use crate::amd::trace::sdk::{TABLE_USER, TableUser};

/// Its ids are not the older library's.
static ROCTX: Domain = Domain::new("roctx");
static WRAPPED: OnceLock<Functions> = OnceLock::new();

/// Has AMD's back end, which must attach later, ask for the table.
pub(super) fn attach() {
    static AS_USER: TableUser = TableUser { kind: MARKER_CORE_TABLE, is_wanted, wrap };
    TABLE_USER.give_to(&AS_USER);
}

fn is_wanted() -> bool {
    roctx::newer_is_loaded() && !roctx::has_tool()
}

/// # Safety
/// `table` is a `roctxCoreApiTable_t` that the SDK is handing to its tools.
unsafe fn wrap(table: *mut c_void) {
    // SAFETY: every release has had these five functions, and none is in use yet.
    let functions = unsafe { &mut *table.cast::<Functions>() };
    if !roctx::has_tool() && WRAPPED.set(*functions).is_ok() {
        recorder::stay_loaded();
        *functions = Functions { size: functions.size, mark, push, pop, start, stop };
    }
}

unsafe extern "C" fn mark(message: *const c_char) {
    // SAFETY: the caller keeps ROCTx's contract, as in all that follow.
    unsafe {
        guard(|| ROCTX.mark(&c_name(message), Fields::default()));
        (WRAPPED.wait().mark)(message);
    }
}

unsafe extern "C" fn push(message: *const c_char) -> c_int {
    // SAFETY: as above.
    unsafe {
        guard(|| ROCTX.push(&c_name(message), Fields::default()));
        (WRAPPED.wait().push)(message)
    }
}

unsafe extern "C" fn pop() -> c_int {
    guard(|| ROCTX.pop(|_| ()));
    // SAFETY: as above.
    unsafe { (WRAPPED.wait().pop)() }
}

unsafe extern "C" fn start(message: *const c_char) -> u64 {
    // SAFETY: as above.
    unsafe {
        let id = (WRAPPED.wait().start)(message);
        guard(|| ROCTX.start(id, &c_name(message), Fields::default()));
        id
    }
}

unsafe extern "C" fn stop(id: u64) {
    guard(|| ROCTX.stop(id, |_| ()));
    // SAFETY: as above.
    unsafe { (WRAPPED.wait().stop)(id) }
}
