//! Why a device cannot count, where its set-up is the cause. CUPTI's errors do not say.

use crate::gpu::counters::Error;
use crate::nvidia::libraries;
use crate::nvidia::sys::profiler::{self as sys, Api};
use crate::nvidia::sys::{DEVICE_ATTRIBUTE_MPS_ENABLED, SUCCESS};

/// Adds to the error of a profiler that did not start whatever is known to prevent one.
pub(super) fn explain(api: &Api, ordinal: u32, error: Error) -> Error {
    let Error::Unavailable(text) = &error else { return error };
    let asked = sys::Supported { cuDevice: ordinal as i32, ..Default::default() };
    // SAFETY: the call is given no pointer.
    let answer = unsafe { api.call(asked) }.unwrap_or_default();
    match obstacles(&answer, is_under_mps(ordinal)).join(", and ") {
        none if none.is_empty() => error,
        obstacles => Error::Unavailable(format!("{text}; CUPTI cannot count {obstacles}")),
    }
}

fn is_under_mps(ordinal: u32) -> bool {
    let (Ok(driver), mut value) = (libraries::driver(), 0) else { return false };
    // SAFETY: the pointer is valid. A driver before 12.3 refuses the attribute.
    let status = unsafe {
        driver.functions.cuDeviceGetAttribute(
            &mut value,
            DEVICE_ATTRIBUTE_MPS_ENABLED,
            ordinal as i32,
        )
    };
    status == SUCCESS && value != 0
}

fn obstacles(answer: &sys::Supported, is_under_mps: bool) -> Vec<&'static str> {
    let is_bad = |level| matches!(level, sys::UNSUPPORTED | sys::DISABLED);
    let all = [
        (is_under_mps, "under MPS"),
        (is_bad(answer.architecture), "on this generation of GPU"),
        (is_bad(answer.sli), "with SLI on"),
        (is_bad(answer.vGpu), "on a vGPU whose host has not enabled profiling"),
        (is_bad(answer.confidentialCompute), "with confidential computing on"),
        (is_bad(answer.cmp), "on a mining processor"),
        (is_bad(answer.wsl), "under this version of WSL"),
    ];
    all.into_iter().filter_map(|(is_present, text)| is_present.then_some(text)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_be_wrong_is_named() {
        assert!(obstacles(&Default::default(), false).is_empty());
        let answer =
            sys::Supported { confidentialCompute: sys::UNSUPPORTED, sli: 3, ..Default::default() };
        assert_eq!(obstacles(&answer, true), ["under MPS", "with confidential computing on"]);
    }
}
