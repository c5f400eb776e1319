//! The power, clocks and peaks of NVIDIA's cards, from a stand-in for NVML.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use rocinstr_analysis::Report;
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::gpu::cards::{assert_has, first_device, report};
use rocinstr_tests::native::compile;
use rocinstr_tests::sibling;
use serde_json::json;

/// A program whose allocator calls CUDA, on the stand-ins for NVIDIA's libraries.
fn on_stand_ins(allocator: &str) -> Command {
    static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
        let driver = rocinstr_tests::nvidia::build_stand_in("nvml-stand-in");
        compile("cc", "tests/c/nvml.c", "nvml-stand-in/libnvidia-ml.so.1", &["-shared", "-fPIC"]);
        driver
    });
    let mut program = Command::new(sibling("cuda_allocator"));
    program.env("LD_LIBRARY_PATH", DRIVER.parent().unwrap()).env("ROCINSTR_CUPTI", &*DRIVER);
    program.arg(allocator);
    program
}

#[test]
fn an_nvidia_card_is_found_by_its_bus_and_read() {
    for allocator in ["unlocked", "locked"] {
        let run = Recording::of_any(&mut on_stand_ins(allocator));
        let expected = json!({
            "bus_id": "0000:c1:00.0", "uuid": "GPU-abababab-abab-abab-abab-abababababab",
            "power_w": 398, "power_limit_w": 400, "clock_mhz": 1128, "memory_clock_mhz": 1593,
            "power_throttled_share": 1, "max_celsius": null, "is_estimated": 0,
        });
        assert_has(&report(&run)["cards"][0], expected);
        let report = Report::open(run.sandbox.path().join("rocinstr-out")).unwrap();
        assert!(report.cards[0].energy_j >= Some(7.0), "{:?}", report.cards);
        assert_eq!(first_device(&run).peaks().bytes_per_second, Some(2_039_040e6));
    }
}

#[test]
fn a_driver_that_hangs_does_not_hang_the_exit() {
    let run = Recording::of_any(on_stand_ins("unlocked").env("NVML_HANGS", "1"));
    assert!(run.output.status.success(), "{:?}", run.output);
    assert!(report(&run)["notes"].to_string().contains("did not give its last readings"));
}
