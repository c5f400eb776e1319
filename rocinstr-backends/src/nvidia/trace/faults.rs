//! A kernel that fails ends all the work of its context, and later calls return its error. The
//! first of those is the last chance to learn which work had finished.

use std::ffi::CStr;
use std::ptr;
use std::sync::Mutex;

use rocinstr_core::sync::lock;

use super::subscriber::Call;
use super::{activity, catalog};
use crate::nvidia::libraries;
use crate::nvidia::sys::{self, Status};
use crate::process::system_heap::{self, List};

/// For a call that has returned.
#[inline]
pub(super) fn check(call: &Call) {
    let status = call.status();
    if status != sys::SUCCESS && sys::FAULTS.contains(&status) && activity::is_running() {
        record(call, status);
    }
}

#[cold]
fn record(call: &Call, status: Status) {
    // Other threads that meet the fault wait here, and so cannot end the process first.
    static FAILED_CONTEXTS: Mutex<List<u32>> = Mutex::new(system_heap::list());
    let (mut failed, context) = (lock(&FAILED_CONTEXTS), call.data.context);
    if failed.contains(&call.data.context_uid) || context.is_null() && !failed.is_empty() {
        return;
    }
    failed.push(call.data.context_uid);
    let (Ok(cupti), mut ordinal) = (libraries::cupti(), 0) else { return };
    // SAFETY: the context is that of the call in flight, and the pointer is valid.
    let is_known =
        unsafe { cupti.functions.cuptiGetDeviceId(context, &mut ordinal) } == sys::SUCCESS;
    let (ordinal, words) = (is_known.then_some(ordinal), words(status));
    let error = str::from_utf8(&words).unwrap_or_default();
    activity::flush_everything(|it| {
        it.end_flush_after_fault(ordinal, ordinal.and_then(catalog::device), error)
    });
}

/// As `CUDA_ERROR_ASSERT (device-side assert triggered)`.
pub(crate) fn words(status: Status) -> List<u8> {
    let (mut words, mut texts) = (system_heap::list(), [ptr::null(); 2]);
    // SAFETY: the pointers are valid, and the driver sets each to null or a static string.
    let [name, meaning] = unsafe {
        if let Ok(driver) = libraries::driver() {
            driver.functions.cuGetErrorName(status, &mut texts[0]);
            driver.functions.cuGetErrorString(status, &mut texts[1]);
        }
        texts.map(|text| if text.is_null() { c"?" } else { CStr::from_ptr(text) }.to_bytes())
    };
    [name, b" (", meaning, b")"].into_iter().for_each(|part| words.extend_from_slice(part));
    words
}
