//! Damaged, crafted and foreign captures. The format is handled here as `docs/replay.md` gives
//! it, with none of the library's code.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use crate::gpu::{Ended, Gpu, Recording, files};

/// Writes a descriptor with a true checksum beside the run's own, and replays it.
fn replay_crafted(run: &Recording, change: impl FnOnce(&mut Value)) -> Ended {
    let mut capture = run.descriptors().remove(0);
    change(&mut capture);
    let bare: Vec<u8> =
        capture.to_string().bytes().filter(|it| !it.is_ascii_whitespace()).collect();
    let checksum = format!("{:032x}", twox_hash::XxHash3_128::oneshot(&bare));
    let file = json!({"format": "rocinstr-capture", "version": 1, "checksum": checksum, "capture": capture});
    let path = run.folder().join("crafted");
    fs::write(&path, file.to_string()).unwrap();
    run.replay(&[path.to_str().unwrap()])
}

/// The first region that is not a global, whose address a replay would not keep.
fn allocation(capture: &mut Value) -> &mut Value {
    capture["regions"].as_array_mut().unwrap().iter_mut().find(|it| it["kind"] == "device").unwrap()
}

#[test]
fn crafted_descriptors_are_refused() {
    let run = Gpu::Rig.record("affine", &[]);
    replay_crafted(&run, |it| it["from_a_later_release"] = json!(1)).says(0, "bit-exact");
    let refused = |words, change: fn(&mut Value)| _ = replay_crafted(&run, change).says(2, words);
    refused("limit of 1 TiB", |it| allocation(it)["size"] = json!(u64::MAX));
    refused("table pages", |it| allocation(it)["size"] = json!(1u64 << 39));
    refused("limit of 1 GiB", |it| it["image"]["size"] = json!(1u64 << 50));
    refused("outside the address space", |it| {
        allocation(it)["address"] = json!("0xffffffffffffff00")
    });
    refused("overlaps", |it| it["regions"][1]["address"] = it["regions"][0]["address"].clone());
    refused("overlaps", |it| it["launch"]["arguments"][1]["offset"] = json!(4));
    refused("limit of 64 KiB", |it| it["launch"]["arguments"][2]["offset"] = json!(u64::MAX));
    refused("takes other arguments", |it| it["launch"]["arguments"][2]["bytes"] = json!("00"));
    refused("damaged capture", |it| allocation(it)["before"][0] = json!("../../../../etc/passwd"));
    refused("missing from the store", |it| allocation(it)["before"][0] = json!("ab".repeat(16)));
    refused("is empty", |it| it["launch"]["grid"][1] = json!(0));
    refused("has no kernel", |it| it["launch"]["kernel"] = json!("absent"));
    refused("does not know", |it| it["launch"]["attributes"]["novel"] = json!([1]));
    refused("bytes of device memory", |it| {
        let pages = vec!["ab".repeat(16); 1 << 13];
        it["regions"] = json!([{"kind": "device", "address": "0x100000000000", "size": 1u64 << 39, "before": pages}]);
    });
}

#[test]
fn another_chip_or_a_taken_address_is_refused() {
    let run = Gpu::Rig.record("affine", &[]);
    let ended = replay_crafted(&run, |it| it["device"]["architecture"] = json!("gfx942\x1b[2J"));
    assert!(!ended.says(2, "is another chip").says(2, "gfx942").text.contains('\x1b'));
    run.replay(&["--device", "7"]).says(2, "there is no device 7");
    run.replay(&["--device", "1"]).says(0, "bit-exact");
    // No process can map the last page under 2^47 on x86-64, or under 2^48 on aarch64.
    let last_page = if cfg!(target_arch = "x86_64") { "0x7ffffffff000" } else { "0xfffffffff000" };
    let moved = replay_crafted(&run, |it| {
        let mut region = allocation(it).clone();
        region["address"] = json!(last_page);
        it["regions"] = json!([region]);
    });
    moved.says(2, "is taken");
    Ended::of(run.command("cli").arg("replay").env_remove("LD_PRELOAD")).says(2, "AMD GPU");
}

fn with_changed(path: &Path, change: impl FnOnce(Vec<u8>) -> Vec<u8>, check: impl FnOnce()) {
    let whole = fs::read(path).unwrap();
    fs::write(path, change(whole.clone())).unwrap();
    check();
    fs::write(path, whole).unwrap();
}

#[test]
fn damage_is_found_wherever_it_is() {
    let run = Gpu::Rig.record("affine", &[]);
    let refused = |words| _ = run.replay(&[]).says(2, words);
    let descriptor = &run.captures()[0];
    let replaced = |from: &'static str, to: &'static str| {
        move |it| String::from_utf8(it).unwrap().replace(from, to).into()
    };
    with_changed(descriptor, replaced("256", "128"), || refused("does not match its checksum"));
    with_changed(descriptor, replaced("\"version\": 1", "\"version\": 9"), || refused("version 9"));
    with_changed(descriptor, |it| it[..it.len() / 2].into(), || refused("damaged capture"));
    let resaved = |it| ["\u{feff}".into(), replaced("\n", "\r\n")(it)].concat::<u8>();
    with_changed(descriptor, resaved, || run.assert_exact(1));

    let pack = run.packs().into_iter().max_by_key(|it| it.metadata().unwrap().len()).unwrap();
    for eighth in [0, 3, 7] {
        let flip = |mut bytes: Vec<u8>| {
            let place = bytes.len() * eighth / 8;
            bytes[place] ^= 1;
            bytes
        };
        with_changed(&pack, flip, || refused("does not match its checksum"));
    }
    with_changed(&pack, |it| it[..it.len() / 2].into(), || refused("missing from the store"));
    let index = pack.with_extension("index");
    with_changed(&index, |it| [it, vec![0xff; 40]].concat(), || run.assert_exact(1));

    run.replay(&["--export", "one.capture"]).says(0, "wrote");
    let exported = run.sandbox.path().join("one.capture");
    for kept in [0, 10, 1000, exported.metadata().unwrap().len() as usize - 1] {
        with_changed(
            &exported,
            |it| it[..kept].into(),
            || _ = run.replay(&["one.capture"]).says(2, "damaged"),
        );
    }
}

#[test]
fn links_out_of_the_folder_are_refused() {
    let run = Gpu::Rig.record("affine", &[]);
    let (store, outside) = (run.folder().join("store"), run.sandbox.path().join("outside"));
    for inside in [&run.packs()[0], &files(&store, "index")[0], &store] {
        fs::rename(inside, &outside).unwrap();
        symlink(&outside, inside).unwrap();
        run.replay(&[]).says(2, "is not a plain f");
        fs::remove_file(inside).unwrap();
        fs::rename(&outside, inside).unwrap();
    }
}

#[test]
fn a_damaged_capture_does_not_hide_the_others_from_the_list() {
    let run = Gpu::Rig.record("instances", &[]);
    fs::write(&run.captures()[0], "{").unwrap();
    run.replay(&["--list"]).says(2, "0001-bump_once.json: damaged capture").says(2, "8 × 128");
}

#[test]
fn no_output_takes_the_place_of_a_capture() {
    let run = Gpu::Rig.record("affine", &[]);
    for option in ["--export", "-o"] {
        run.replay(&[option, run.captures()[0].to_str().unwrap()]).says(2, "would be lost");
    }
    run.assert_exact(1);
}

#[test]
fn a_store_may_have_more_packs_than_a_process_may_open() {
    let run = Gpu::Rig.record("affine", &[]);
    for name in (0..300).flat_map(|rank| ["pack", "index"].map(|end| format!("{rank}.{end}"))) {
        fs::write(run.folder().join("store").join(name), "").unwrap();
    }
    let (mut shell, script) = (run.sandbox.command("sh"), "ulimit -n 200 && exec \"$0\" replay");
    rocinstr_rig::attach(shell.args(["-c", script]).arg(rocinstr_tests::sibling("cli")));
    Ended::of(&mut shell).says(0, "bit-exact");
}

/// This file is never made again: later releases must go on reading it.
#[test]
fn a_version_1_capture_still_replays() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replay/version-1.capture");
    let run = Recording::empty(Gpu::Rig);
    let mut cli = run.command("cli");
    rocinstr_rig::Rig::from_env().with_chip("gfx906").attach(&mut cli);
    Ended::of(cli.args(["replay", "--repeat=2", fixture])).says(0, "bit-exact");
}
