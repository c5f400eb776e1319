//! The metrics of a GPU program, whose every figure is known.

use crate::script::*;
use rocinstr_core::format::Lost;
use rocinstr_tests::Sandbox;

#[test]
fn kernels_copies_memory_and_losses_have_their_series() {
    let sandbox = recorded(|it| {
        inference(it);
        it.journal.lose(Lost::CuptiDropped, 7);
    });
    let text = sandbox.cli_text(&["metrics"]).replace("program=\"app\",pid=\"100\"", "…");
    for line in [
        "calls_total{function=\"app::decode\",…} 3",
        "device_seconds_total{function=\"app::decode\",…} 0.009",
        "self_seconds_total{function=\"app::sample\",…} 0.027",
        "call_duration_seconds_bucket{function=\"app::sample\",…,le=\"0.005\"} 0",
        "call_duration_seconds_bucket{function=\"app::sample\",…,le=\"0.01\"} 3",
        "api_calls_total{call=\"hipLaunchKernel\",…} 6",
        "kernel_seconds_total{kernel=\"gemm<float>(float*, int)\",…} 0.006",
        "copy_bytes_total{operation=\"copy host to device\",…} 8000000",
        "gpu_seconds_total{device=\"GPU 0\",…} 0.0095",
        "allocated_bytes_total{…} 11534336",
        "memory_bytes{…} 8388608",
        "lost_total{kind=\"cupti_dropped\",…} 7",
    ] {
        assert!(text.contains(&format!("\nrocinstr_{line}\n")), "{line} is not in {text}");
    }
}

#[test]
fn a_cards_energy_is_a_counter_and_top_has_its_power() {
    let sandbox = Sandbox::default();
    let run = sandbox.path().join("rocinstr-out/run");
    let mut script = Script::start(&run, in_summary_mode());
    let lock = std::fs::File::open(run.join("0.journal")).unwrap();
    lock.lock().unwrap();
    let mut top = rocinstr_analysis::live::Top::new(&run, Default::default());
    top.look();
    crate::cards::at_clock(&mut script, 10, 0.5, 2000.0);
    let text = sandbox.cli_text(&["metrics"]);
    assert!(text.contains("rocinstr_energy_joules_total{device=\"GPU 0\",program=\"app\",pid=\"100\",estimated=\"false\"} 1000\n"));
    let power = |top: &mut rocinstr_analysis::live::Top| {
        top.look().table("devices").unwrap().rows[0][4].number()
    };
    assert_eq!([power(&mut top), power(&mut top)], [Some(500.0), None]);
}
