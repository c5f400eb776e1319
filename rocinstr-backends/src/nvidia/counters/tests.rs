//! Checks against NVIDIA's host library, which needs no GPU.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::metrics::Metrics;
use crate::counters::{Device, PRESETS, Session};
use crate::gpu::counters::Counting;
use crate::nvidia::sys::profiler::{self as sys, Api};
use crate::process::library::Library;

fn installed(release: &str) -> PathBuf {
    let folder = format!("../target/tools/cupti-{release}/nvidia/cu13");
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    assert!(folder.exists(), "{} is missing: `cargo xtask test` installs it", folder.display());
    folder
}

/// Later releases answer no question without a driver.
fn api() -> Api {
    Api::load(&Library::open(installed("13.0").join("lib/libcupti.so.13")).unwrap()).unwrap()
}

fn chip(name: &str) -> Device {
    static API: LazyLock<Api> = LazyLock::new(api);
    let metrics = Box::leak(Box::new(Metrics::new(&API, name, None, || Ok(())).unwrap()));
    Device(Box::leak(Box::new(Counting::new(metrics, name.into(), name.into()))))
}

fn names(session: &Session) -> Vec<&str> {
    session.counters().map(|counter| &*counter.name).collect()
}

#[test]
fn presets_are_whole_on_every_generation() {
    for name in ["GA100", "AD102", "GH100", "GB100", "GB202"] {
        let device = chip(name);
        for (preset, members) in PRESETS {
            let expected: Vec<_> =
                members.iter().copied().filter(|m| *m != "vector_instructions").collect();
            assert_eq!(names(&Session::new(device, preset).unwrap()), expected, "{name}");
        }
    }
}

#[test]
fn names_are_completed_corrected_and_scheduled() {
    let device = chip("GH100");
    let typed = "SMSP__INST_EXECUTED smsp__inst_executed.SUM sm__warps_launched.max";
    let session = Session::new(device, typed).unwrap();
    assert_eq!(names(&session), ["smsp__inst_executed.sum", "sm__warps_launched.max"]);
    assert_eq!(session.passes(), 1);
    assert_eq!(Session::new(device, "sm__throughput").unwrap().passes(), 8);
    for (typed, meant) in [
        ("dram__bytes_raed.sum", "dram__bytes_read"),
        ("dram__bytes_read.summ", "dram__bytes_read.sum"),
        ("SQ_WAVES", "waves"),
        ("memroy", "memory"),
    ] {
        let error = Session::new(device, typed).err().unwrap().to_string();
        assert!(error.contains(&format!("did you mean {meant}")), "{error}");
    }
}

#[test]
fn counters_are_listed_with_descriptions_and_units() {
    let counters = chip("GH100").counters();
    assert!(counters.len() > 3000);
    let bytes = counters.iter().find(|counter| counter.name == "dram__bytes_read.sum").unwrap();
    assert_eq!((&*bytes.description, &*bytes.unit), ("# of bytes read from DRAM", "byte"));
}

#[test]
fn a_refusal_for_lack_of_permission_says_how_to_get_it() {
    extern "C" fn refuse(_: sys::Object) -> u32 {
        sys::ERROR_INSUFFICIENT_PRIVILEGES
    }
    let mut api = api();
    api.functions.fill(refuse);
    // SAFETY: the function reads nothing.
    let error = unsafe { api.call(sys::Enable::default()) }.err().unwrap().to_string();
    assert!(
        error.contains("cuptiRangeProfilerEnable failed with CUPTI_ERROR_INSUFFICIENT_PRIVILEGES")
    );
    assert!(error.contains("NVreg_RestrictProfilingToAdminUsers=0"), "{error}");
}
