//! The `hsa` back end in a process that rocprofiler-sdk is already in, as under `rocprofv3`.

use rocinstr_core::format::OperationKind::Kernel;
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::{on_rocm_5, sdk};

#[test]
fn the_table_comes_from_the_sdk_though_no_counters_are_wanted() {
    for release in [sdk::Release::V0_5, sdk::Release::V1] {
        let mut program = on_rocm_5("hsa_programs");
        sdk::attach(&mut program, release);
        let sdk = program.get_envs().find(|variable| variable.0 == "HSA_TOOLS_LIB").unwrap().1;
        let preload = format!("{} {}", rocinstr_rig::library().display(), sdk.unwrap().display());
        let run =
            Recording::of(program.arg("one").env("LD_PRELOAD", preload).env("ROCINSTR_DEBUG", "1"));
        let hooked = run.messages("hsa: hooked");
        assert!(hooked.len() == 1 && hooked[0].ends_with("rocprofiler-sdk"), "{:?}", run.output);
        assert_eq!(
            (run.work_in(Kernel, "one").len(), run.spans("hsa_queue_destroy").len()),
            (2, 1)
        );
    }
}
