//! What replays, and what a replay can be asked to do.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rocinstr_tests::sdk;
use serde_json::json;

use crate::gpu::{Ended, Gpu, Recording};

pub fn a_marked_kernel_replays_bit_for_bit(gpu: Gpu) {
    let run = gpu.record("affine", &[]);
    let [descriptor] = &run.descriptors()[..] else { panic!("{}", run.messages) };
    let launch = &descriptor["launch"];
    assert_eq!(descriptor["stack"], json!(["forward", "marked"]));
    assert_eq!([&launch["grid"], &launch["block"]], [&json!([16, 1, 1]), &json!([256, 1, 1])]);
    assert_eq!(launch["arguments"][2], json!({"offset": 16, "bytes": "0000010000000000"}));
    for path in [run.captures(), run.packs(), vec![run.folder()]].concat() {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }

    let [row] = &run.table("replays", 0, &["--repeat", "5"])[..] else { panic!() };
    assert_eq!([&row["result"], &row["repeats"]], [&json!("bit-exact"), &json!(5)]);
    let [median, recorded] = ["median_ns", "recorded_ns"].map(|key| row[key].as_f64().unwrap());
    assert!((0.5..2.0).contains(&(median / recorded)), "{row}");
    let reported = run.sandbox.report()["instances"][0]["device_ns"].as_f64().unwrap();
    assert!((reported / recorded - 1.0).abs() < 0.01, "{reported} {recorded}");
    run.replay(&[run.captures()[0].to_str().unwrap()]).says(0, "bit-exact");
    run.replay(&["--list"]).says(0, "0001-affine.json");
    assert_eq!(fs::read_dir(run.sandbox.path().join("rocinstr-out")).unwrap().count(), 1);
}

/// `chase` adds to its output, so each repeat passes only if memory was restored before it.
pub fn pointers_in_structs_and_in_memory_hold(gpu: Gpu) {
    gpu.record("pointers", &[]).assert_exact(1);
}

pub fn device_globals_are_restored(gpu: Gpu) {
    let run = gpu.record("global", &[]);
    let descriptor = run.descriptors().remove(0);
    let mut regions = descriptor["regions"].as_array().unwrap().iter();
    assert!(regions.find(|it| it["kind"]["global"] == "counter").unwrap()["after"].is_array());
    run.assert_exact(1);
}

pub fn pool_allocations_replay(gpu: Gpu) {
    gpu.record("pool", &[]).assert_exact(1);
}

fn assert_one_host_region(run: &Recording) {
    let descriptor = run.descriptors().remove(0);
    let regions = descriptor["regions"].as_array().unwrap().iter();
    assert_eq!(regions.filter(|region| region["kind"] == "host").count(), 1);
    run.replay(&[]).says(0, "bit-exact").says(0, "replayed as device memory");
}

pub fn host_memory_that_the_kernel_reaches_is_captured(gpu: Gpu) {
    assert_one_host_region(&gpu.record("pinned", &[]));
}

pub fn managed_memory_is_captured(gpu: Gpu) {
    assert_one_host_region(&gpu.record("managed", &[]));
}

pub fn cublas_gemms_replay_bit_for_bit(gpu: Gpu) {
    let run = gpu.record("gemm", &[("RECORD", "gemm")]);
    assert!(run.captures().len() >= 2, "{}", run.messages);
    assert!(run.descriptors().iter().all(|it| it.to_string().contains("\"after\"")));
    run.assert_exact(run.captures().len());
    run.replay(&[run.captures()[0].to_str().unwrap(), "--export", "gemm.capture"]).says(0, "wrote");
    run.replay(&["gemm.capture"]).says(0, "bit-exact").says(0, "is trimmed");
}

pub fn a_wrong_module_is_caught(gpu: Gpu) {
    let (run, wrong) = (gpu.record("affine", &[]), gpu.module(true));
    // 0.25 more changes the second byte of each of these ten floats, and once carries over.
    let expected = "(262144 bytes, argument 1): 11 bytes differ, the first at offset 4001";
    run.replay(&["--module", &wrong]).says(1, expected);
    let within = |bound| run.replay(&["--module", &wrong, "--type", "F32", "--tolerance", bound]);
    within("1e-3").says(0, "within tolerance");
    within("1e-4")
        .says(1, "10 elements differ, the first at offset 4000 (recorded 751, replayed 751.25)");

    let whole = fs::read(wrong).unwrap();
    for broken in [&whole[..whole.len() / 2], b"not a module", b""] {
        fs::write(run.sandbox.path().join("broken"), broken).unwrap();
        run.replay(&["--module", "broken"]).says(2, "the module");
    }
}

pub fn another_grid_or_block_is_launched(gpu: Gpu) {
    let run = gpu.record("instances", &[]);
    let first = run.captures()[0].to_str().unwrap().to_owned();
    run.replay(&[&first, "--grid", "32", "--block", "32"]).says(0, "bit-exact");
    let [mismatch] = &run.table("mismatches", 1, &[&first, "--grid", "3"])[..] else { panic!() };
    assert_eq!([&mismatch["first_offset"], &mismatch["count"]], [3 * 256 * 8, 256]);
    run.replay(&[&first, "--block", "4096"]).says(2, "block");
}

pub fn namesakes_keep_their_own_modules(gpu: Gpu) {
    let run = gpu.record("twins", &[]);
    run.assert_exact(2);
    let rows = run.table("replays", 1, &["--module", &gpu.module(false)]);
    assert_eq!([&rows[0]["result"], &rows[1]["result"]], ["bit-exact", "mismatch"]);
}

/// Whatever another stream changed between the two snapshots would be missing from a replay.
pub fn other_streams_do_not_tear_a_capture(gpu: Gpu) {
    gpu.record("racing", &[]).assert_exact(3);
}

pub fn an_export_is_trimmed_and_stands_alone(gpu: Gpu) {
    let run = gpu.record("arena", &[]);
    run.replay(&["--export", "small.capture"]).says(0, "wrote small.capture");
    run.replay(&["--export", "whole.capture", "--no-trim"]).says(0, "wrote whole.capture");
    fs::remove_dir_all(run.sandbox.path().join("rocinstr-out")).unwrap();
    let [small, whole] = ["small.capture", "whole.capture"].map(|name| {
        run.replay(&[name]).says(0, "bit-exact");
        run.sandbox.path().join(name).metadata().unwrap()
    });
    // The input, and the output before and after, are 256 KiB each.
    assert!((768 << 10..1 << 20).contains(&small.len()) && whole.len() > 12 << 20, "{small:?}");
    assert_eq!(small.permissions().mode() & 0o077, 0);
    run.replay(&["small.capture", "--module", &gpu.module(true)]).says(1, "is trimmed");
}

pub fn an_export_keeps_what_pointers_lead_to(gpu: Gpu) {
    let run = gpu.record("pointers", &[]);
    assert!(
        !run.replay(&["--export", "list.capture"]).says(0, "wrote").text.contains("not trimmed")
    );
    run.replay(&["list.capture"]).says(0, "bit-exact");
}

pub fn the_library_returns_outcomes(gpu: Gpu) {
    let run = gpu.record("affine", &[]);
    let mut tuner = run.command("replay_programs");
    tuner.args(["any", "tune"]).arg(&run.captures()[0]).arg(gpu.module(true));
    for mode in ["timeline", "off"] {
        let mut tries = (0..8).map(|_| Ended::of(tuner.env("ROCINSTR_MODE", mode)));
        let ended = tries.find(|it| !it.text.contains("try again")).unwrap();
        ended.says(0, "true 2 true false 2 true true 2 true address 0x");
        ended.says(0, "which the capture needs, is taken in this process true");
    }
}

pub fn a_kernel_that_fails_is_captured_and_fails_again(gpu: Gpu) {
    let run = Recording::empty(gpu);
    Ended::of(&mut run.program("crash", &[]));
    assert!(run.descriptors()[0]["no_output"].is_string());
    run.replay(&[]).says(1, "failed");
}

pub fn counters_take_every_pass_from_the_same_input(gpu: Gpu) {
    let run = gpu.record("affine", &[]);
    let arguments = ["--counters", "waves, memory, compute, occupancy", "--grid", "8"];
    let rows = run.table("hardware_counters", 0, &arguments);
    let waves = rows.iter().find(|row| row["name"] == "waves").unwrap();
    assert!(waves["value"] == 8.0 * 256.0 / 32.0 && rows.len() > 4, "{rows:?}");
    run.replay(&["--counters", "wavse"]).says(2, "waves");
}

/// Without randomisation, the replay's driver wants the very addresses that the program's had.
pub fn a_fixed_address_layout_still_replays(gpu: Gpu) {
    // SAFETY: the call takes no pointer, and changes only this thread and its children.
    unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
    gpu.record("pointers", &[]).assert_exact(1);
}

/// The SDK is a stand-in, which works the number of waves out from the dispatch.
pub fn counters_come_from_rocprofiler_sdk(gpu: Gpu) {
    let run = gpu.record("affine", &[]);
    let mut cli = run.command("cli");
    sdk::attach(&mut cli, sdk::Release::V1);
    cli.args(["replay", "--counters", "SQ_WAVES", "--grid", "9", "--repeat", "1"]);
    Ended::of(&mut cli).says(0, "bit-exact").says(0, "SQ_WAVES 36");
}
