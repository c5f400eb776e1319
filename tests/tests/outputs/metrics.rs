//! The metrics of a GPU program, whose every figure is known.

use crate::script::*;
use rocinstr_core::format::Lost;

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
