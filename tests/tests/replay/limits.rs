//! What is captured, what it costs on disk, and what is refused.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use rocinstr_skip::{Need, skip};

use crate::gpu::{Ended, Gpu, Recording};

const MIB: u64 = 1 << 20;

fn instances(run: &Recording, columns: &[&str]) -> Value {
    let mut rows = run.sandbox.report()["instances"].as_array().unwrap().clone();
    rows.sort_by_key(|row| row["configuration"].to_string());
    rows.iter().map(|row| columns.iter().map(|key| row[key].clone()).collect::<Value>()).collect()
}

pub fn each_instance_is_captured_once_and_reported(gpu: Gpu) {
    let run = gpu.record("instances", &[]);
    run.assert_exact(2);
    let expected = json!([
        ["bump_once", "4 × 256", 3, 3, "0001-bump_once.json"],
        ["bump_once", "8 × 128", 1, 1, "0002-bump_once.json"],
    ]);
    assert_eq!(
        instances(&run, &["kernel", "configuration", "occurrences", "samples", "capture"]),
        expected
    );
    let summary = gpu.record("instances", &[("MODE", "summary")]);
    assert_eq!(instances(&summary, &["occurrences"]), json!([[3], [1]]));
}

pub fn the_environment_selects_kernels_and_occurrences(gpu: Gpu) {
    let kernels =
        |run: &Recording| run.descriptors().iter().map(|it| it["name"].clone()).collect::<Value>();
    assert_eq!(kernels(&gpu.record("instances", &[("RECORD", " BUMP ")])), json!(["bump"]));

    assert_eq!(kernels(&gpu.record("affine", &[("RECORD", "1")])), json!(["affine"]));
    assert_eq!(kernels(&gpu.record("affine", &[("RECORD", "off")])), json!([]));

    let misspelt = gpu.record("instances", &[("RECORD", "bmup")]);
    misspelt.assert_said("ROCINSTR_RECORD=\"bmup\" matched no launch");
    misspelt.replay(&[]).says(2, "has no captures");

    let third = gpu.record("instances", &[("RECORD_OCCURRENCE", "3")]);
    third.assert_said("1 instance did not reach occurrence 3");
    third.assert_exact(1);
    // The third of this instance is the program's fourth launch, so every word goes from 3 to 4.
    let pack =
        third.packs().into_iter().flat_map(|pack| std::fs::read(pack).unwrap()).collect::<Vec<_>>();
    let holds = |value: u64| {
        pack.windows(8192).any(|it| it.chunks(8).all(|word| word == value.to_le_bytes()))
    };
    assert_eq!([2, 3, 4].map(holds), [false, true, true]);
}

pub fn weights_are_stored_once(gpu: Gpu) {
    let run = gpu.record("many_weights", &[]);
    assert_eq!(run.captures().len(), 30, "{}", run.messages);
    // 640 KiB are resident, and each launch changes one chunk of 64 KiB.
    assert!(run.stored_bytes() < MIB + 30 * (66 << 10), "{}", run.stored_bytes());
    run.replay(&[run.captures()[29].to_str().unwrap()]).says(0, "bit-exact");
}

pub fn processes_of_one_run_share_the_store(gpu: Gpu) {
    let run = gpu.record("weights", &[]);
    let first = run.stored_bytes();
    Ended::of(&mut run.program("weights", &[])).says(0, "");
    assert!(run.stored_bytes() < first + MIB, "{first} {}", run.stored_bytes());
    run.assert_exact(6);
}

pub fn limits_state_what_they_skip(gpu: Gpu) {
    let counted = gpu.record("weights", &[("RECORD_MAX_COUNT", "1")]);
    counted.assert_said("2 more instances were not captured: ROCINSTR_RECORD_MAX_COUNT (1)");
    let reason = "ROCINSTR_RECORD_MAX_COUNT (1) is reached";
    assert_eq!(instances(&counted, &["skipped"]), json!([[null], [reason], [reason]]));
    assert_eq!(counted.captures().len(), 1);

    let sized = gpu.record("weights", &[("RECORD_MAX_SIZE", "4 MiB"), ("RECORD_MAX_COUNT", "x")]);
    sized.assert_said("would pass ROCINSTR_RECORD_MAX_SIZE (4194304 bytes)");
    sized.assert_said("ROCINSTR_RECORD_MAX_COUNT is \"x\", but must be a number");
    assert_eq!((sized.captures().len(), sized.stored_bytes()), (0, 0));
}

pub fn a_limit_on_file_size_ends_the_captures_and_not_the_program(gpu: Gpu) {
    let run = Recording::empty(gpu);
    let mut program = run.program("large_weights", &[]);
    // The runtime itself needs over 2 MiB, and a capture is spread over up to eight files.
    let limit = libc::rlimit { rlim_cur: 5 * MIB, rlim_max: 5 * MIB };
    // SAFETY: `setrlimit` may be called between fork and exec.
    unsafe {
        program.pre_exec(move || {
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
            Ok(())
        })
    };
    Ended::of(&mut program).says(0, "no more kernels are captured").says(0, "File too large");
}

pub fn the_output_can_be_left_out(gpu: Gpu) {
    let run = gpu.record("affine", &[("RECORD_OUTPUT", "Off")]);
    assert!(!run.descriptors()[0].to_string().contains("\"after\""));
    run.replay(&[]).says(0, "unchecked").says(0, "ROCINSTR_RECORD_OUTPUT was off");
}

pub fn a_kill_leaves_only_whole_captures(gpu: Gpu) {
    for delay in [0, 3, 11] {
        let run = Recording::empty(gpu);
        let mut child = run.program("many_weights", &[]).stderr(Stdio::null()).spawn().unwrap();
        while run.captures().is_empty() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(2));
        }
        std::thread::sleep(Duration::from_millis(delay));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(run.table("captures", 0, &["--list"]).len(), run.captures().len());
        run.replay(&[run.captures().last().unwrap().to_str().unwrap()]).says(0, "");
    }
}

pub fn a_device_that_never_rests_is_given_up_on(gpu: Gpu) {
    let run = gpu.record("never_at_rest", &[("RECORD_TIMEOUT", "1")]);
    run.assert_said("was not captured: the device was still busy after 1s");
    assert!(run.captures().is_empty());
}

pub fn a_pointer_to_a_global_is_refused_by_name(gpu: Gpu) {
    let run = gpu.record("pointer_to_global", &[]);
    run.assert_said("holds the address of the device global counter");
    run.assert_exact(1);
}

/// The second kernel cannot reach that memory, and is captured.
pub fn peer_memory_is_refused_by_name(gpu: Gpu) {
    let run = gpu.record("peer", &[]);
    run.assert_said("chase (grid 1x1x1, block 1x1x1) was not captured: it can reach peer memory");
    run.assert_exact(1);
}

pub fn shared_and_registered_memory_are_refused_by_name(gpu: Gpu) {
    let run = gpu.record("foreign", &[]);
    run.assert_said("was not captured: it can reach memory shared with another process (IPC)");
    run.assert_said("was not captured: it can reach registered host memory");
    run.assert_exact(1);
}

pub fn what_a_replay_could_not_supply_is_refused_by_name(gpu: Gpu) {
    for (source, reason) in [
        ("__global__ void tick(void** out) { *out = malloc(8); }", "printf, assert or malloc"),
        ("__global__ void tick(int* in) { printf(\"%d\", *in); }", "printf, assert or malloc"),
        (
            "__device__ int a; __device__ int* to_a = &a; __global__ void tick(int** out) { *out = to_a++; }",
            "the device global to_a holds the address of code or of another global",
        ),
    ] {
        let source = format!("#include <hip/hip_runtime.h>\nextern \"C\" {{ {source} }}");
        let (run, module) = (Recording::empty(gpu), rocinstr_rig::code_object(&source));
        Ended::of(run.program("other_module", &[]).arg(module)).says(0, reason);
        run.assert_exact(1);
    }
}

pub fn a_launch_into_a_graph_is_refused_by_name(gpu: Gpu) {
    let run = gpu.record("graph", &[]);
    run.assert_said("was not captured: a stream was being captured into a graph");
    run.assert_exact(1);
}

pub fn textures_are_refused_by_name(gpu: Gpu) {
    if gpu == Gpu::Rig {
        // MI300 has no texture units, and a runtime may be built without images.
        let unrecorded =
            Ended::of(&mut Recording::empty(gpu).program("texture", &[("MODE", "off")]));
        if unrecorded.text.contains("hipCreateTextureObject left: 801") {
            // HIP has no textures on gfx942.
            return skip(Need::AnotherRig).unwrap_or_default();
        }
    }
    let run = gpu.record("texture", &[]);
    run.assert_said("bump (grid 1x1x1, block 1x1x1) was not captured: the program has texture");
    run.assert_exact(1);
}
