//! Peaks, energy and throttling in the report and the other formats.

use crate::script::*;
use rocinstr_core::format::ProcessInfo;
use rocinstr_core::format::card::{BUS_ID, Peaks, SENSOR_CATEGORY, Sensor};
use rocinstr_core::format::{Properties, Ticks};
use rocinstr_core::{Site, SiteInfo, SiteKind};
use rocinstr_tests::Sandbox;

/// 2,000 GB/s, 50 TFLOP/s in `f32`, and 400 on its matrix units in 16 bits.
pub fn card(bus_id: &str) -> Properties {
    let flops_per_second = [None, None, Some(50e12), None, Some(400e12), None];
    let peaks = Peaks { bytes_per_second: Some(2e12), flops_per_second };
    peaks.properties().chain([(BUS_ID.into(), bus_id.into())]).collect()
}

/// Steps of 200 ms, each with one reading of a card that draws 500 W and whose top is 2,000 MHz.
/// Its kernel takes `share` of a step at that clock.
pub fn at_clock(it: &mut Script, steps: u64, share: f64, clock_mhz: f64) {
    let sites = Sensor::ALL.map(|(sensor, _, unit)| {
        let info = SiteInfo::new(SiteKind::Counter, sensor.counter_name("GPU 0").leak());
        &*Box::leak(Box::new(Site::new(SiteInfo { unit, category: SENSOR_CATEGORY, ..info })))
    });
    let lost = 100.0 - clock_mhz / 20.0;
    for step in 0..=steps {
        for (sensor, value) in [
            (Sensor::Power, 500.0),
            (Sensor::PowerLimit, 500.0),
            (Sensor::Energy, 100.0 * step as f64),
            (Sensor::Clock, clock_mhz),
            (Sensor::PowerThrottling, if lost > 0.0 { 100.0 } else { 0.0 }),
            (Sensor::ClockLost, lost),
        ] {
            it.lane.counter(sites[sensor as usize], value, Ticks(it.now));
        }
        if step < steps {
            it.call("step", |it| {
                it.kernel(0, "gemm", (share * 2000.0 / clock_mhz * 200e6) as u64);
                it.span(SiteKind::Wait, "hipDeviceSynchronize", |it| it.now += 200 * MS);
            });
        }
    }
}

#[test]
fn annotated_kernels_are_measured_against_the_devices_own_peaks() {
    let sandbox = recorded(|it| {
        it.device_properties = card("0000:03:00.0");
        it.annotated_kernel("add", "add", MS, (1.6e9, 1e8));
        it.annotated_kernel("project", "gemm_bf16", 10 * MS, (1e9, 1e12));
        it.annotated_kernel("stencil", "stencil", 2 * MS, (4e8, 4e10));
        it.annotated_kernel("gather", "gather", MS / 2, (1e8, 0.0));
    });
    sandbox.cli_text(&["convert", "-o", "run.db"]);
    let keys = "name bandwidth_share compute_share arithmetic bound";
    for run in ["rocinstr-out", "run.db"] {
        let report = report(&sandbox, &[run]);
        let expected = [
            "project|0.05|0.25|matrix_f16|compute",
            "stencil|0.1|0.4|f32|compute",
            "add|0.8|0.002|f32|memory",
            "gather|0.1|null|null|null",
        ];
        assert_eq!(columns(&report, "annotated_kernels", keys), expected);
        let finding = "`project` reaches 25% of the peak of 400 TFLOP/s for matrix_f16.";
        assert!(report["findings"].to_string().contains(finding), "{}", report["findings"]);
    }
    let page = sandbox.cli_text(&["report", "--format", "html"]);
    assert!(page.contains("peak: 2000 GB/s and 400 TFLOP/s for matrix_f16, 50.0 TFLOP/s for f32"));
    let given = report(&sandbox, &["--peak-gbps=200", "--peak-tflops=1000"]);
    assert_eq!(columns(&given, "annotated_kernels", keys)[0], "project|0.5|0.1|null|memory");
}

#[test]
fn a_cap_is_a_finding_only_where_it_cost_time() {
    for info in [ProcessInfo::default(), in_summary_mode()] {
        let findings = |share, clock_mhz| {
            let sandbox = Sandbox::default();
            record(&sandbox.path().join("run"), info.clone(), |it| {
                at_clock(it, 20, share, clock_mhz)
            });
            columns(&report(&sandbox, &["run"]), "findings", "kind text").join("\n")
        };
        let capped = findings(0.75, 1500.0);
        assert!(capped.starts_with("throttled|The power cap of 500 W held GPU 0 back"), "{capped}");
        assert!(capped.contains("25% below the top. Without that, up to 25% of"), "{capped}");
        // At its top clock, and held back by another program's work while it had little of ours.
        assert!(!(findings(1.0, 2000.0) + &findings(0.01, 1500.0)).contains("throttled"));
    }
}

#[test]
fn a_card_is_one_row_whichever_processes_use_it() {
    let sandbox = Sandbox::default();
    // Each calls its card GPU 0. The first two share one at the same time, and the last is slow.
    let ranks = [("0000:03:00.0", 2000.0), ("0000:03:00.0", 2000.0), ("0000:04:00.0", 1400.0)];
    for (rank, (bus_id, clock_mhz)) in (0..).zip(ranks) {
        let info = ProcessInfo { rank: Some(rank), ..Default::default() };
        record(&sandbox.path().join("run"), info, |it| {
            it.device_properties = card(bus_id);
            at_clock(it, 20, 0.7, clock_mhz);
        });
    }
    let report = report(&sandbox, &["run"]);
    let rows = ["0000:03:00.0|2|2000.0", "0000:04:00.0|1|2000.0"];
    assert_eq!(columns(&report, "cards", "bus_id processes energy_j"), rows);
    assert_eq!(report["energy_j"], 4000.0);
    assert_eq!(columns(&report, "devices", "name bus_id")[2], "GPU 0 of rank 2|0000:04:00.0");
    assert!(report["findings"].to_string().contains("held GPU 0000:04:00.0 of node back"));
}

#[test]
fn only_a_cut_by_time_divides_the_energy() {
    let sandbox = recorded(|it| at_clock(it, 20, 0.5, 2000.0));
    assert_eq!(report(&sandbox, &["--from", "0.9s", "--to", "2.1s"])["energy_j"], 500.0);
    let within = report(&sandbox, &["--within", "step"]);
    assert!(within["energy_j"].is_null() && within["cards"][0]["energy_j"] == 2000.0);
    let trace = sandbox.cli_text(&["convert", "-o", "-", "--format", "json"]);
    assert!(
        ["GPU 0 power", "GPU 0 clock", "GPU 0 sensors: energy"].iter().all(|it| trace.contains(it))
    );
}
